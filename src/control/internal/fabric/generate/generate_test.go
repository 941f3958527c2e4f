package generate

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func parse(text string) (*config.Server, error) {
	cfg, findings := config.ParseServer(config.Source{Path: "generated", Data: []byte(text)})
	return cfg, append(findings, plan.Lint(cfg)...).Err()
}

func TestWhatIsChosen(t *testing.T) {
	ib := synthetic.TwoRails
	facts := func(hosts ...*synthetic.Host) (all []*host.Facts) {
		for _, h := range hosts {
			all = append(all, h.WithLibraries("1.22.0", "2.6"))
		}
		return all
	}
	stacked := synthetic.TwoRoCERails().Virtual("a.7", "vlan", "10.7.0.1/24", "eth0").GIDs("mlx5_0:1", "a.7").
		Virtual("bond0", "bond", "10.8.0.1/24", "eth0", "eth1").GIDs("mlx5_0:1", "bond0")
	containers := synthetic.New().NIC("eth0", 0, "10.0.0.1/24").Virtual("docker0", "bridge", "172.17.0.1/16").
		Set("docker0", "speed=400000").Virtual("cilium", "vxlan", "10.9.0.1/24", "eth0")
	noUCX := facts(ib(), ib())
	noUCX[1].Answers[0].UCX = &host.Library{Absent: true}
	for name, test := range map[string]struct {
		hosts   []*host.Facts
		options Options
		want    string
	}{
		"two rails":          {hosts: facts(ib()), want: "ucx+all ib0 ib1"},
		"stock":              {facts(ib()), Options{Stock: true}, "ucx+dc_x ib0 ib1"},
		"as asked":           {facts(ib()), Options{Provider: "OFI+TCP"}, "ofi+tcp ib0 ib1"},
		"one host lacks UCX": {hosts: noUCX, want: "ofi+verbs;ofi_rxm ib0 ib1"},
		"one host lacks RDMA": {
			hosts: facts(ib(), synthetic.New().NIC("eth0", 0, "192.0.2.11/24")), want: "ucx+tcp eth0",
		},
		"a slower card":    {hosts: facts(ib(), ib().Set("mlx5_1:1", "rate=100 Gb/sec")), want: "ucx+all ib0"},
		"a compute fabric": {hosts: facts(ib().Set("mlx5_1:1", "sm_lid=0x9")), want: "ucx+all ib0"},
		"no DHCP answer": {
			hosts: facts(ib().IB("mlx5_2", "a", 0, "169.254.7.7/16")), want: "ucx+all ib0 ib1",
		},
		"stock without it": {
			facts(ib()), Options{Stock: true, Provider: "builtin+tcp"}, "stock DAOS has no provider",
		},
		"two on one node": {hosts: facts(ib().IB("mlx5_2", "ib2", 1, "10.0.2.1/24")), want: "ucx+all ib0 ib1"},
		"two kinds of fabric": {
			hosts: facts(synthetic.New().IB("mlx5_0", "ib0", 0, "10.0.0.1/24").RoCE("mlx5_1", "roce", 1, "10.0.1.1/24")),
			want:  "ucx+all ib0",
		},
		"EFA": {
			hosts: facts(synthetic.New().NIC("eth0", 0, "10.0.0.1/24").EFA("efa_0", 0).EFA("efa_1", 1)),
			want:  "ofi+efa efa_0 efa_1",
		},
		"a VLAN and a bond": {hosts: facts(stacked), want: "ucx+all eth0 eth1"},
		"containers":        {hosts: facts(containers), want: "ucx+tcp eth0"},
		"a name that YAML would misread": {
			hosts: facts(synthetic.New().NIC(`#"0x1`, 0, "10.0.0.1/24")), want: `ucx+tcp #"0x1`,
		},
		"only a bridge": {
			hosts: facts(synthetic.New().Virtual("docker0", "bridge", "172.17.0.1/16")), want: "only bridges",
		},
		"no name in common": {
			hosts: facts(synthetic.New().NIC("a", 0, "10.0.0.1/24"), synthetic.New().NIC("b", 0, "10.0.0.2/24")),
			want:  "on all 2 hosts",
		},
	} {
		file, err := Config(test.hosts, test.options)
		text := file.Text
		if err != nil {
			if !strings.Contains(err.Error(), test.want) {
				t.Errorf("%s: %v", name, err)
			}
			continue
		}
		cfg, err := parse(text)
		chosen := []string{cfg.Provider.V.Name}
		for _, e := range cfg.Engines {
			chosen = append(chosen, e.Iface.V)
		}
		if got := strings.Join(chosen, " "); got != test.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s\n%s", name, got, err, test.want, text)
		}
	}
}

func TestTheLibraryThatWasScannedIsTheOneThatRuns(t *testing.T) {
	facts := synthetic.TwoRails().WithLibraries("1.22.0", "2.6")
	facts.Answers[0].Env = []string{"HOME=/root", "LD_LIBRARY_PATH=/opt/ucx/lib", "UCX_TLS=self"}
	file, _ := Config([]*host.Facts{facts}, Options{})
	text := file.Text
	cfg, err := parse(text)
	if err != nil || len(cfg.Engines[1].Env) != 1 || cfg.Engines[1].Env[0].Value != "/opt/ucx/lib" {
		t.Errorf("%v\n%s", err, text)
	}
}

func TestAGeneratedConfigPlansOnItsHosts(t *testing.T) {
	written := 0
	rapid.Check(t, func(t *rapid.T) {
		var hosts []*host.Facts
		for range rapid.IntRange(1, 3).Draw(t, "hosts") {
			ucx := rapid.SampledFrom([]string{"1.13.1", "1.22.0"}).Draw(t, "UCX")
			hosts = append(hosts, synthetic.Any(t).WithLibraries(ucx, "2.6"))
		}
		stock := rapid.Bool().Draw(t, "stock")
		file, err := Config(hosts, Options{Stock: stock, Replicas: []string{"127.0.0.1:7"}})
		text := file.Text
		if err != nil {
			return
		}
		written++
		cfg, err := parse(text)
		if err != nil || stock && strings.Contains(text, "D_DOMAIN") {
			t.Fatalf("%v\n%s", err, text)
		}
		for _, facts := range hosts {
			p := plan.Build(cfg, facts, nil)
			if p.Findings.Err() != nil || !maps.Equal(p.Contract, plan.Build(cfg, hosts[0], nil).Contract) {
				t.Fatalf("%v, %v\n%s", p.Findings, p.Contract, text)
			}
		}
	})
	if written == 0 {
		t.Error("no config was written")
	}
}

func TestADeadFabricIsNotPassedOverInSilence(t *testing.T) {
	dead := synthetic.TwoRails().Set("mlx5_0:1", "state=2: INIT").Set("mlx5_1:1", "state=2: INIT").
		Set("ib0", "operstate=down").Set("ib1", "operstate=down")
	spare := synthetic.New().NIC("eth0", 0, "192.0.2.12/24").IB("mlx5_0", "ib0", 0, "").
		Set("mlx5_0:1", "state=1: DOWN", "phys_state=2: Polling")
	file, err := Config([]*host.Facts{synthetic.TwoRails().Facts(), dead.Facts(), spare.Facts()}, Options{})
	if err != nil || !strings.Contains(file.Text, "only because RDMA does not work") {
		t.Fatal(err, file.Text)
	}
	causes := file.PassedOver
	if causes[0] != nil || len(causes[1]) != 2 || causes[1][0].Code != "no-subnet-manager" || causes[2] != nil {
		t.Error(causes)
	}
}

func TestABadReplicaIsNotBlamedOnTheFabric(t *testing.T) {
	_, err := Config([]*host.Facts{synthetic.TwoRails().Facts()}, Options{Replicas: []string{"0.0.0.0:10001"}})
	if err == nil || !strings.Contains(err.Error(), "the replica 0.0.0.0:10001") {
		t.Error(err)
	}
}
