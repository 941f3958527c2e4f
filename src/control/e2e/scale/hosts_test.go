package scale

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

const twoRailConfig = `
provider: ucx+all
engines:
  - {fabric_iface: ib0, fabric_iface_port: 31416}
  - {fabric_iface: ib1, fabric_iface_port: 32416}
`

// Places in the example's Interfaces.
const eth0, ib0, ib1 = 0, 1, 2

// twoRail is the example host, whose pointers and maps all its copies share.
type twoRail struct{ host.Facts }

func examplePath(t testing.TB) string {
	return filepath.Join(testbed.Root(t), "utils/examples/two-rail-ib.json")
}

func readTwoRail(t testing.TB) twoRail {
	t.Helper()
	file, err := os.Open(examplePath(t))
	must(t, err)
	defer file.Close()
	facts, err := host.ReadSnapshot(file)
	must(t, err)
	return twoRail{*facts}
}

// numbered is a copy with a name and addresses of its own.
func (example twoRail) numbered(n int) *host.Facts {
	facts := example.Facts
	facts.Hostname = fmt.Sprint("node", n)
	facts.Interfaces, facts.Ports = slices.Clone(facts.Interfaces), slices.Clone(facts.Ports)
	for _, i := range []int{eth0, ib0, ib1} {
		facts.Interfaces[i].Addresses = address(i, n+1)
	}
	return &facts
}

// unique is a copy that folds with no other in any command's output.
func (example twoRail) unique(n int) *host.Facts {
	facts := example.numbered(n)
	facts.Interfaces[eth0].Name = fmt.Sprint("eno", n)
	facts.Ports[0].ID.Device = fmt.Sprint("mlx5_", n+2)
	facts.Ports[0].Firmware = fmt.Sprint("20.39.", n)
	facts.Interfaces[ib0].Port = facts.Ports[0].ID
	return facts
}

// crowded adds RDMA cards with an interface each, virtual functions on those, and veths.
func (example twoRail) crowded(cards, functions, veths int) *host.Facts {
	facts := example.numbered(0)
	for n := 2; n < cards+functions; n++ {
		link, port := facts.Interfaces[ib0+n%2], facts.Ports[n%2]
		port.ID.Device, port.Hardware.Path = fmt.Sprint("mlx5_", n), fmt.Sprintf("pci0000:00/0000:00:04.0/0000:%04x:00.0", n)
		if n >= cards {
			port.Hardware.PhysicalFunction = facts.Ports[n%cards].Hardware.Path
		}
		link.Name, link.Port, link.Hardware, link.Addresses = fmt.Sprint("ib", n), port.ID, port.Hardware, address(3, n)
		facts.Interfaces, facts.Ports = append(facts.Interfaces, link), append(facts.Ports, port)
	}
	for n := range veths {
		facts.Interfaces = append(facts.Interfaces, host.Interface{
			Name: fmt.Sprint("veth", n), Class: host.ClassEthernet, Kind: "veth", State: host.LinkUp, MTU: 1500,
			Addresses: address(4, n+1),
		})
	}
	return facts
}

func address(subnet, n int) []host.Address {
	ip := netip.AddrFrom4([4]byte{10, byte(subnet), byte(n >> 8), byte(n)})
	return []host.Address{{Prefix: netip.PrefixFrom(ip, 16)}}
}

// asServer answers for facts as a server with two engines does.
func asServer(facts *host.Facts) inspect.Host {
	cfg, _ := config.ParseServer(config.Source{Path: "daos_server.yml", Data: []byte(twoRailConfig)})
	return inspect.Host{
		Config: cfg,
		Facts:  func(context.Context, probe.Request) (*host.Facts, error) { return facts, nil },
	}
}

// withVeths returns a namespace host with an even number of interfaces, v0 and so on, each up with an address.
func withVeths(t testing.TB, network *testbed.Network, count int) *testbed.Host {
	t.Helper()
	h := network.Host(t, "node")
	var script strings.Builder
	for i := range count {
		if i%2 == 0 {
			fmt.Fprintf(&script, "link add v%d type veth peer name v%d\n", i, i+1)
		}
		fmt.Fprintf(&script, "address add 10.%d.%d.1/24 dev v%d\nlink set v%[3]d up\n", i>>8, i&255, i)
	}
	h.Must(t, "ip", "-batch", testbed.WriteFile(t, "links", script.String()))
	testbed.WaitFor(t, "the links to come up", func() bool {
		return strings.Count(h.Must(t, "ip", "-6", "address", "show", "scope", "link", "-tentative"), "inet6") == count
	})
	return h
}

// startServer starts daos_server on a namespace host. It returns the command line of a dmg that asks it.
func startServer(t testing.TB, h *testbed.Host, certs, settings string) (server *testbed.Process, dmg []string) {
	t.Helper()
	server = h.Start(t, testbed.Server(t), "start", "-o", testbed.WriteFile(t, "daos_server.yml",
		transport(certs, "server")+"socket_dir: /dev/shm\ncontrol_metadata: {path: /dev/shm}\n"+settings))
	h.WaitForPort(t, config.DefaultPort)
	control := testbed.WriteFile(t, "daos_control.yml", transport(certs, "admin"))
	return server, []string{testbed.Dmg(t), "-o", control, "-l", "127.0.0.1"}
}
