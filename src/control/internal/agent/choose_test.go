package agent

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/agent/attach"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func current(h *synthetic.Host) *host.Facts { return h.WithLibraries("1.22.0", "2.6") }

// systemOf is the answer of a system of one server, which was planned and sent by the product's own code.
func systemOf(t testing.TB, server *synthetic.Host, file string) attach.Info {
	t.Helper()
	cfg, findings := config.ParseServer(config.Source{Path: "f", Data: []byte(file)})
	p := plan.Build(cfg, current(server), nil)
	if err := cmp.Or(findings.Err(), p.Findings.Err()); err != nil {
		t.Fatal(err)
	}
	sent := state.AttachInfo{System: cfg.Name, Contract: p.Contract, ClientEnv: plan.ClientEnv(cfg)}
	for _, e := range p.Engines {
		if e.Fabric.Address.IsValid() {
			sent.FabricIPs = append(sent.FabricIPs, e.Fabric.Address.String())
		}
	}
	return rpc.AttachInfoFromProto(rpc.AttachInfoToProto(sent))
}

// onNode is a caller that is bound to one of two NUMA nodes.
func onNode(node int) caller { return caller{distances: map[int]int{node: 0, 1 - node: 21}} }

// withRoutes gives a host the routes of its subnets, and more, each as "PREFIX INTERFACE".
func withRoutes(h *synthetic.Host, more ...string) *host.Facts {
	facts := current(h)
	facts.Routing = &host.Routing{Rules: []host.Rule{{Action: host.RuleLookup, Table: host.MainTable}}}
	add := func(to netip.Prefix, iface string, connected bool) {
		facts.Routing.Routes = append(facts.Routing.Routes,
			host.Route{Table: host.MainTable, To: to.Masked(), Connected: connected, Hops: []host.Hop{{Interface: iface}}})
	}
	for _, link := range facts.Interfaces {
		for _, a := range link.Addresses {
			add(a.Prefix, link.Name, true)
		}
	}
	for _, route := range more {
		to, iface, _ := strings.Cut(route, " ")
		add(netip.MustParsePrefix(to), iface, false)
	}
	return facts
}

type clientCase struct {
	name   string
	system attach.Info
	facts  *host.Facts
	file   string // daos_agent.yml
	env    string // the caller's, separated by spaces
	caller caller

	want  string // NAME=value, or NAME= for one that must be unset
	fails string // a part of the error
}

func (c clientCase) choose() (Choice, error) {
	cfg, _ := config.ParseAgent(config.Source{Data: []byte(c.file)})
	planner, err := newPlanner(c.system, strings.Fields(c.env))
	if err != nil {
		return Choice{}, err
	}
	choice := newChooser(cfg, c.system, planner, c.facts).choose(c.caller)
	return choice, choice.Findings.Err()
}

func run(t *testing.T, cases []clientCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			choice, err := c.choose()
			if (err != nil) != (c.fails != "") || !strings.Contains(fmt.Sprint(err), c.fails) {
				t.Fatalf("got %v, want %q", err, c.fails)
			}
			for entry := range strings.FieldsSeq(c.want) {
				if name, value, _ := strings.Cut(entry, "="); choice.Engines[0].Lookup(name) != value {
					t.Errorf("want %s in %v", entry, choice.Engines[0].Environ())
				}
			}
		})
	}
}

const twoEngines = "provider: ucx+all\nengines: [{fabric_iface: ib0}, {fabric_iface: ib1}]\n"

// computeNode has the rails of synthetic.TwoRails under other names, and the other way round.
func computeNode() *synthetic.Host {
	return synthetic.New().NIC("eno1", 0, "192.0.2.20/24").
		IB("mlx5_4", "ibp1", 1, "10.0.0.2/24").IB("mlx5_5", "ibp2", 0, "10.0.1.2/24")
}

func TestTheChoiceOfInterface(t *testing.T) {
	both := systemOf(t, synthetic.TwoRails(), twoEngines)
	first := systemOf(t, synthetic.TwoRails(), "provider: ucx+all\nengines: [{fabric_iface: ib0}]")
	node := current(computeNode())
	efa := func() *synthetic.Host { return synthetic.New().EFA("rdmap0", 0).EFA("rdmap1", 1) }
	run(t, []clientCase{
		{
			name: "the caller's node, with both rails", system: both, facts: node, caller: onNode(0),
			want: "D_INTERFACE=ibp2 UCX_NET_DEVICES=mlx5_5:1,mlx5_4:1 UCX_MAX_RMA_RAILS=2 D_DOMAIN= D_PORT=",
		},
		{name: "the other node", system: both, facts: node, caller: onNode(1), want: "D_INTERFACE=ibp1"},
		{name: "the network before the node", system: first, facts: node, caller: onNode(0), want: "D_INTERFACE=ibp1"},
		{name: "unbound, in a job", system: both, facts: node, caller: caller{localRank: 3}, want: "D_INTERFACE=ibp2"},
		{
			name: "an excluded interface is no rail", system: both, facts: node, file: "exclude_fabric_ifaces: [ibp2]",
			caller: onNode(0), want: "D_INTERFACE=ibp1 UCX_NET_DEVICES=mlx5_4:1 D_DOMAIN=mlx5_4:1",
		},
		{
			name: "two of three rails", system: both, facts: current(computeNode().IB("mlx5_6", "gpu0", 0, "10.7.0.2/24")),
			file: "include_fabric_ifaces: [ibp1, ibp2]", caller: onNode(0), want: "UCX_NET_DEVICES=mlx5_5:1,mlx5_4:1",
		},
		{
			name: "fabric_ifaces beats the hardware", system: both, facts: node, caller: onNode(0), want: "D_INTERFACE=ibp1",
			file: "fabric_ifaces: [{numa_node: 0, devices: [{iface: ibp1}]}, {numa_node: 1, devices: [{iface: ibp2}]}]",
		},
		{name: "the caller's own", system: both, facts: node, caller: onNode(0), env: "D_INTERFACE=ibp1",
			want: "UCX_NET_DEVICES=mlx5_4:1,mlx5_5:1"},
		{name: "the caller's device", system: both, facts: node, caller: onNode(0), env: "UCX_NET_DEVICES=mlx5_4:1",
			want: "D_INTERFACE=ibp1 UCX_NET_DEVICES=mlx5_4:1"},
		{name: "one of another host", system: both, facts: node, env: "D_INTERFACE=ib0", fails: "unset D_INTERFACE"},
		{name: "nothing allowed", system: both, facts: node, file: "include_fabric_ifaces: [ib0]", fails: "allows none"},
		{
			name: "the near port is down", system: both, facts: current(computeNode().Set("mlx5_5:1", "state=1: DOWN")),
			caller: onNode(0), want: "D_INTERFACE=ibp1 UCX_NET_DEVICES=mlx5_4:1",
		},
		{
			name: "EFA has no addresses", facts: current(efa()), caller: onNode(1), want: "D_INTERFACE=rdmap1",
			system: systemOf(t, efa(), "provider: ofi+efa\nengines: [{fabric_iface: rdmap0}]"),
		},
	})
}

func TestTheWayToTheEngines(t *testing.T) {
	server := func() *synthetic.Host { return synthetic.New().NIC("eth0", 0, "10.1.0.1/24") }
	tcp := systemOf(t, server(), "provider: ucx+all\nengines: [{fabric_iface: eth0}]")
	answeredByEngine, noAddresses := tcp, tcp
	answeredByEngine.From, noAddresses.FabricIPs = netip.MustParseAddr("10.1.0.1"), nil
	loopback := systemOf(t, server(), "provider: builtin+tcp\nengines: [{fabric_iface: lo}]")
	remoteLoopback := loopback
	remoteLoopback.From = answeredByEngine.From
	nics := func(admin, data string) *synthetic.Host {
		return synthetic.New().NIC("admin", 0, admin).NIC("data", 1, data)
	}
	apart := func() *synthetic.Host { return nics("192.0.2.2/24", "10.2.0.2/24") }
	const byAdmin = "0.0.0.0/0 admin"
	run(t, []clientCase{
		{name: "routed", system: tcp, facts: withRoutes(apart(), byAdmin, "10.1.0.0/16 data"), want: "D_INTERFACE=data"},
		{name: "nested subnets", system: tcp, facts: withRoutes(nics("10.0.0.2/8", "10.1.0.2/24")), want: "D_INTERFACE=data"},
		{name: "no route", system: tcp, facts: withRoutes(apart()), fails: "no interface leads to the engines at 10.1.0.1"},
		{name: "only the default route", system: tcp, facts: withRoutes(apart(), byAdmin), fails: "only the default route"},
		{name: "which is named", system: tcp, facts: withRoutes(apart(), byAdmin), file: "include_fabric_ifaces: [admin]",
			want: "D_INTERFACE=admin"},
		{name: "which brought the answer", system: answeredByEngine, facts: withRoutes(apart(), byAdmin),
			want: "D_INTERFACE=admin"},
		{
			name: "a pulled cable is not bypassed", system: answeredByEngine, fails: "data",
			facts: withRoutes(nics("192.0.2.2/24", "10.1.0.2/24").Set("data", "operstate=down"), byAdmin),
		},
		{name: "no address to go by", system: noAddresses, facts: withRoutes(apart()), fails: "both admin and data"},
		{name: "loopback", system: loopback, facts: withRoutes(apart()), want: "D_INTERFACE=lo"},
		{name: "another host's loopback", system: remoteLoopback, facts: withRoutes(apart()), fails: "loopback of 10.1.0.1"},
		{
			name: "tcp on a card with RoCE", system: tcp, want: "UCX_NET_DEVICES=data",
			facts: current(synthetic.New().RoCE("mlx5_0", "data", 0, "10.1.0.2/24")),
		},
	})
}

func TestTheContract(t *testing.T) {
	node := current(computeNode())
	ib := systemOf(t, synthetic.TwoRails(), `
provider: ucx+all
crt_timeout: 30
fabric_auth_key: secret
client_env_vars: [D_LOG_MASK=WARN, MINE=1]
engines: [{fabric_iface: ib0, env_vars: [UCX_UNIFIED_MODE=y, UCX_LOG_LEVEL=debug]}]`)
	roce := systemOf(t, synthetic.TwoRoCERails(),
		"provider: ucx+all\nfabric: {traffic_class: 160}\nengines: [{fabric_iface: eth0}]")
	roceNode := current(synthetic.New().RoCE("mlx5_3", "ens1", 0, "10.0.0.2/24"))
	partitioned := systemOf(t, synthetic.TwoRails().Set("mlx5_0:1", "pkeys/1=0x8001").Set("ib0", "pkey=0x8001"),
		"provider: ucx+all\nengines: [{fabric_iface: ib0}]")
	stock := attach.Info{
		Ranks: []attach.Rank{{URI: "ucx+dc_x://10.0.0.1:31416"}},
		Hint: attach.Hint{
			Provider: "ucx+dc_x", Class: host.ClassInfiniBand, SRX: 1, Env: []string{"UCX_UNIFIED_MODE=n", "$(x)=1", "B"},
		},
	}
	stockOnEthernet, slingshot := stock, stock
	stockOnEthernet.Hint.Class, slingshot.Hint.Provider = host.ClassEthernet, "ofi+cxi"
	run(t, []clientCase{
		{
			name: "shared and client variables, and no other", system: ib, facts: node, env: "HOME=/home FI_PROVIDER=psm3",
			want: "UCX_UNIFIED_MODE=y CRT_TIMEOUT=30 D_LOG_MASK=WARN MINE=1 UCX_LOG_LEVEL= D_PROVIDER_AUTH_KEY= HOME=",
		},
		{name: "the caller's own", system: ib, facts: node, env: "CRT_TIMEOUT=300 MINE=2", want: "CRT_TIMEOUT=300 MINE=2"},
		{name: "equal in other words", system: ib, facts: node, env: "UCX_UNIFIED_MODE=yes", want: "UCX_UNIFIED_MODE=y"},
		{name: "another value", system: ib, facts: node, env: "UCX_UNIFIED_MODE=n", fails: "unset UCX_UNIFIED_MODE"},
		{
			name: "a filter for another interface", facts: node, env: "FI_TCP_IFACE=eno1", fails: "fix: unset FI_TCP_IFACE",
			system: systemOf(t, synthetic.TwoRails(), "provider: ofi+tcp\nengines: [{fabric_iface: ib0}]"),
		},
		{name: "not the default", system: ib, facts: node, env: "UCX_TCP_TX_SEG_SIZE=1m", fails: "the system's is unset"},
		{name: "other transports", system: ib, facts: node, env: "UCX_TLS=tcp", fails: "UCX_TLS=tcp breaks the contract"},
		{name: "another provider", system: ib, facts: node, env: "D_PROVIDER=ofi+tcp", fails: "unset D_PROVIDER"},
		{name: "a bad value", system: ib, facts: node, env: "CRT_TIMEOUT=soon", fails: "the environment: CRT_TIMEOUT"},
		{name: "the class", system: roce, facts: roceNode, env: "UCX_IB_TRAFFIC_CLASS=auto",
			want: "UCX_IB_TRAFFIC_CLASS=160"},
		{name: "another class", system: roce, facts: roceNode, env: "UCX_IB_TRAFFIC_CLASS=0", fails: "system's is 160"},
		{name: "another link layer", system: roce, facts: node, fails: "link_layer is InfiniBand"},
		{name: "no RDMA", system: roce, facts: current(synthetic.New().NIC("ens1", 0, "10.0.0.2/24")), fails: "RDMA"},
		{name: "outside the partition", system: partitioned, facts: node, fails: "partition"},
		{name: "no engines", facts: node, fails: "has no engines"},
		{name: "stock", system: stock, facts: node, env: "UCX_IB_SL=1",
			want: "D_PROVIDER=ucx+dc_x D_DOMAIN=mlx5_4:1 UCX_NET_DEVICES=mlx5_4:1 FI_OFI_RXM_USE_SRX= $(x)="},
		{name: "stock's client_env_vars", system: stock, facts: node, env: "UCX_UNIFIED_MODE=y", fails: "breaks"},
		{name: "stock's link layer", system: stockOnEthernet, facts: node, fails: "link_layer"},
		{name: "a provider of stock's alone", system: slingshot, facts: node, fails: "ofi+cxi"},
	})
}

// A host like the server meets the contract, and its planned environment is again a fit one to call with.
func TestATwinOfTheServerGetsItsEnginesSettings(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		wire := rapid.SampledFrom([]string{"ib", "eth"}).Draw(r, "wire")
		twin := map[string]func() *synthetic.Host{"ib": synthetic.TwoRails, "eth": synthetic.TwoRoCERails}[wire]
		providers := []string{"ucx+all", "ucx+rc,ud", "ucx+dc_x", "ucx+tcp", "ofi+verbs", "ofi+tcp", "builtin+tcp"}
		shared := []string{"UCX_IB_SL=3", "UCX_TCP_RX_SEG_SIZE=128k", "UCX_UNIFIED_MODE=yes", "FI_OFI_RXM_BUFFER_SIZE=4096"}
		file := fmt.Sprintf("provider: %s\ncrt_timeout: 45\nengines: [{fabric_iface: %s%d, env_vars: [%s]}]",
			rapid.SampledFrom(providers).Draw(r, "provider"), wire, rapid.IntRange(0, 1).Draw(r, "rail"),
			strings.Join(rapid.SliceOfDistinct(rapid.SampledFrom(shared), rapid.ID).Draw(r, "env"), ", "))
		c := clientCase{system: systemOf(t, twin(), file), facts: current(twin())}
		choice, err := c.choose()
		if err != nil {
			r.Fatal(err)
		}
		if diffs := choice.Contract.Diff(c.system.Contract); diffs != nil {
			r.Fatal(diffs)
		}
		c.env = strings.Join(choice.Engines[0].Environ(), " ")
		again, err := c.choose()
		if err != nil || !slices.Equal(again.Engines[0].Environ(), choice.Engines[0].Environ()) {
			r.Fatalf("under %s: %v", c.env, err)
		}
	})
}

func TestRoutesOfAClient(t *testing.T) {
	server := synthetic.New().NIC("a", 0, "10.1.0.1/24").NIC("b", 1, "10.2.0.1/24")
	system := systemOf(t, server, "provider: ofi+tcp\nengines: [{fabric_iface: a}, {fabric_iface: b}]")
	node := func(second string) *synthetic.Host {
		return synthetic.New().NIC("admin", 0, "192.0.2.2/24").NIC("x", 0, "10.1.0.2/24").NIC("y", 1, second)
	}
	for name, c := range map[string]struct {
		facts *host.Facts
		want  []finding.Code
	}{
		"both networks":      {withRoutes(node("10.2.0.2/24")), nil},
		"one, and a router":  {withRoutes(node(""), "10.2.0.0/24 x"), nil},
		"only one":           {withRoutes(node("")), []finding.Code{check.CodeRouteMissing}},
		"one, and a default": {withRoutes(node(""), "0.0.0.0/0 admin"), []finding.Code{check.CodeRouteOutside}},
		"a stray route":      {withRoutes(node("10.2.0.2/24"), "10.2.0.1/32 admin"), []finding.Code{check.CodeRouteOutside}},
	} {
		choice, err := clientCase{system: system, facts: c.facts}.choose()
		var got []finding.Code
		for _, f := range check.Client(choice.usable, system.Engines()).Errors() {
			got = append(got, f.Code)
		}
		if refused := err != nil; refused != (c.want != nil) || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

// Each socket is two NUMA nodes, and only one of them has a card.
func TestTheNearestNodeNeedNotBeTheCallersOwn(t *testing.T) {
	nodes := []host.Node{{ID: 0, CPUs: []int{0}}, {ID: 1}, {ID: 2, CPUs: []int{2}}, {ID: 3, CPUs: []int{3}}}
	rows := []string{"10 12 32 32", "12 10 32 32", "32 32 10 12", "32 32 12 10\n"}
	c := caller{distances: distances(nodes, func(cpu int) bool { return cpu == 3 }, func(n int) string { return rows[n] })}
	if near, far := c.distanceTo(new(2)), c.distanceTo(new(0)); near != 12 || far != 32 || c.distanceTo(nil) <= far {
		t.Error(c.distances)
	}
}

// Whatever a server sends, each planned name is one that a shell can only take for a name.
func FuzzSystemEnv(f *testing.F) {
	f.Add("ucx+all", "UCX_TLS=rc", "UCX_TLS=rc")
	f.Add("ofi+verbs;ofi_rxm", "A;b=\n", "FI_OFI_RXM_USE_SRX=no")
	facts := current(computeNode())
	f.Fuzz(func(t *testing.T, provider, entry, env string) {
		system := attach.Info{Hint: attach.Hint{Provider: provider, Env: []string{entry}}, FabricIPs: []string{"10.0.0.1/24"}}
		choice, err := clientCase{system: system, facts: facts, env: env}.choose()
		if err != nil {
			return
		}
		for _, v := range choice.Engines[0].Env {
			if strings.ContainsAny(v.Name, " ;$`\n") || v.Name == "" {
				t.Errorf("planned %q", v.Name)
			}
		}
	})
}

func FuzzDistances(f *testing.F) {
	f.Add("10 21\n")
	f.Fuzz(func(t *testing.T, row string) {
		nodes := []host.Node{{ID: 0, CPUs: []int{0}}, {ID: 1, CPUs: []int{1}}}
		c := caller{distances: distances(nodes, func(cpu int) bool { return cpu == 0 }, func(int) string { return row })}
		if own := c.distanceTo(new(0)); own > 0 || len(c.distances) > len(nodes) {
			t.Errorf("%q gives %v", row, c.distances)
		}
	})
}
