package endpoint

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// BenchmarkAgainstTheLibrariesOwnTools runs two endpoints and then ucx_perftest or fi_pingpong, over the loopback
// interface of one namespace and under one environment, and reports the medians. Use -benchtime 9x.
func BenchmarkAgainstTheLibrariesOwnTools(b *testing.B) {
	for _, libs := range []testbed.Libraries{testbed.SystemLibraries(b), testbed.CurrentLibraries(b)} {
		version, providers := "system", []string{"ucx+tcp", "ofi+tcp;ofi_rxm"}
		if libs.Current() {
			version, providers = "current", append(providers, "ofi+tcp")
		}
		for _, provider := range providers {
			operations := []nettest.Operation{nettest.Put, nettest.Get}
			if provider != "ucx+tcp" {
				operations = append(operations, nettest.Message) // which is all that fi_pingpong has
			}
			for _, operation := range operations {
				b.Run(fmt.Sprintf("%s/%s/%s", version, provider, operation), func(b *testing.B) {
					newRace(b, libs, provider, operation).run()
				})
			}
		}
	}
}

// race is one operation of one provider, to be measured by us and by the library's tool.
type race struct {
	b         *testing.B
	libs      testbed.Libraries
	provider  string
	operation nettest.Operation
	network   *testbed.Network
	host      *testbed.Host
	env       []string
}

func newRace(b *testing.B, libs testbed.Libraries, provider string, operation nettest.Operation) race {
	network := testbed.NewNetwork(b)
	env := append(libs.Env(), "UCX_TLS=tcp", "UCX_NET_DEVICES=lo", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo")
	return race{b, libs, provider, operation, network, network.Host(b, "node").With(env...), env}
}

func (r race) run() {
	figures := map[string][]float64{}
	for r.b.Loop() {
		ours, theirs := r.ours(), r.theirs()
		figures["MB/s"] = append(figures["MB/s"], ours)
		figures["ratio"] = append(figures["ratio"], ours/theirs)
	}
	r.b.ReportMetric(0, "ns/op")
	for unit, values := range figures {
		r.b.ReportMetric(median(values), unit)
	}
}

// ours returns the bandwidth between two endpoints, in MB/s.
func (r race) ours() float64 {
	var ends [2]*Process
	var opened [2]nettest.Outcome
	for i, share := range []nettest.CPUShare{nettest.FirstHalf, nettest.SecondHalf} {
		settings := Settings{
			Start:    nettest.Start{Role: nettest.Exchange, Size: nettest.Defaults.Size, Timeout: time.Minute, CPUs: share},
			Provider: r.provider, Domain: "lo", IP: netip.MustParseAddr("127.0.0.1"),
		}
		err := r.network.Inside(r.host, func() (err error) {
			ends[i], err = Start(settings, r.env, nil)
			return err
		})
		if err != nil {
			r.b.Fatal(err)
		}
		defer ends[i].Stop(nettest.Failure{Kind: nettest.NoAnswer})
		opened[i] = r.succeeded(ends[i].Await(r.b.Context()))
	}
	both := func(lead, follow nettest.Step) nettest.Outcome {
		followed := make(chan nettest.Outcome, 1)
		go func() { followed <- ends[1].Run(r.b.Context(), follow) }()
		lead.Leads = true
		outcome := r.succeeded(ends[0].Run(r.b.Context(), lead))
		r.succeeded(<-followed)
		return outcome
	}
	connectTo := func(peer nettest.Outcome) nettest.Step { return nettest.Step{Peer: peer.NetAddress, PeerKey: peer.Key} }
	both(connectTo(opened[1]), connectTo(opened[0]))
	move := nettest.Step{Operation: r.operation, Duration: nettest.Defaults.Duration / 3} // what a test gives to puts
	return both(move, move).Speed.MBs
}

func (r race) succeeded(outcome nettest.Outcome) nettest.Outcome {
	if outcome.Failure.Failed() {
		r.b.Fatal(outcome.Failure)
	}
	return outcome
}

// theirs returns the tool's bandwidth, in MB/s.
func (r race) theirs() float64 {
	size := strconv.Itoa(nettest.Defaults.Size)
	if provider, isLibfabric := strings.CutPrefix(r.provider, "ofi+"); isLibfabric {
		return r.tool("fi_pingpong", 47592, "-p", provider, "-d", "lo", "-e", "rdm", "-m", "tagged", "-S", size, "-I", "150")
	}
	const mebibyte = 1.048576 // which ucx_perftest calls MB
	tests := map[nettest.Operation]string{nettest.Put: "ucp_put_bw", nettest.Get: "ucp_get"}
	return mebibyte * r.tool("ucx_perftest", 13337, "-f", "-t", tests[r.operation], "-s", size, "-n", "300", "-w", "30")
}

// tool runs a tool's server and client, each on a core of its own, and returns the bandwidth that the client prints.
func (r race) tool(name string, port int, args ...string) float64 {
	const bandwidthColumn = 5 // in the last line of both tools
	path := r.libs.Tool(r.b, name)
	server := r.host.Start(r.b, slices.Concat([]string{"taskset", "-c", "1", path}, args)...)
	r.host.WaitForPort(r.b, port)
	output := r.host.Must(r.b, slices.Concat([]string{"taskset", "-c", "0", path}, args, []string{"127.0.0.1"})...)
	server.Wait(r.b)
	lines := strings.Split(strings.TrimSpace(output), "\n")
	value, err := strconv.ParseFloat(strings.Fields(lines[len(lines)-1])[bandwidthColumn], 64)
	if err != nil {
		r.b.Fatal(err, output)
	}
	return value
}

// TestMain lets the test program be an endpoint.
func TestMain(m *testing.M) {
	RunIfAsked()
	m.Run()
}
