package transport

import (
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

var inGuests = flag.Bool("guests", false, "try each transport by itself in the Soft-RoCE guests")

// rails are two cabled guests, with one pair of libraries.
type rails struct {
	guests []*testbed.Guest
	libs   testbed.Libraries
}

// places gives both guests the same RDMA devices, under the settings that the plan has for Soft-RoCE.
func (r rails) places(provider string, devices ...int) (client, server place) {
	var ports []string
	for _, device := range devices {
		ports = append(ports, fmt.Sprintf("rxe%d:1", device))
	}
	env := append(r.libs.Env(),
		"FI_PROVIDER=verbs", "FI_UNIVERSE_SIZE=16", "UCX_WARN_UNUSED_ENV_VARS=n",
		"UCX_TLS="+strings.TrimPrefix(provider, "ucx+"), "UCX_NET_DEVICES="+strings.Join(ports, ","),
		"UCX_UD_ETH_DGID_CHECK=n", "UCX_IB_RX_QUEUE_LEN=128", "UCX_IB_TX_BUFS_GROW=64",
		"UCX_IB_ROCE_REACHABILITY_MODE=local_subnet")
	at := func(guest int) place {
		ip := netip.AddrFrom4([4]byte{10, 0, byte(devices[0]), byte(guest + 1)})
		return place{r.guests[guest].With(env...), job{Provider: provider, Domain: fmt.Sprint("rxe", devices[0]), IP: ip}}
	}
	return at(0), at(1)
}

// sent returns how many packets each guest sent on each rail during run.
func (r rails) sent(t *testing.T, run func()) (counts [2][2]int) {
	add := func(sign int) {
		for i, guest := range r.guests {
			for rail := range 2 {
				counts[i][rail] += sign * guest.SentPackets(t, fmt.Sprint("rxe", rail))
			}
		}
	}
	add(-1)
	run()
	add(1)
	t.Logf("packets by guest and rail: %v", counts)
	return counts
}

func TestSoftRoCE(t *testing.T) {
	if !*inGuests {
		t.Skip("takes two minutes, so it runs only with -guests")
	}
	guests := testbed.Guests(t, 2)
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		r := rails{guests, libs}
		for _, provider := range []string{"ucx+rc", "ucx+ud", "ofi+verbs;ofi_rxm"} {
			t.Run(provider+"/one rail", func(t *testing.T) { r.testOneRail(t, provider) })
			t.Run(provider+"/listener", func(t *testing.T) { r.testListener(t, provider) })
		}
		t.Run("reason", r.testReason)
	})
}

// The leader sends the data of a put, and the follower that of a get.
func (r rails) testOneRail(t *testing.T, provider string) {
	const packets = payloadSize / 1024
	client, server := r.places(provider, 1)
	counts := r.sent(t, func() {
		expect(t, exchange(t, client, server, func(j *job) {
			j.Burst = 1
			j.Operations = []string{"put", "get"}
		}), 0, "rxe1")
	})
	for guest, sent := range counts {
		if sent[0] != 0 || sent[1] < packets {
			t.Errorf("guest %d sent %v packets, want at least %d, all on the second rail", guest+1, sent, packets)
		}
	}
}

func (r rails) testListener(t *testing.T, provider string) {
	client, server := r.places(provider, 0)
	wire := r.guests[0].Capture(t, "eth0", func() {
		listenAndKnock(t, client, server, 31416, func() {
			ids := r.guests[1].Must(t, "rdma", "resource", "show", "cm_id")
			if !strings.Contains(ids, "10.0.0.2:31416") {
				t.Errorf("RDMA-CM does not know the listener:\n%s", ids)
			}
		})
	})
	const connectionManager = 1 // its queue pair
	if !slices.ContainsFunc(wire, func(p testbed.Packet) bool { return p.QueuePair == connectionManager }) {
		t.Errorf("no packet of the connection manager is among %+v", wire)
	}
}

// Soft-RoCE's completion queues are too small for this size. The error code says only "Invalid argument".
func (r rails) testReason(t *testing.T) {
	client, _ := r.places("ofi+verbs;ofi_rxm", 0)
	client.Host = client.With("FI_UNIVERSE_SIZE=4096")
	result := client.start(t, leader, func(j *job) { j.Timeout = time.Minute }).Wait(t)
	expect(t, result, 1, "Invalid argument (Unable to create verbs CQ")
}
