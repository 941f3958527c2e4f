package check

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

// node is the report of host number n, which has its own addresses.
func node(t *testing.T, n int, facts *host.Facts, text string) Report {
	t.Helper()
	for i := range facts.Interfaces {
		if link := &facts.Interfaces[i]; !facts.AddressesKnown {
			link.Addresses = nil
		} else if link.Class == host.ClassInfiniBand {
			addr := netip.AddrFrom4([4]byte{10, link.Name[2], byte(n >> 8), byte(n)})
			link.Addresses = []host.Address{{Prefix: netip.PrefixFrom(addr, 16)}}
		}
	}
	return report(t, fmt.Sprintf("n%04d", n), facts, text)
}

func TestTheOddOneOut(t *testing.T) {
	ib := synthetic.TwoRails
	for name, test := range map[string]struct {
		odd          *host.Facts
		config, want string
	}{
		"none":       {current(ib()), twoEngines, ""},
		"no engines": {current(ib()), "", ""},
		"timeout": {
			current(ib()), "crt_timeout: 120\n" + twoEngines,
			"error contract-differs n0002: CRT_TIMEOUT is 120, but 60 on 2 hosts",
		},
		"a field added": {
			current(ib()), "fabric_auth_key: k\n" + twoEngines,
			"error contract-differs auth_key is digest\nwarning setting-has-no-effect fabric_auth_key",
		},
		"provider": {
			current(ib()), strings.Replace(twoEngines, "ucx+all", "ofi+verbs", 1),
			"error contract-differs provider is ofi+verbs;ofi_rxm, but ucx+all",
		},
		"IPoIB's MTU, which verbs ignore": {current(ib().Set("ib0", "mtu=2044")), twoEngines, ""},
		"rate": {
			current(ib().Set("mlx5_1:1", "rate=50 Gb/sec (1X HDR)")), twoEngines,
			"warning rate-differs is 50 on ib1, but 200 on ib0 and on 2 hosts",
		},
		"firmware": {
			current(ib().Set("mlx5_0", "fw_ver=20.31.1014")), twoEngines, "warning firmware-differs is 20.31.1014 on mlx5_0",
		},
		"another card": {current(ib().Set("mlx5_0", "fw_ver=28.1.1", "../../device=0x1021")), twoEngines, ""},
		"UCX a bit older": {
			ib().WithLibraries("1.21.0", "1.17"), twoEngines, "warning library-differs UCX version is 1.21.0",
		},
		"UCX 1.13": {
			ib().WithLibraries("1.13.1", "2.6"), twoEngines, "error library-differs through a listener\ninfo rails-unused 400",
		},
		"a missing rail": {
			current(ib()), "fabric: {multirail: no}\n" + twoEngines,
			"warning rail-missing number of rails is 1 on ib0, ib1, but 2",
		},
		"another fabric": {
			current(ib().Set("mlx5_1:1", "sm_lid=0x7")), twoEngines, "warning subnet-differs fe80::/64 under LID 7",
		},
		"addresses unknown": {current(ib(), func(f *host.Facts) { f.AddressesKnown = false }), twoEngines, ""},
		"a port down": {
			current(ib().Set("mlx5_1:1", "state=1: DOWN")), twoEngines, "error port-down n0002: f:4: mlx5_1:1 is DOWN",
		},
	} {
		t.Run(name, func(t *testing.T) {
			reports := []Report{
				node(t, 1, current(ib()), twoEngines), node(t, 2, test.odd, test.config), node(t, 3, current(ib()), twoEngines),
			}
			expect(t, Across(reports), strings.FieldsFunc(test.want, func(r rune) bool { return r == '\n' })...)
		})
	}
}

func TestMTUs(t *testing.T) {
	ib, roce := synthetic.TwoRails, synthetic.TwoRoCERails
	mixed := func() *synthetic.Host { return roce().Set("eth0", "mtu=4000").Set("eth1", "mtu=9000") }
	jumbo := func() *synthetic.Host { return roce().Set("eth0", "mtu=9000").Set("eth1", "mtu=9000") }
	for name, test := range map[string]struct {
		usual, odd   *synthetic.Host
		config, want string
	}{
		"the same two on all hosts": {mixed(), mixed(), roceEngines, "n[0001-0003]: MTU is 4000 on eth0, but 9000 on eth1;"},
		"a rail without an engine": {
			jumbo(), jumbo().Set("eth1", "mtu=1500"), oneEngine("ucx+all", "eth0"), "ip link set dev eth1 mtu 9000",
		},
		"tcp on IPoIB": {
			ib().Set("ib0", "mtu=65520"), ib().Set("ib0", "mtu=2044"), oneEngine("ucx+tcp", "ib0"),
			"echo connected >/sys/class/net/ib0/mode && ip link set dev ib0 mtu 65520",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var reports []Report
			for i, h := range []*synthetic.Host{test.usual, test.odd, test.usual} {
				reports = append(reports, node(t, i+1, current(h), test.config))
			}
			findings := slices.DeleteFunc(Across(reports), func(f finding.Finding) bool { return f.Code != CodeMTU })
			expect(t, findings, "warning mtu-differs "+test.want)
		})
	}
}

func TestAddressesThatMachinesShare(t *testing.T) {
	facts := current(synthetic.TwoRails())
	two := func(iface string) []Report {
		config := oneEngine("ucx+tcp", iface)
		return []Report{report(t, "a", facts, config), report(t, "b", facts, config)}
	}
	expect(t, Across(two("eth0")), "error address-duplicate a,b: these hosts all have the fabric address 192.0.2.10")
	expect(t, Across(two("lo")), "error loopback-fabric a,b")
	oneMachine := two("lo")
	oneMachine[1].Machine = "a"
	expect(t, Across(oneMachine))
}

func TestThreeOfAThousand(t *testing.T) {
	low := func() *synthetic.Host { return synthetic.TwoRails().Write("proc/sys/vm", "max_map_count=65530") }
	odd := map[int]*host.Facts{
		7:   current(low().Set("mlx5_1:1", "rate=50 Gb/sec (1X HDR)")),
		500: low().WithLibraries("1.21.0", ""),
		999: current(low().Set("mlx5_0", "fw_ver=1")),
	}
	var reports []Report
	for n, usual := 1, current(low()); n <= 1000; n++ {
		facts := odd[n]
		if facts == nil {
			facts = usual
		}
		reports = append(reports, node(t, n, facts, twoEngines))
	}
	expect(t, Across(reports), "warning map-count n[0001-1000]: ", "warning rate-differs n0007: ",
		"warning firmware-differs n0999: ", "warning library-differs n0500: ")
}

func TestAFixWithAnAddressIsNotOfferedToOtherHosts(t *testing.T) {
	var reports []Report
	for i := range maxFixes + 1 {
		f := finding.New(finding.Error, "no-address", "eth0 has no address").WithFix("ip address add 10.0.0.%d/24", i)
		reports = append(reports, Report{Hosts: []string{fmt.Sprint("n", i)}, Findings: finding.List{f}})
	}
	expect(t, Across(reports[:2]), "error no-address n0: eth0 has no address (fix: ip address add 10.0.0.0/24",
		"error no-address n1: eth0 has no address (fix: ip address add 10.0.0.1/24")
	expect(t, Across(reports), "error no-address each host's own command")
}
