package inspect

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/generate"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

// build makes the host of a number.
type build func(n int) *synthetic.Host

func address(subnet, n int) string { return fmt.Sprintf("10.10.%d.%d/24", subnet, n) }

// managed has the management port, and a spare one.
func managed(n int) *synthetic.Host {
	return synthetic.New().NIC("mgmt0", 0, fmt.Sprintf("192.0.2.%d/24", n)).NIC("spare0", 0, "").
		TunedForSeveralInterfaces()
}

func onePort(n int) *synthetic.Host   { return managed(n).NIC("ens1", 0, address(0, n)) }
func twoPorts(n int) *synthetic.Host  { return onePort(n).NIC("ens2", 0, address(1, n)) }
func oneSubnet(n int) *synthetic.Host { return onePort(n).NIC("ens2", 0, address(0, 100+n)) }
func noAddress(n int) *synthetic.Host { return onePort(n).NIC("ens2", 0, "") }
func oneRoCE(n int) *synthetic.Host   { return managed(n).RoCE("mlx5_0", "ens1", 0, address(0, n)) }
func twoRoCE(n int) *synthetic.Host   { return oneRoCE(n).RoCE("mlx5_1", "ens2", 1, address(1, n)) }

func (b build) with(owner string, files ...string) build {
	return func(n int) *synthetic.Host { return b(n).Set(owner, files...) }
}

func (b build) unplugged(name string) build {
	return b.with(name, "operstate=down", "carrier=0", "speed=-1")
}

func factsOf(b build, n int) *host.Facts {
	facts := b(n).WithLibraries("1.22.0", "2.6")
	synthetic.DefaultRouteBy("mgmt0")(facts)
	return facts
}

func inFolder(facts *host.Facts, file string) Host {
	cfg, _ := parseConfig(config.Source{Data: []byte(file)})
	h := captured(cfg, facts)
	h.inFolder = true
	return h
}

func TestHostsWithoutAConfigThatLackAPort(t *testing.T) {
	const lacks = "error node3 port-missing: it lacks a fabric port that other hosts have, such as "
	const lacksSecond = lacks + "ens2 on node1 (10.10.1.1/24)"
	renamed := func(n int) *synthetic.Host { return onePort(n).NIC("eth7", 0, address(1, n)) }
	withVLAN := func(n int) *synthetic.Host { return twoRoCE(n).Virtual("ens1.100", "vlan", address(100, n), "ens1") }
	for name, c := range map[string]struct {
		usual, third build
		want         []string // how each error and warning begins
	}{
		"healthy":            {twoPorts, twoPorts, nil},
		"healthy RoCE":       {twoRoCE, twoRoCE, nil},
		"a VLAN on a rail":   {withVLAN, withVLAN, nil},
		"only management":    {managed, managed, nil},
		"another name":       {twoPorts, renamed, nil},
		"an unplugged spare": {build(twoPorts).unplugged("spare0"), twoPorts, nil},
		"no address":         {twoPorts, noAddress, []string{lacksSecond + ": ens2 has no IP address"}},
		"no card":            {twoPorts, onePort, []string{lacksSecond}},
		"no RoCE card":       {twoRoCE, oneRoCE, []string{lacksSecond}},
		"no card at all":     {onePort, managed, []string{lacks + "ens1"}},
		"of one subnet":      {oneSubnet, onePort, []string{lacks + "ens2"}},
		"far slower":         {twoPorts, build(twoPorts).with("ens2", "speed=100"), []string{lacksSecond + ": ens2 runs at"}},
		"most hosts lack it": {noAddress, twoPorts, []string{"warning node3 port-missing: ens2 looks like a fabric port"}},
		"switched off": {twoPorts, build(twoPorts).with("ens2", "flags=0"), []string{
			lacksSecond + ": ens2 is down", "warning node3 engines-chosen: with no config, ens1 was judged",
		}},
		"a pulled cable": {twoPorts, build(twoPorts).unplugged("ens2"), []string{"error node3 no-carrier: ens2"}},
		"a pulled cable in one subnet": {
			oneSubnet, build(oneSubnet).unplugged("ens1"), []string{"error node3 no-carrier: ens1"},
		},
		"a pulled RoCE cable": {twoRoCE, build(twoRoCE).unplugged("ens2"), []string{"error node3 no-carrier: ens2"}},
		"the only RoCE cable": {oneRoCE, build(oneRoCE).unplugged("ens1"), []string{"error node3 no-carrier: RDMA"}},
		"both cables": {twoPorts, build(twoPorts).unplugged("ens1").unplugged("ens2"), []string{
			"error node3 no-carrier: ens1", "error node3 no-carrier: ens2",
		}},
		"a dead switch": {
			build(twoPorts).unplugged("ens2"), build(twoPorts).unplugged("ens2"), []string{"error node[1-4] no-carrier: ens2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var reports []check.Report
			for i, b := range []build{c.usual, c.usual, c.third, c.usual} {
				report, err := inFolder(factsOf(b, i+1), "").Check(t.Context(), false)
				if err != nil {
					t.Fatal(err)
				}
				report.Machine = fmt.Sprint("node", i+1)
				report.Hosts, report.Routing = []string{report.Machine}, nil // it has only the default route
				reports = append(reports, report)
			}
			var got []string
			for _, f := range check.Across(reports) {
				if f.Severity != finding.Info && !strings.HasPrefix(string(f.Code), "subnet-") {
					got = append(got, fmt.Sprintf("%s %s %s: %s", f.Severity, f.Hosts, f.Code, f.Message))
				}
			}
			if !slices.EqualFunc(got, c.want, strings.HasPrefix) {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
		})
	}
}

func TestTwoPortsInOneSubnet(t *testing.T) {
	for name, c := range map[string]struct {
		provider    string
		noLibfabric bool
		want        string
	}{
		"with libfabric": {want: "with no config, ens1 and ens2 were judged, with ofi+tcp"},
		"without it":     {noLibfabric: true, want: "with no config, ens1 and ens2 were judged, with builtin+tcp"},
		"with UCX named": {provider: "ucx+tcp", want: "not judged: ens2, mgmt0; ens2 shares its subnet"},
	} {
		t.Run(name, func(t *testing.T) {
			facts := factsOf(oneSubnet, 1)
			if c.noLibfabric {
				facts.Answers[0].Libfabric = &host.Library{Absent: true}
			}
			assumed, err := inFolder(facts, "").assume(facts, generate.Options{Provider: c.provider})
			if err != nil {
				t.Fatal(err)
			}
			note := assumed.note()
			if !strings.Contains(note.Message, c.want) || (note.Fix != "") != (c.provider != "") {
				t.Errorf("want %q, got %v", c.want, note)
			}
		})
	}
}

func TestAConfigThatLeavesAnEqualInterfaceOut(t *testing.T) {
	const oneEngine = "provider: ucx+tcp\nengines: [{fabric_iface: ens1}]\n"
	withVeth := func(n int) *synthetic.Host { return onePort(n).Virtual("veth0", "veth", address(9, n)) }
	for name, c := range map[string]struct {
		host  build
		file  string
		named bool
	}{
		"it is up":            {twoPorts, oneEngine, true},
		"its cable is out":    {build(twoPorts).unplugged("ens2"), oneEngine, true},
		"it is slower":        {build(twoPorts).with("ens2", "speed=1000"), oneEngine, false},
		"it is switched off":  {build(twoPorts).with("ens2", "flags=0"), oneEngine, false},
		"it has no address":   {noAddress, oneEngine, false},
		"it is a container's": {withVeth, oneEngine, false},
		"it is for control":   {twoPorts, oneEngine + "control_iface: ens2", false},
	} {
		t.Run(name, func(t *testing.T) {
			report, err := inFolder(factsOf(c.host, 1), c.file).Check(t.Context(), false)
			notes := slices.DeleteFunc(report.Findings, func(f finding.Finding) bool { return f.Code != provider.CodeUnused })
			if err != nil || (len(notes) > 0) != c.named {
				t.Fatal(err, notes)
			}
			if c.named && (notes[0].Severity != finding.Info || !strings.HasPrefix(notes[0].Message, "not judged: ens2,")) {
				t.Error(notes)
			}
		})
	}
}
