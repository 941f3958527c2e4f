package probe

import (
	"reflect"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestAKeptListingFollowsEveryKindOfChange(t *testing.T) {
	testbed.Long(t)
	network := testbed.NewNetwork(t)
	h := network.Host(t, "node")
	h.Sh(t, "echo 1 >/proc/sys/net/ipv6/conf/default/addr_gen_mode") // so that no address appears by itself
	h.Sh(t, "ip link add br0 type bridge; ip link add e0 type veth peer name e1")
	var kept keptListing
	t.Cleanup(func() { kept.changes.close() })
	list := func(get func() (*listing, error)) (listed *listing) {
		must(t, network.Inside(h, func() (err error) {
			if listed, err = get(); err == nil {
				_, err = listed.routes()
			}
			return err
		}))
		return listed
	}
	recall := func() (*listing, error) { return kept.get(false) }
	same := func(a, b *listing) bool {
		return reflect.DeepEqual(a.interfaces, b.interfaces) && reflect.DeepEqual(a.routing, b.routing)
	}
	// Each command builds on those before it. Several make the kernel drop a route without announcing that.
	for _, command := range []string{
		"ip link set e0 mtu 9000",
		"ip link set e0 name e2",
		"ip link set e2 master br0",
		"ip link set e2 nomaster",
		"ip address add 10.0.0.1/24 dev e2",
		"ip link set e2 up; ip link set e1 up",
		"ip address add fd00::1/64 dev e2 nodad",
		"ip route add 10.1.0.0/24 via 10.0.0.2 table 7",
		"ip route replace 10.1.0.0/24 via 10.0.0.3 table 7",
		"ip route add fd01::/64 via fd00::2",
		"ip rule add to 10.1.0.0/24 table 7",
		"ip -6 rule add to fd01::/64 table 7",
		"ip nexthop add id 1 via 10.0.0.2 dev e2; ip route add 10.2.0.0/24 nhid 1",
		"ip nexthop delete id 1",
		"ip link set e1 down",
		"echo 1 >/proc/sys/net/ipv4/conf/e2/ignore_routes_with_linkdown",
		"echo 1 >/proc/sys/net/ipv6/conf/e2/disable_ipv6",
		"ip link set e2 down",
		"ip link delete e2",
	} {
		before := list(recall)
		h.Sh(t, command)
		testbed.WaitFor(t, "the kept listing to follow `"+command+"`", func() bool {
			now := list(listLinks)
			return !same(now, before) && same(now, list(recall))
		})
	}
	testbed.WaitFor(t, "a listing to be kept", func() bool {
		first := list(recall)
		return list(recall) == first
	})
}
