package login

import (
	"regexp"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// The README's first example is this test's own output: four hosts on one switch, one of whose ports has a small MTU.
func TestTheREADMEShowsARealFinding(t *testing.T) {
	testbed.SystemLibraries(t)
	r := newRig(t, 4)
	switches := r.network.Switches()
	for _, node := range r.nodes {
		switches.Must(t, "ip", "link", "set", r.network.SwitchPort(node, "rail1"), "master", "switch0")
		node.Sh(t, `sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.accept_local=1
			ip link set rail0 mtu 9000; ip link set rail1 mtu 9000`)
	}
	switches.Must(t, "ip", "link", "set", r.network.SwitchPort(r.nodes[2], "rail1"), "mtu", "1500")

	readme := testbed.Page(t, "README.md")
	example := regexp.MustCompile("(?s)```\n\\$ dmg --ssh (.*?)\n(.*?)\n\\.\\.\\.\n").FindStringSubmatch(readme)
	if example == nil {
		t.Fatal("the README has no such example")
	}
	result := r.dmg(t, strings.ReplaceAll(example[1], "'", ""))
	for paragraph := range strings.SplitSeq(example[2], "\n\n") {
		expect(t, result, 1, strings.Join(strings.Fields(paragraph), " "))
	}
}
