package check

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// node is the report of host number n, which has its own addresses.
func node(t *testing.T, n int, facts *host.Facts, text string) Report {
	t.Helper()
	for i := range facts.Interfaces {
		if link := &facts.Interfaces[i]; !facts.AddressesKnown {
			link.Addresses = nil
		} else if link.Class == host.ClassInfiniBand {
			link.Addresses = []host.Address{{Prefix: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, link.Name[2], byte(n >> 8), byte(n)}), 16)}}
		}
	}
	return report(t, fmt.Sprintf("n%04d", n), facts, text)
}

func TestTheOddOneOut(t *testing.T) {
	ib := synthetic.TwoRails
	const timeout = "crt_timeout: 120\n" + twoEngines
	for name, test := range map[string]struct {
		odd          *host.Facts
		config, want string
	}{
		"none":              {current(ib()), twoEngines, ""},
		"no engines":        {current(ib()), "", ""},
		"timeout":           {current(ib()), timeout, "error contract-differs n0002: CRT_TIMEOUT is 120, but 60 on 2 hosts"},
		"a field added":     {current(ib()), "fabric: {traffic_class: 8}\n" + twoEngines, "error contract-differs UCX_IB_TRAFFIC_CLASS is 8, but unset"},
		"provider":          {current(ib()), strings.Replace(twoEngines, "ucx+all", "ofi+verbs", 1), "error contract-differs provider is ofi+verbs;ofi_rxm, but ucx+all"},
		"MTU":               {current(ib().Set("ib0", "mtu=2044").Set("ib1", "mtu=2044")), twoEngines, "warning mtu-differs ip link set dev ib0 mtu 4092 && ip link set dev ib1 mtu 4092"},
		"rate":              {current(ib().Set("mlx5_1:1", "rate=50 Gb/sec (1X HDR)")), twoEngines, "warning rate-differs is 50 on ib1, but 200"},
		"firmware":          {current(ib().Set("mlx5_0", "fw_ver=20.31.1014")), twoEngines, "warning firmware-differs is 20.31.1014 on mlx5_0"},
		"another card":      {current(ib().Set("mlx5_0", "fw_ver=28.1.1", "../../device=0x1021")), twoEngines, ""},
		"UCX a bit older":   {ib().WithLibraries("1.21.0", "1.17"), twoEngines, "warning library-differs UCX version is 1.21.0"},
		"UCX 1.13":          {ib().WithLibraries("1.13.1", "2.6"), twoEngines, "error library-differs through a listener"},
		"a missing rail":    {current(ib()), "fabric: {multirail: no}\n" + twoEngines, "warning rail-missing number of rails is 1 on ib0, ib1, but 2"},
		"another fabric":    {current(ib().Set("mlx5_1:1", "sm_lid=0x7")), twoEngines, "warning subnet-differs fe80::/64 under LID 7"},
		"addresses unknown": {current(ib(), func(f *host.Facts) { f.AddressesKnown = false }), twoEngines, ""},
		"a port down":       {current(ib().Set("mlx5_1:1", "state=1: DOWN")), twoEngines, "error port-down n0002: f:4: mlx5_1:1 is DOWN"},
	} {
		t.Run(name, func(t *testing.T) {
			reports := []Report{node(t, 1, current(ib()), twoEngines), node(t, 2, test.odd, test.config), node(t, 3, current(ib()), twoEngines)}
			expect(t, Across(reports), strings.FieldsFunc(test.want, func(r rune) bool { return r == '\n' })...)
		})
	}
}

func TestAddressesThatMachinesShare(t *testing.T) {
	facts := current(synthetic.TwoRails())
	two := func(iface string) []Report {
		return []Report{report(t, "a", facts, oneEngine("ucx+tcp", iface)), report(t, "b", facts, oneEngine("ucx+tcp", iface))}
	}
	expect(t, Across(two("eth0")), "error address-duplicate a,b: these hosts all have the fabric address 192.0.2.10")
	expect(t, Across(two("lo")), "error loopback-fabric a,b")
	oneMachine := two("lo")
	oneMachine[1].Machine = "a"
	expect(t, Across(oneMachine))
}

func TestThreeOfAThousand(t *testing.T) {
	low := func() *synthetic.Host { return synthetic.TwoRails().Write("proc/sys/vm", "max_map_count=65530") }
	odd := map[int]*host.Facts{7: current(low().Set("ib1", "mtu=2044")), 500: low().WithLibraries("1.13.1", ""), 999: current(low().Set("mlx5_0", "fw_ver=1"))}
	var reports []Report
	for n, usual := 1, current(low()); n <= 1000; n++ {
		facts := odd[n]
		if facts == nil {
			facts = usual
		}
		reports = append(reports, node(t, n, facts, twoEngines))
	}
	expect(t, Across(reports), "error library-differs n0500: ", "warning map-count n[0001-1000]: ", "warning firmware-differs n0999: ", "warning mtu-differs n0007: ")
}

func TestAFixWithAnAddressIsNotOfferedToOtherHosts(t *testing.T) {
	var reports []Report
	for _, name := range []string{"a", "b"} {
		facts := current(synthetic.New().NIC("eth0", 0, ""))
		facts.Hostname = name
		reports = append(reports, report(t, name, facts, oneEngine("ucx+tcp", "eth0")))
	}
	expect(t, Across(reports), "error no-address each host's own command")
}

// Codes are the rules' own, and every constant of type finding.Code in the product.
func TestThePageListsEveryCode(t *testing.T) {
	codes := map[string]bool{}
	for _, r := range rules {
		codes[string(r.code)] = true
	}
	files, _ := filepath.Glob("../../*/*.go")
	nested, _ := filepath.Glob("../../*/*/*.go")
	files = append(files, nested...)
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for n := range ast.Preorder(file) {
			if spec, ok := n.(*ast.ValueSpec); ok && len(spec.Values) == 1 && slices.Contains([]string{"&{finding Code}", "Code"}, fmt.Sprint(spec.Type)) {
				codes[strings.Trim(spec.Values[0].(*ast.BasicLit).Value, `"`)] = true
			}
		}
	}
	if diff := cmp.Diff(slices.Sorted(maps.Keys(codes)), slices.Sorted(maps.Keys(testbed.DocRows(t, "checks.md")))); diff != "" {
		t.Error(diff)
	}
}
