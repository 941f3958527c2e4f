package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// Each fault hits node3, which has rank 3, and the engine of node2 must come out of it as it was.
func TestTrafficNamesAFaultAndRecovers(t *testing.T) {
	const culprit, engineLost = "Every failed pair involves node3, eth0 (rank 3)", ", where an engine died or does not answer."
	testbed.NeedTool(t, "nft")
	eachProvider(t, func(t *testing.T, libs testbed.Libraries, provider string) {
		t.Parallel() // most of the time goes by in waiting
		r := newRig(t, "10.0.0.%d/24")
		r.start(t, libs, provider, "")
		witness, victim := r.engineOf(t, 1), r.engineOf(t, 2)
		descriptors := countDescriptors(t, witness)

		command := r.command(t, "-j", "network", "test", "--ranks", "1-3", "--duration", "10ms", "--pair-timeout", "3s")
		expectBlame := func(result testbed.Result, ending string) {
			t.Helper()
			got := parseTraffic(t, 1, result)
			if len(got.Pairs) != 3 || !got.Pairs[0].OK || got.Verdict[0] != culprit+ending {
				t.Fatal(result)
			}
		}

		r.hosts[2].Sh(t, `nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; }; add rule inet cut in iifname eth0 drop'`)
		expectBlame(r.hosts[0].Run(t, command...), ".")
		r.hosts[2].Sh(t, "nft delete table inet cut")
		r.pass(t)

		signalProcess(t, victim, syscall.SIGSTOP)
		expectBlame(r.hosts[0].Run(t, command...), engineLost)
		signalProcess(t, victim, syscall.SIGCONT)
		r.pass(t)

		// Killed while its bytes flow. The new engine's address must replace the old.
		received := func() int {
			count, _ := strconv.Atoi(strings.TrimSpace(r.hosts[2].Must(t, "cat", "/sys/class/net/eth0/statistics/rx_bytes")))
			return count
		}
		idle := received()
		test := r.hosts[0].Start(t, r.command(t, "-j", "network", "test", "--ranks", "2-3", "--duration", "4s", "--pair-timeout", "20s")...)
		testbed.WaitFor(t, "payloads", func() bool { return received() > idle+4<<20 })
		signalProcess(t, victim, syscall.SIGKILL)
		if got := parseTraffic(t, 1, test.Wait(t)); !slices.Equal(got.Verdict, []string{culprit + engineLost}) {
			t.Fatalf("%+v", got)
		}
		testbed.WaitFor(t, "a new engine", func() bool { return r.engineOf(t, 2) != victim })
		testbed.WaitFor(t, "its address", func() bool { return r.dmg(t, "network", "test", "--ranks", "2-3", "--duration", "1ms").Status == 0 })
		r.pass(t)

		if r.engineOf(t, 1) != witness {
			t.Fatal("the engine of node2 was restarted: ", r.servers[1].Stderr())
		}
		testbed.WaitFor(t, "descriptors to close", func() bool { return countDescriptors(t, witness) <= descriptors })
	}, "ucx+all", "ofi+tcp;ofi_rxm", "ofi+tcp")
}

func signalProcess(t *testing.T, pid int, signal syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, signal); err != nil {
		t.Fatal(err)
	}
}

func countDescriptors(t *testing.T, pid int) int {
	t.Helper()
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	if err != nil {
		t.Fatal(err)
	}
	return len(open)
}
