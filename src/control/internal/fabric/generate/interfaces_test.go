package generate

import (
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

// outcome gives the provider, each engine's planned devices and the codes of the warnings, or else the error.
func outcome(t *testing.T, facts *host.Facts, options Options) string {
	t.Helper()
	file, err := Config([]*host.Facts{facts}, options)
	if err != nil {
		return "error: " + err.Error()
	}
	cfg, err := parse(file.Text)
	if err != nil {
		t.Fatal(err, file.Text)
	}
	engines := plan.Build(cfg, facts, nil).Engines
	words := []string{engines[0].Fabric.Provider.Name}
	for _, e := range engines {
		words = append(words, e.Fabric.Link.Name+"="+e.Fabric.Domain())
	}
	for _, warning := range file.PassedOver[0] {
		words = append(words, string(warning.Code))
	}
	return strings.Join(words, " ")
}

func withEdits(h *synthetic.Host, edits ...func(*host.Facts)) *host.Facts {
	facts := h.WithLibraries("1.22.0", "2.6")
	for _, edit := range edits {
		edit(facts)
	}
	return facts
}

func TestWhichInterfacesGetEngines(t *testing.T) {
	nics := func(second string) *synthetic.Host {
		return synthetic.New().NIC("eth0", 0, "10.0.0.1/24").NIC("eth1", 1, second)
	}
	twoSubnets, oneSubnet := withEdits(nics("10.0.1.1/24")), withEdits(nics("10.0.0.2/24"))
	threePorts := func() *synthetic.Host { return synthetic.TwoRoCERails().RoCE("mlx5_2", "eth", 0, "192.0.2.1/24") }
	bridged := func() *synthetic.Host {
		return synthetic.New().NIC("eth0", 0, "10.0.0.1/24").NVSwitchBridge("mlx5_0", "mlx5_1")
	}
	noLibfabric := func(f *host.Facts) { f.Answers[0].Libfabric = &host.Library{Absent: true} }
	named := func(names ...string) Options { return Options{Interfaces: names} }
	subnet := func(cidr string) Options { return Options{Subnet: netip.MustParsePrefix(cidr)} }
	const twoRails = "ucx+all eth0=mlx5_0:1,mlx5_1:1 eth1=mlx5_1:1,mlx5_0:1"

	for name, test := range map[string]struct {
		facts   *host.Facts
		options Options
		want    string // for an error, a part of it
	}{
		"named, in order":    {twoSubnets, named("eth1", "eth0"), "ucx+tcp eth1=eth1 eth0=eth0"},
		"named and slower":   {withEdits(synthetic.TwoRails()), named("eth0"), "ucx+tcp eth0=eth0"},
		"named, one of two":  {withEdits(synthetic.TwoRails()), named("ib1"), "ucx+all ib1=mlx5_1:1"},
		"named, two of more": {withEdits(threePorts()), named("eth0", "eth1"), twoRails},
		"named wrongly":      {twoSubnets, named("eth0", "eht1"), `error: this host has no interface "eht1"`},
		"named and down":     {withEdits(nics("10.0.1.1/24").Set("eth1", "flags=0")), named("eth1"), "error: eth1 is down"},
		"a subnet":           {withEdits(threePorts()), subnet("10.0.0.0/16"), twoRails},
		"an unused subnet":   {twoSubnets, subnet("10.9.0.0/16"), "error: no usable interface"},

		"the default route": {
			withEdits(nics("10.0.1.1/24"), synthetic.DefaultRouteBy("eth0")), Options{}, "ucx+tcp eth1=eth1",
		},
		"the default route is no rail": {withEdits(threePorts(), synthetic.DefaultRouteBy("eth")), Options{}, twoRails},
		"the default route on the fastest": {
			withEdits(nics("10.0.1.1/24").Set("eth0", "speed=25000"), synthetic.DefaultRouteBy("eth0")),
			Options{}, "ucx+tcp eth0=eth0",
		},
		"the default route, asked for": {
			withEdits(nics("10.0.1.1/24"), synthetic.DefaultRouteBy("eth0")), subnet("10.0.0.0/16"),
			"ucx+tcp eth0=eth0 eth1=eth1",
		},
		"the control interface": {twoSubnets, Options{ControlInterface: "eth0"}, "ucx+tcp eth1=eth1"},
		"a replica's address":   {twoSubnets, Options{Replicas: []string{"10.0.0.1:10001"}}, "ucx+tcp eth1=eth1"},
		"the address that dmg called": {
			twoSubnets, Options{ControlAddresses: []netip.Addr{netip.MustParseAddr("::ffff:10.0.1.1")}}, "ucx+tcp eth0=eth0",
		},

		"one subnet":           {oneSubnet, Options{}, "ofi+tcp eth0=eth0 eth1=eth1"},
		"one subnet, named":    {oneSubnet, named("eth0", "eth1"), "ofi+tcp eth0=eth0 eth1=eth1"},
		"one subnet, only UCX": {withEdits(nics("10.0.0.2/24"), noLibfabric), Options{}, "ucx+tcp eth0=eth0"},
		"one subnet, ucx+all":  {oneSubnet, Options{Provider: "ucx+all"}, "ucx+all eth0=eth0"},
		"one subnet, all given": {
			oneSubnet, Options{Provider: "ucx+tcp", Interfaces: []string{"eth0", "eth1"}}, "error: eth1 shares its subnet",
		},
		"two RoCE planes": {
			withEdits(synthetic.TwoRoCERails().RoCE("mlx5_2", "eth2", 1, "10.0.0.2/24")), Options{Provider: "ofi+verbs"},
			"ofi+verbs;ofi_rxm eth0=mlx5_0 eth2=mlx5_2",
		},

		"an NVSwitch bridge": {withEdits(bridged()), Options{}, "ucx+tcp eth0=eth0"},
		"an NVSwitch bridge, not as root": {
			withEdits(bridged().Unreadable("mlx5_0", "../../vpd").Unreadable("mlx5_1", "../../vpd")), Options{},
			"ucx+tcp eth0=eth0 provider-unavailable provider-unavailable",
		},
		"an Azure VM":   {withEdits(synthetic.AzureVM()), Options{}, "ucx+tcp eth0=eth0"},
		"a pod":         {withEdits(synthetic.Pod()), Options{}, "ucx+all net1=mlx5_4:1"},
		"Omni-Path 100": {withEdits(synthetic.OmniPath("0x8086")), Options{}, "ofi+tcp ib0=ib0 ib1=ib1"},
		"later Omni-Path, beside RoCE": {
			withEdits(synthetic.OmniPath("0x434e").RoCE("mlx5_0", "eth1", 0, "10.9.0.1/24")), Options{Stock: true},
			"ofi+verbs;ofi_rxm ib0=hfi1_0 ib1=hfi1_1",
		},
		"an empty GID table": {
			withEdits(synthetic.New().NIC("eth0", 0, "10.0.0.1/24").RoCE("mlx5_0", "", 0, "").EmptyGIDTable("mlx5_0:1")),
			Options{}, "ucx+tcp eth0=eth0 gid-unusable",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := outcome(t, test.facts, test.options)
			sameError := strings.HasPrefix(test.want, "error: ") && strings.HasPrefix(got, test.want)
			if got != test.want && !sameError {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestNoTrafficLeavesTheSubnetThatWasAskedFor(t *testing.T) {
	subnet := netip.MustParsePrefix("10.0.0.0/23")
	rapid.Check(t, func(t *rapid.T) {
		facts := withEdits(synthetic.Any(t))
		file, err := Config([]*host.Facts{facts}, Options{Subnet: subnet})
		if err != nil {
			return
		}
		cfg, _ := parse(file.Text)
		for _, e := range plan.Build(cfg, facts, nil).Engines {
			links := []host.Interface{e.Fabric.Link}
			for _, port := range e.Fabric.Ports {
				link, _ := e.Host.InterfaceOf(port)
				links = append(links, link)
			}
			for _, link := range links {
				if len(link.Addresses) == 0 || !subnet.Contains(link.Addresses[0].Prefix.Addr()) {
					t.Fatalf("%+v is used\n%s", link, file.Text)
				}
			}
		}
	})
}
