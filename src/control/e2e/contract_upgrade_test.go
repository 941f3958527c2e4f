package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// firstRelease returns one of the programs of release 0.1.0, or skips the test.
func firstRelease(t *testing.T, name string) string {
	t.Helper()
	testbed.Long(t)
	dir := os.Getenv("RAILYARD_TEST_RELEASED")
	if dir == "" {
		t.Skip("needs RAILYARD_TEST_RELEASED, the folder with the programs of release 0.1.0")
	}
	return filepath.Join(dir, name)
}

// Every config that the first release planned is still planned, and its contract is known but for a real change.
func TestReleasedContractsAreUpgraded(t *testing.T) {
	released := firstRelease(t, "daos_server")
	roce := func() *synthetic.Host { return synthetic.New().RoCE("mlx5_0", "net0", 0, "10.0.0.1/24") }
	for name, h := range map[string]*synthetic.Host{
		"tcp":            synthetic.New().NIC("net0", 0, "10.0.0.1/24"),
		"InfiniBand":     synthetic.New().IB("mlx5_0", "net0", 0, "10.0.0.1/24"),
		"RoCE":           roce(),
		"a global class": roce().Set("mlx5_0", "tc/1/traffic_class=Global tclass=160"),
		"rdma_cm":        roce().Write("sys/kernel/config/rdma_cm/mlx5_0/ports/1", "default_roce_tos=160"),
	} {
		sysroot := t.TempDir()
		if err := os.CopyFS(sysroot, h.Tree()); err != nil {
			t.Fatal(err)
		}
		for _, provider := range []string{"ucx+all", "ucx+rc,ud", "ucx+tcp", "ofi+verbs", "ofi+tcp", "builtin+tcp"} {
			for _, class := range []string{"system", "none", "0", "160"} {
				config := engineConfig{Provider: provider, Iface: "net0", Fabric: "traffic_class: " + class}.write(t)
				before := plannedContract(t, released, sysroot, config)
				if before == nil {
					continue
				}
				diffs := contract.Upgrade(before).Diff(plannedContract(t, testbed.Server(t), sysroot, config))
				changes := slices.DeleteFunc(diffs, func(d contract.Difference) bool {
					noneIsNowZero := class == "none" && d.Field == contract.UCXClass && d.Theirs == "0"
					globalClassWins := name == "a global class" && class == "0" && d.Field == contract.HostClass
					fromRDMACM := name != "a global class" && provider == "ofi+verbs" && d.Field == contract.HostClass
					return noneIsNowZero || globalClassWins || fromRDMACM
				})
				if len(changes) > 0 {
					t.Errorf("%s with %s and class %s: %v", name, provider, class, changes)
				}
			}
		}
	}
}

// plannedContract is nil if the plan has an error.
func plannedContract(t *testing.T, server, sysroot, config string) contract.Contract {
	t.Helper()
	var document struct {
		Response struct {
			Plans []struct{ Contract contract.Contract }
		}
	}
	result := testbed.Local(t).Run(t, server, "-j", "network", "plan", "--sysroot", sysroot, "-o", config)
	if err := json.Unmarshal([]byte(result.Stdout), &document); err != nil {
		t.Fatal(err, result)
	}
	if result.Status != 0 {
		return nil
	}
	return document.Response.Plans[0].Contract
}

func ranksOf(members []systemMember) (ranks []string) {
	for _, m := range members {
		ranks = append(ranks, fmt.Sprint(m.Rank, " ", m.Addr, " ", m.UUID))
	}
	return ranks
}

func TestASystemTakesTheNewContractByItself(t *testing.T) {
	released := firstRelease(t, "daos_server")
	testbed.SystemLibraries(t)
	for name, settings := range map[string]string{
		"the same contract":   "provider: builtin+tcp\nfabric: {traffic_class: none}",
		"a field that goes":   "provider: ofi+tcp;ofi_rxm\nfabric_auth_key: k\nengine: env_vars: [UCX_TLS=tcp]",
		"a field that is new": "provider: ucx+tcp\nengine: env_vars: [UCX_TCP_RX_SEG_SIZE=256k]",
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, settings)
			oldDmg := func(args ...string) testbed.Result {
				return c.admin.Run(t, append([]string{firstRelease(t, "dmg"), "-o", c.control}, args...)...)
			}
			for _, n := range c.nodes {
				n.Process = n.Start(t, released, "start", "-o", n.config(t))
			}
			testbed.WaitFor(t, "the released engines", func() bool {
				return !slices.ContainsFunc(c.nodes, func(n *node) bool { return len(n.running()) != 2 })
			})
			// A replica is switched off and stays so, and another host is excluded.
			stopped, excluded, others := c.nodes[2], c.nodes[4], []*node{c.nodes[0], c.nodes[1], c.nodes[3]}
			expectOutput(t, oldDmg("system", "exclude", "--rank-hosts", "node5"), 0)
			before := ranksOf(parseMembers(oldDmg("-j", "system", "query")))
			for _, n := range slices.Concat([]*node{stopped, excluded, others[2]}, others[:2]) {
				n.stop(t, syscall.SIGTERM)
			}

			for _, n := range append(others, excluded) {
				n.start(t)
			}
			c.await(t, "joined", others...)
			c.await(t, "adminexcluded", excluded)
			stopped.start(t)
			if diff := cmp.Diff(before, ranksOf(c.await(t, "joined", stopped))); diff != "" || len(before) != 10 {
				t.Error(before, diff)
			}
		})
	}
}

// The contract changes on RoCE for every UCX provider, and none changes what is sent.
func TestASystemOnRoCETakesTheNewContractByItself(t *testing.T) {
	released := firstRelease(t, "daos_server")
	current := testbed.Server(t)
	guests := testbed.Guests(t, 2)
	for name, settings := range map[string]string{
		"the system's class": "provider: ucx+rc,ud",
		"no class":           "provider: ucx+all\nfabric: {traffic_class: none}",
	} {
		t.Run(name, func(t *testing.T) {
			config := testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf(`%s
transport_config: {allow_insecure: true}
mgmt_svc_replicas: [10.0.2.1]
socket_dir: /run/%[2]s
control_metadata: {path: /run/%[2]s}
engines: [{fabric_iface: eth0, command: [/bin/sleep, infinity]}]
`, settings, rand.Text()[:8]))
			run := func(server, dmg string) []string {
				servers := []*testbed.Process{
					guests[0].Start(t, server, "start", "-o", config), guests[1].Start(t, server, "start", "-o", config),
				}
				var members []systemMember
				testbed.WaitFor(t, "both ranks to join", func() bool {
					members = parseMembers(guests[0].Run(t, dmg, "-i", "-j", "system", "query"))
					return len(members) == 2 && members[0].State == "joined" && members[1].State == "joined"
				})
				for _, p := range slices.Backward(servers) {
					p.Signal(t, syscall.SIGTERM)
					p.Wait(t)
				}
				return ranksOf(members)
			}
			if diff := cmp.Diff(run(released, firstRelease(t, "dmg")), run(current, testbed.Dmg(t))); diff != "" {
				t.Error(diff)
			}
		})
	}
}
