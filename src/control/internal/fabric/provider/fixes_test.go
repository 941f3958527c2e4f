package provider_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func TestFixesAreCompleteAndSafe(t *testing.T) {
	const off = "flags=0x1002"
	managedBy := func(iface string, h *synthetic.Host) *host.Facts {
		facts := h.Facts()
		synthetic.DefaultRouteBy(iface)(facts)
		return facts
	}
	bonded := func() *synthetic.Host {
		return synthetic.New().NIC("eth0", 0, "").Virtual("bond0", "bond", "", "eth0").
			Virtual("mgmt", "vlan", "10.6.0.1/24", "bond0").Virtual("data0", "vlan", "10.7.0.1/24", "bond0")
	}
	noGIDs := func() *synthetic.Host {
		return synthetic.TwoRoCERails().Virtual("v", "vlan", "10.7.0.1/24", "eth0").EmptyGIDTable("mlx5_0:1")
	}
	routed := noGIDs().Facts()
	routed.Routing = &host.Routing{Routes: []host.Route{{
		Table: 7, To: netip.MustParsePrefix("10.64.0.0/10"),
		Hops: []host.Hop{{Interface: "v", Gateway: netip.MustParseAddr("10.7.0.254")}},
	}}}
	badNames := synthetic.New().NIC("a,b", 0, "10.1.0.1/24").NIC("c,d", 0, "10.2.0.1/24").NIC("fabric0", 0, "").Facts()
	for name, test := range map[string]struct {
		facts       *host.Facts
		iface, want string
	}{
		"a member whose bond has only VLANs": {managedBy("mgmt", bonded()), "eth0", "fabric_iface: data0"},
		"a VLAN on a bond whose member is off": {
			bonded().Set("eth0", off).Set("data0", "operstate=lowerlayerdown").Facts(), "data0", "dev eth0 up",
		},
		"off and without an address": {
			synthetic.New().NIC("eth0", 0, "").Set("eth0", off).Facts(), "eth0", "eth0 up && ip address add",
		},
		"the device of Azure's virtual function": {synthetic.AzureVM().Facts(), "mlx5_an0", "fabric_iface: eth0"},
		"a child on a full partition that has no address": {
			synthetic.TwoRails().Set("mlx5_0:1", "pkeys/0=0x7fff", "pkeys/1=0x8012").
				Virtual("ib0.8012", "ipoib", "", "ib0").Set("ib0.8012", "type=32", "pkey=0x8012").Facts(),
			"ib0", "dev ib0.8012  # an address for trials; use your site's own, then set fabric_iface: ib0.8012",
		},
		"a restart under the management VLAN": {managedBy("v", noGIDs()), "eth0", "from the console"},
		"a restart under a routed VLAN": {
			routed, "eth0", "eth0 up && ip route replace 10.64.0.0/10 dev v table 7 via 10.7.0.254",
		},
		"a new name that is taken":   {badNames, "a,b", "fabric_iface: fabric1"},
		"a second interface to name": {badNames, "c,d", "fabric_iface: fabric2"},
	} {
		if got := resolve(test.facts, "ucx+all", test.iface); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAnInfiniBandRailWithoutAGIDIsReported(t *testing.T) {
	h := provider.NewHost(synthetic.TwoRails().EmptyGIDTable("mlx5_1:1").Facts(), nil)
	p, _ := provider.Parse("ucx+all")
	f, bad := h.Resolve(p, h.Interface("ib0"), provider.Options{})
	if lost := h.LostRails(f); bad != nil || len(lost) != 1 || !strings.Contains(lost[0].Message, "GID table is empty") {
		t.Error(bad, lost)
	}
}
