package manual

import (
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestAcceptingNewHardware(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.follow(t, testbed.Page(t, "docs/accept-hardware.md"))
	s.hosts[admin].Sh(t, "grep -q node4 "+testbed.Home+"/fabric.html")
}

func TestFindingAFault(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.network.Switches().Must(t, "ip", "link", "set", s.network.SwitchPort(s.hosts["node3"], "ib1"), "mtu", "1500")
	s.hosts["node2"].Sh(t, "ip route del 10.0.0.0/24")
	s.follow(t, testbed.Page(t, "docs/find-a-fault.md"))
}

const liveConfig = `mgmt_svc_replicas: [node1]
provider: ucx+tcp
engines:
- {targets: 8, fabric_iface: ib0, fabric_iface_port: 31416, storage: [{class: ram, scm_mount: /mnt/daos0}]}
- {targets: 8, fabric_iface: ib1, fabric_iface_port: 31616, storage: [{class: ram, scm_mount: /mnt/daos1}]}
`

func TestCheckingALiveDAOS(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, node := range nodes {
		testbed.Put(t, s.hosts[node], "/etc/daos/daos_server.yml", "0644", liveConfig)
	}
	s.follow(t, testbed.Page(t, "docs/live-daos.md"))
}

// Each text starts from the system that the one before has left.
func TestRunningASystem(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.asRoot = true
	follow := func(name, text string) {
		if !t.Run(name, func(t *testing.T) { s.follow(t, text) }) {
			t.FailNow()
		}
	}
	for _, page := range systemPages {
		follow(page, testbed.Page(t, "docs/"+page))
		s.awaitJoined(t)
		s.hosts[admin].Sh(t, "cp /root/daos_server.yml /etc/daos") // for the commands that look at their own host
	}

	sections := strings.Split(testbed.Page(t, "docs/reference/system.md"), "\n### ")
	for _, section := range slices.DeleteFunc(sections, func(text string) bool { return stepsOf(text) == nil }) {
		title, _, _ := strings.Cut(section, "\n")
		if script, ok := preparations[title]; ok {
			if result := s.run(t, admin, script); result.Status != 0 {
				t.Fatal(title, result)
			}
		}
		follow(title, section)
	}
	testbed.WaitFor(t, "the survivor to lead", func() bool {
		return s.run(t, admin, "dmg -l node2 system query").Status == 0
	})
}

// systemPages are followed in this order. The first starts the system.
var systemPages = []string{
	"run-engines.md", "run-clients.md", "monitor.md",
	"reference/checks.md", "reference/config.md", "reference/providers.md",
	"reference/transport-settings.md", "reference/engines.md", "reference/ssh.md",
}

// preparations bring about what a section of system.md starts from.
var preparations = map[string]string{
	"Bring in a host that ran alone": `ssh node1 'daos_server ms reset
			RAILYARD_MGMT_SVC_REPLICAS=node1 daos_server start >/dev/null 2>log &
			until grep -q "engine ready" log; do sleep 0.1; done; kill $!; wait
			systemctl start railyard'
		until dmg -l node2 system query 2>&1 | grep -q node1; do sleep 0.1; done`,
	"Recover from a survivor": `clush -Sw 'node[3-4]' systemctl stop railyard`,
}
