package manual

import (
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestAcceptingNewHardware(t *testing.T) {
	s := newSite(t)
	s.follow(t, readPage(t, "docs/accept-hardware.md"))
	s.hosts[admin].Sh(t, "grep -q node4 "+testbed.Home+"/fabric.html")
}

func TestFindingAFault(t *testing.T) {
	s := newSite(t)
	s.network.Switches().Must(t, "ip", "link", "set", s.network.SwitchPort(s.hosts["node3"], "ib1"), "mtu", "1500")
	s.hosts["node2"].Sh(t, "ip route del 10.0.0.0/24")
	s.follow(t, readPage(t, "docs/find-a-fault.md"))
}

const liveConfig = `mgmt_svc_replicas: [node1]
provider: ucx+tcp
engines:
- {targets: 8, fabric_iface: ib0, fabric_iface_port: 31416, storage: [{class: ram, scm_mount: /mnt/daos0}]}
- {targets: 8, fabric_iface: ib1, fabric_iface_port: 31616, storage: [{class: ram, scm_mount: /mnt/daos1}]}
`

func TestCheckingALiveDAOS(t *testing.T) {
	s := newSite(t)
	for _, node := range nodes {
		testbed.Put(t, s.hosts[node], "/etc/daos/daos_server.yml", "0644", liveConfig)
	}
	s.follow(t, readPage(t, "docs/live-daos.md"))
}

// Each page starts from the system that the one before has left.
func TestRunningASystem(t *testing.T) {
	s := newSite(t)
	s.asRoot = true
	for _, page := range []string{"cluster", "run-clients", "monitor"} {
		if !t.Run(page, func(t *testing.T) { s.follow(t, readPage(t, "docs/"+page+".md")) }) {
			return
		}
		s.awaitJoined(t)
	}
}
