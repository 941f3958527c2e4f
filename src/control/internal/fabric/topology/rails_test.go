package topology

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// on gives a host with a port in each of the subnets 10.0.N.0/24. A negative number is a port without an address.
func on(subnets ...int) []Port {
	ports := make([]Port, len(subnets))
	for i, n := range subnets {
		if n >= 0 {
			ports[i].Address = netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(n), 1}), 24)
		}
	}
	return ports
}

func TestRails(t *testing.T) {
	for name, test := range map[string]struct {
		hosts [][]Port
		want  [][]int
	}{
		"subnets win over order": {[][]Port{on(0, 1), on(0, 1), on(1, 0)}, [][]int{{0, 1}, {0, 1}, {1, 0}}},
		"one subnet for all":     {[][]Port{on(0, 0), on(0, 0)}, [][]int{{0, 1}, {0, 1}}},
		"a subnet for each port": {[][]Port{on(0, 1), on(2, 3)}, [][]int{{0, 1}, {0, 1}}},
		"no addresses":           {[][]Port{on(-1, -1), on(-1, -1)}, [][]int{{0, 1}, {0, 1}}},
		"a missing port":         {[][]Port{on(0, 1), on(0, 1), on(1)}, [][]int{{0, 1}, {0, 1}, {1}}},
		"a wrong subnet":         {[][]Port{on(0, 1), on(0, 1), on(9, 0)}, [][]int{{0, 1}, {0, 1}, {1, 0}}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, Rails(test.hosts)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAnOwnSubnetIsOneRail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		layouts := rapid.SliceOf(rapid.SliceOfN(rapid.IntRange(-1, 6), 0, 5)).Draw(t, "subnets")
		var hosts [][]Port
		for _, subnets := range layouts {
			hosts = append(hosts, on(subnets...))
		}
		railOf := map[int]int{}
		for h, rails := range Rails(hosts) {
			for i, rail := range rails {
				subnet := layouts[h][i]
				if rail < 0 || slices.Index(rails, rail) != i {
					t.Fatalf("host %d has the rails %v", h, rails)
				}
				if subnet < 0 || slices.Contains(slices.Delete(slices.Clone(layouts[h]), i, i+1), subnet) {
					continue
				}
				if earlier, seen := railOf[subnet]; seen && earlier != rail {
					t.Fatalf("subnet %d is on the rails %d and %d", subnet, earlier, rail)
				}
				railOf[subnet] = rail
			}
		}
	})
}
