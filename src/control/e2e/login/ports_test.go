package login

import (
	"fmt"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestNoPortIsPassedOverInSilence(t *testing.T) {
	testbed.SystemLibraries(t)
	r := newRig(t, 3)
	all := func(words string) testbed.Result { return r.dmg(t, "-l node[1-3] "+words) }
	const test = "network test --min-bandwidth 1MB/s --duration 20ms --isolated-rails"
	setCables := func(t *testing.T, plugged bool) {
		for _, node := range r.nodes {
			r.network.SetCarrier(t, node, "rail1", plugged)
		}
	}

	t.Run("a config for one of two ports", func(t *testing.T) {
		generated := all("config generate -r nod1")
		expect(t, generated, 0, "# Note: no engine uses rail1", "info: no engine uses rail1", "--interfaces rail0,rail1",
			"warning: the replica nod1 is not one of the hosts", "did you mean node1?")
		put(t, r.admin, home+"/one.yml", "644", generated.Stdout)
		const unjudged = "info: node[1-3]: not judged: rail1,"
		expect(t, all("network check --server-config one.yml"), 0, unjudged)
		expect(t, all(test+" --server-config one.yml"), 0, unjudged)
	})

	t.Run("a dead switch", func(t *testing.T) {
		setCables(t, false)
		defer setCables(t, true)
		expect(t, all("network check"), 1, "error: node[1-3]: rail1 has no carrier", "fix: ethtool rail1")
		expect(t, all(test), 1, "FAILED", "rail1 has no carrier")
	})

	t.Run("two ports in one subnet", func(t *testing.T) {
		for i, node := range r.nodes {
			node.Sh(t, fmt.Sprintf("ip -4 address flush dev rail1; ip address add 10.0.0.10%d/24 dev rail1", i+1))
		}
		expect(t, all("network plan"), 0, "rail0 and rail1 were judged, with ofi+tcp")
		expect(t, all("network plan -p ucx+tcp"), 0, "not judged: rail1; rail1 shares its subnet")
	})

	const lacks = "error: node3: it lacks a fabric port that other hosts have, such as rail1 on node1 (10.0.0.101/24)"
	t.Run("no address", func(t *testing.T) {
		r.nodes[2].Sh(t, "ip -4 address flush dev rail1")
		expect(t, all("network check"), 1, lacks+": rail1 has ", "IP address [port-missing]")
		expect(t, all("network snapshot --dir bare"), 0)
		offline := r.admin.Run(t, r.asUser(testbed.Server(t), "network", "check", "--snapshot", "bare")...)
		expect(t, offline, 1, lacks+": rail1 has ", "IP address [port-missing]")
	})

	t.Run("no card", func(t *testing.T) {
		r.nodes[2].Sh(t, "ip link del rail1")
		expect(t, all("network check"), 1, lacks+" [port-missing]")
		named := r.dmg(t, "-l node3 network check --interfaces rail0,rail1")
		expect(t, named, 1, `no interface "rail1"`)
		if strings.Contains(named.Stdout, "did you mean") {
			t.Errorf("a name of the list is suggested: %s", named)
		}
	})
}
