package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// rig is a system of built-in engines under TLS, with a control network apart from its fabric.
type rig struct {
	hosts   []*testbed.Host // the first is the replica, and runs dmg
	replica string
	engines [][]string // each host's fabric interfaces, one for each engine
	envVars []string   // each host's env_vars, if any

	servers []*testbed.Process
	control string
}

// newRig has node1 with two engines, and node2 and node3 with one. The format gives a host's fabric address.
func newRig(t *testing.T, addressFormat string) *rig {
	network := testbed.NewNetwork(t)
	r := &rig{replica: "10.9.0.1", engines: [][]string{{"eth0", "eth0"}, {"eth0"}, {"eth0"}}}
	for i := 1; i <= 3; i++ {
		h := network.Host(t, fmt.Sprint("node", i))
		network.Plug(t, h, "ctl0", "control", fmt.Sprintf("10.9.0.%d/24", i))
		network.Plug(t, h, "eth0", "fabric", fmt.Sprintf(addressFormat, i))
		r.hosts = append(r.hosts, h)
	}
	return r
}

// start runs a server on each host. Ranks follow the order of the hosts.
func (r *rig) start(t *testing.T, libs testbed.Libraries, provider, settings string) {
	t.Helper()
	_, transport := certificates(t)
	r.control = testbed.WriteFile(t, "daos_control.yml", transport("admin")+"hostlist: ["+r.replica+"]\n")
	r.servers = nil
	ranks := 0
	for i, h := range r.hosts {
		dir := strings.TrimSpace(h.Must(t, "mktemp", "-d", "/dev/shm/XXXXXX")) // the host's own, and gone with it
		var config strings.Builder
		fmt.Fprintf(&config, "%smgmt_svc_replicas: [%s]\nprovider: %q\n", transport("server"), r.replica, provider)
		fmt.Fprintf(&config, "socket_dir: %s\ncontrol_metadata: {path: %[1]s}\n%s\nengines:\n", dir, settings)
		for index, iface := range r.engines[i] {
			fmt.Fprintf(&config, "  - fabric_iface: %s\n    fabric_iface_port: %d\n", iface, 31416+1000*index)
			config.WriteString("    env_pass_through: [LD_LIBRARY_PATH]\n")
			if r.envVars != nil {
				fmt.Fprintf(&config, "    env_vars: [%s]\n", r.envVars[i])
			}
		}
		file := testbed.WriteFile(t, "daos_server.yml", config.String())
		r.servers = append(r.servers, h.With(libs.Env()...).Start(t, testbed.Server(t), "start", "-o", file))
		ranks += len(r.engines[i])
		r.awaitJoined(t, ranks)
	}
}

func (r *rig) awaitJoined(t *testing.T, ranks int) {
	t.Helper()
	testbed.WaitFor(t, fmt.Sprint(ranks, " joined ranks"), func() bool {
		if i := slices.IndexFunc(r.servers, (*testbed.Process).Exited); i >= 0 {
			t.Fatal(r.servers[i].Wait(t))
		}
		members := parseMembers(r.dmg(t, "-j", "system", "query"))
		return len(slices.DeleteFunc(members, func(m systemMember) bool { return m.State != "joined" })) == ranks
	})
}

func (r *rig) command(t *testing.T, args ...string) []string {
	return append([]string{testbed.Dmg(t), "-o", r.control}, args...)
}

func (r *rig) dmg(t *testing.T, args ...string) testbed.Result {
	t.Helper()
	return r.hosts[0].Run(t, r.command(t, args...)...)
}

// pass runs a short test that must succeed, however busy the machine is.
func (r *rig) pass(t *testing.T, args ...string) nettest.Result {
	t.Helper()
	test := []string{"-j", "network", "test", "--duration", "10ms", "--pair-timeout", "1m"}
	return parseTraffic(t, 0, r.dmg(t, append(test, args...)...))
}

func parseTraffic(t *testing.T, status int, result testbed.Result) nettest.Result {
	t.Helper()
	var document struct{ Response nettest.Result }
	err := json.Unmarshal([]byte(result.Stdout), &document)
	if err != nil || result.Status != status || len(document.Response.Pairs) == 0 {
		t.Fatalf("want status %d and pairs: %v", status, result)
	}
	return document.Response
}

// eachProvider runs test for every provider over tcp, with each library that has it.
func eachProvider(t *testing.T, test func(t *testing.T, libs testbed.Libraries, provider string), providers ...string) {
	t.Run("builtin+tcp", func(t *testing.T) { test(t, testbed.Libraries{}, "builtin+tcp") })
	for _, provider := range providers {
		name := strings.ReplaceAll(provider, ";", "_")
		if provider != "ofi+tcp" { // libfabric 1.17 lacks it
			t.Run(name+" system", func(t *testing.T) { test(t, testbed.SystemLibraries(t), provider) })
		}
		t.Run(name+" current", func(t *testing.T) { test(t, testbed.CurrentLibraries(t), provider) })
	}
}
