package host_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

// ties gives each interface but loopback as "port@node".
func ties(facts *host.Facts) map[string]string {
	all := map[string]string{}
	for _, link := range facts.Interfaces {
		node := "?"
		if link.Hardware.NUMANode != nil {
			node = fmt.Sprint(*link.Hardware.NUMANode)
		}
		if link.Name != "lo" {
			all[link.Name] = link.Port.String() + "@" + node
		}
	}
	return all
}

func TestInterfacesAreTiedToPortsByKernelData(t *testing.T) {
	const addr = "10.0.0.1/24"
	twoPorts := func() *synthetic.Host { return synthetic.New().Card("mlx4_0", "mlx4_core", 1) }
	for name, test := range map[string]struct {
		host *synthetic.Host
		want map[string]string
	}{
		"names that mislead": {
			synthetic.New().IB("mlx5_1", "ib0", 1, addr).IB("mlx5_0", "ibP1s3", 0, addr).NIC("ib1", 0, addr).
				RoCE("rocep1s0", "hsn0", 1, addr),
			map[string]string{"ib0": "mlx5_1:1@1", "ibP1s3": "mlx5_0:1@0", "ib1": "@0", "hsn0": "rocep1s0:1@1"},
		},
		"two InfiniBand ports on one card": {
			twoPorts().Port("mlx4_0", 1, host.InfiniBand, "ib1", addr).Port("mlx4_0", 2, host.InfiniBand, "ib0", addr),
			map[string]string{"ib1": "mlx4_0:1@1", "ib0": "mlx4_0:2@1"},
		},
		"an InfiniBand and an Ethernet port on one card": {
			twoPorts().Port("mlx4_0", 1, host.InfiniBand, "ib0", addr).Port("mlx4_0", 2, host.Ethernet, "enp2s0", addr),
			map[string]string{"ib0": "mlx4_0:1@1", "enp2s0": "mlx4_0:2@1"},
		},
		"no GIDs, and dev_id as in old kernels": {
			twoPorts().Port("mlx4_0", 1, host.InfiniBand, "ib0", addr).Port("mlx4_0", 2, host.InfiniBand, "ib1", addr).
				Unreadable("mlx4_0:1", "gids/0").Unreadable("mlx4_0:2", "gids/0").Set("ib1", "dev_port=0", "dev_id=0x1"),
			map[string]string{"ib0": "mlx4_0:1@1", "ib1": "mlx4_0:2@1"},
		},
		"a pkey child known only by iflink": {
			synthetic.New().IB("mlx5_0", "ib0", 1, addr).Set("ib0", "ifindex=4", "iflink=4").
				Virtual("storage", "", addr).Set("storage", "type=32", "pkey=0x8001", "ifindex=9", "iflink=4"),
			map[string]string{"ib0": "mlx5_0:1@1", "storage": "mlx5_0:1@1"},
		},
		"a veth, whose iflink is its peer": {
			synthetic.New().RoCE("mlx5_0", "eth0", 1, addr).Set("eth0", "ifindex=4", "iflink=4").Virtual("veth0", "", addr).
				Set("veth0", "ifindex=9", "iflink=4"),
			map[string]string{"eth0": "mlx5_0:1@1", "veth0": "@?"},
		},
		"a VLAN on a bond on one card": {
			synthetic.New().RoCE("mlx5_bond_0", "eth0", 1, "").NIC("eth1", 1, "").Virtual("bond0", "bond", "", "eth0", "eth1").
				Virtual("bond0.7", "vlan", addr, "bond0"),
			map[string]string{"eth0": "mlx5_bond_0:1@1", "eth1": "@1", "bond0": "mlx5_bond_0:1@1", "bond0.7": "mlx5_bond_0:1@1"},
		},
		"an IPoIB bond follows its active member": {
			synthetic.TwoRails().Virtual("bond0", "bond", addr, "ib0", "ib1").
				Set("bond0", "type=32", "bonding/active_slave=ib1"),
			map[string]string{"eth0": "@0", "ib0": "mlx5_0:1@0", "ib1": "mlx5_1:1@1", "bond0": "mlx5_1:1@?"},
		},
		"a bond whose first member is down": {
			synthetic.TwoRoCERails().Set("mlx5_0:1", "state=1: DOWN").Virtual("bond0", "bond", addr, "eth0", "eth1").
				GIDs("mlx5_0:1", "bond0").GIDs("mlx5_1:1", "bond0"),
			map[string]string{"eth0": "mlx5_0:1@0", "eth1": "mlx5_1:1@1", "bond0": "mlx5_1:1@?"},
		},
		"a macvlan and a bridge follow the card; a tunnel does not": {
			synthetic.New().RoCE("mlx5_0", "eth0", 1, addr).Virtual("mv0", "", addr, "eth0").
				Virtual("vx0", "vxlan", addr, "eth0").GIDs("mlx5_0:1", "vx0").
				Virtual("br0", "bridge", addr, "eth0", "vx0").Virtual("br1", "bridge", addr, "vx0"),
			map[string]string{"eth0": "mlx5_0:1@1", "mv0": "mlx5_0:1@1", "br0": "mlx5_0:1@1", "vx0": "@?", "br1": "@?"},
		},
		"multi-plane cards": {
			synthetic.TwoRails().ManagementTwin("smi0", "mlx5_0").ManagementTwin("first", "mlx5_1"),
			map[string]string{"eth0": "@0", "ib0": "mlx5_0:1@0", "ib1": "mlx5_1:1@1"},
		},
		"sparse and unknown NUMA nodes": {
			synthetic.New().IB("mlx5_0", "ib0", 252, addr).NIC("eth0", -1, addr),
			map[string]string{"ib0": "mlx5_0:1@252", "eth0": "@?"},
		},
		"one card's files are unreadable": {
			synthetic.TwoRails().Unreadable("mlx5_0:1", "state", "rate", "link_layer", "gids/0", "sm_lid").
				Unreadable("ib0", "address", "speed", "mtu", "../../numa_node"),
			map[string]string{"eth0": "@0", "ib0": "mlx5_0:1@?", "ib1": "mlx5_1:1@1"},
		},
		"interfaces that lie under each other": {
			synthetic.New().Virtual("a", "vlan", addr).Virtual("b", "vlan", addr, "a").Virtual("a", "vlan", addr, "b"),
			map[string]string{"a": "@?", "b": "@?"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, ties(test.host.Facts())); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestGlobalTrafficClass(t *testing.T) {
	const rule = "src_ip=1.1.1.2,dst_ip=1.1.1.0/24,tclass=16"
	for content, want := range map[string]string{
		"Global tclass=106": "106", "Global tclass=0": "0", "Global tclass=160\n" + rule: "160",
		rule: "none", "": "none", "Global tclass=256": "none", "Global tclass=-1": "none",
	} {
		got := "none"
		facts := synthetic.TwoRoCERails().Set("mlx5_0", "tc/1/traffic_class="+content).Facts()
		if class := facts.Ports[0].TrafficClass; class != nil {
			got = fmt.Sprint(*class)
		}
		if got != want {
			t.Errorf("%q gives %s, want %s", content, got, want)
		}
	}
}

func TestGIDsPastUnusedAndUnreadableSlots(t *testing.T) {
	h := synthetic.New().RoCE("mlx5_0", "eth0", 0, "10.0.0.1/24").Unreadable("mlx5_0:1", "gids/0", "gids/1").
		Virtual("late", "vlan", "10.0.7.1/24", "eth0")
	for slot := 4; slot < 100; slot++ {
		h.Set("mlx5_0:1", fmt.Sprint("gids/", slot, "=0000:0000:0000:0000:0000:0000:0000:0000"))
	}
	var got []int
	for _, gid := range h.GIDs("mlx5_0:1", "late").Facts().Ports[0].GIDs {
		got = append(got, gid.Index)
	}
	if diff := cmp.Diff([]int{2, 3, 100, 101, 102, 103}, got); diff != "" {
		t.Error(diff)
	}
}

func TestNUMANodes(t *testing.T) {
	h := synthetic.New().Write("sys/devices/system", "node/node0/cpulist=", "node/node1/cpulist=0-1,4-5",
		"node/node8/cpulist=2", "node/online=0-1,8",
		"cpu/cpu0/topology/thread_siblings_list=0,4", "cpu/cpu1/topology/thread_siblings_list=1,5")
	facts := h.Facts()
	want := []host.Node{{ID: 0}, {ID: 1, CPUs: []int{0, 1, 4, 5}}, {ID: 8, CPUs: []int{2}}}
	if diff := cmp.Diff(want, facts.Nodes); diff != "" || facts.CoresPerNode != 2 {
		t.Errorf("%d cores a node\n%s", facts.CoresPerNode, diff)
	}
}

func TestWhatATreeLacksIsUnknown(t *testing.T) {
	tree := synthetic.New().NIC("eth0", 0, "10.0.0.1/24").Set("eth0", "speed=-1").Tree()
	delete(tree, "ip-addr.json")
	facts, err := host.ReadTree(tree)
	if err != nil || facts.AddressesKnown || facts.Interfaces[0].SpeedMbps != 0 || facts.Tuning.Memlock != nil {
		t.Errorf("%v, %+v", err, facts)
	}
	_, err = host.ReadTree(fstest.MapFS{"class/net/x": {}})
	if err == nil || !strings.Contains(err.Error(), "no sys folder") {
		t.Errorf("a folder without sys gives %v", err)
	}
}

// FuzzSysfs puts one text in any one file, ip-addr.json among them.
func FuzzSysfs(f *testing.F) {
	build := func() fstest.MapFS {
		return synthetic.New().IB("mlx5_0", "ib0", 0, "10.0.0.1/24").RoCE("mlx5_1", "eth0", 1, "10.0.1.1/24").
			Set("mlx5_1", "tc/1/traffic_class=").Tree()
	}
	files := slices.Sorted(maps.Keys(build()))
	const longPrefix = `[{"ifname":"ib0","addr_info":[{"local":"::1","prefixlen":999}]}]`
	for i, text := range []string{longPrefix, "0-99999999", "NaN Gb/sec", "Global tclass=7", "\xff"} {
		f.Add(uint8(i*37), text)
	}
	f.Fuzz(func(t *testing.T, file uint8, text string) {
		tree := build()
		tree[files[int(file)%len(files)]] = &fstest.MapFile{Data: []byte(text)}
		facts, err := host.ReadTree(tree)
		if err != nil {
			if !strings.Contains(err.Error(), "ip-addr.json") {
				t.Fatalf("one bad file failed the whole host: %v", err)
			}
			return
		}
		roundTrip(t, facts)
	})
}

func TestEveryFunctionOfAnNVSwitchBridgeIsMarked(t *testing.T) {
	const guid = "sys_image_guid=0c42:a103:0000:0009"
	h := synthetic.TwoRails().NVSwitchBridge("z0", "z1").IB("z2", "", 0, "").Set("z1", guid).Set("z2", guid)
	for _, port := range h.Facts().Ports {
		if port.NVSwitchBridge != strings.HasPrefix(port.ID.Device, "z") {
			t.Errorf("%s has NVSwitchBridge %v", port.ID, port.NVSwitchBridge)
		}
	}
}
