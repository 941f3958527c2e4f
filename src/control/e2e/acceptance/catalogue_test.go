package acceptance

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// want is a finding. Its text is what its message and fix must hold between them.
type want struct {
	code         finding.Code
	hosts, iface string
	text         []string
}

func at(p port, code finding.Code, text ...string) want {
	return want{code, p.hostname(), p.iface(), text}
}

// fault is one entry of the catalogue. plant gets a port that was chosen at random, after any servers started.
type fault struct {
	name         string
	hosts, rails int // 4 and 2 unless set
	plant        func(t *testing.T, c *cluster, p port) []want
	passesWith   string // a flag
	harmlessWith string // a stack
	// needsCPU is set if a busy machine can leave the fault unproved. Such a test must say so, and is repeated.
	needsCPU bool
}

func cutCable(t *testing.T, c *cluster, p port) []want {
	c.onSwitch(t, p, "ip link set $port nomaster")
	return []want{at(p, "path-unreachable", "none of its peers", "cable")}
}

func blockEnginePort(t *testing.T, c *cluster, p port) []want {
	c.filter(t, p, fmt.Sprintf("tcp dport %d drop", p.enginePort()))
	return []want{at(p, "port-blocked", fmt.Sprint("open TCP port ", p.enginePort()))}
}

func swapCables(t *testing.T, c *cluster, p port) []want {
	c.onSwitch(t, port{p.host, 1}, "ip link set $port master rail2")
	c.onSwitch(t, port{p.host, 2}, "ip link set $port master rail1")
	return []want{at(port{p.host, 1}, "path-wrong-interface", "eth1 and eth2 are swapped")}
}

func duplicateAddress(t *testing.T, c *cluster, p port) []want {
	stranger := c.Host(t, "stranger")
	c.Plug(t, stranger, "eth0", fmt.Sprint("rail", p.rail), p.ip()+"/24")
	mac := strings.TrimSpace(stranger.Must(t, "cat", "/sys/class/net/eth0/address"))
	return []want{at(p, "path-unreachable", "duplicate address", mac)}
}

// quick shortens a test that is not about speed.
var quick = []string{"--pair-timeout", "2s", "--duration", "20ms"}

var catalogue = []fault{
	{name: "dead cable", plant: cutCable},
	{name: "firewall on the engine's port", plant: blockEnginePort},
	{name: "no carrier", plant: func(t *testing.T, c *cluster, p port) []want {
		c.SetCarrier(t, c.hosts[p.host-1], p.iface(), false)
		return []want{at(p, "path-unreachable", "no carrier")}
	}},
	{name: "swapped cables", plant: swapCables},
	{name: "route by the management network", plant: func(t *testing.T, c *cluster, p port) []want {
		c.on(t, p, "ip route add 10.%d.0.0/25 dev mgmt", p.rail)
		return []want{at(p, "path-wrong-interface", "leaves by mgmt", "route")}
	}},
	{name: "wrong subnet", plant: func(t *testing.T, c *cluster, p port) []want {
		c.on(t, p, "ip address flush dev %s; ip address add 10.%d.7.%d/24 dev %[1]s", p.iface(), p.rail, p.host)
		return []want{at(p, "path-unreachable", "another subnet", fmt.Sprintf("an address in 10.%d.0.0/24", p.rail))}
	}},
	{name: "duplicate address", plant: duplicateAddress},
	{name: "smaller MTU on the switch port", plant: func(t *testing.T, c *cluster, p port) []want {
		c.eachPort(func(each port) { c.on(t, each, "ip link set %s mtu 9000", each.iface()) })
		c.onSwitch(t, p, "ip link set $port mtu 1500")
		return []want{at(p, "path-mtu", "the largest that passes has 150", "at least 9000")}
	}},
	{name: "loss in one direction", plant: func(t *testing.T, c *cluster, p port) []want {
		c.filter(t, p, "iifname "+p.iface()+" numgen random mod 100 < 5 drop")
		return []want{at(p, "path-loss", "% of the packets that it should receive")}
	}},
	{name: "slow to send", needsCPU: true, plant: func(t *testing.T, c *cluster, p port) []want {
		c.shapeSending(t, p, 200)
		return []want{at(p, "link-slow", p.iface()+" sends only 2", "MB/s, where")}
	}},
	{name: "slow to receive", needsCPU: true, plant: func(t *testing.T, c *cluster, p port) []want {
		c.shapeReceiving(t, p, 200)
		return []want{at(p, "link-slow", p.iface()+" receives only 2")}
	}},
	{name: "two thirds of the others", needsCPU: true, plant: func(t *testing.T, c *cluster, p port) []want {
		c.eachPort(func(each port) { c.shapeSending(t, each, 900) })
		c.shapeSending(t, p, 600)
		return []want{at(p, "link-slow", "sends only", "equal ports")}
	}},
	{name: "all ports slow", hosts: 3, needsCPU: true, passesWith: "--min-bandwidth=50Mb/s",
		plant: func(t *testing.T, c *cluster, _ port) []want {
			c.eachPort(func(each port) { c.shapeSending(t, each, 100) })
			return []want{{"fabric-slow", "node[1-3]", "", []string{"all ports are slow", "--min-bandwidth"}}}
		}},
	{name: "the only pair slow", hosts: 2, rails: 1, needsCPU: true,
		plant: func(t *testing.T, c *cluster, _ port) []want {
			c.eachPort(func(each port) { c.shapeSending(t, each, 100) })
			return []want{{"fabric-slow", "node[1-2]", "eth1", []string{"the only pair is slow"}}}
		}},
	{name: "slower than the baseline", hosts: 2, rails: 1, needsCPU: true,
		plant: func(t *testing.T, c *cluster, _ port) []want {
			c.eachPort(func(each port) { c.shapeSending(t, each, 1000) })
			baseline := c.file(t, "baseline.json", c.dmg(t, "-j", "network", "test").Stdout)
			c.flags = append(c.flags, "--baseline", baseline)
			c.eachPort(func(each port) { c.shapeSending(t, each, 200) })
			return []want{{"fabric-slow", "node[1-2]", "eth1", []string{"the baseline has"}}}
		}},
	// That UCX leaves the source address to the route, so its pairs across rails stay within one rail.
	{name: "isolated rails", hosts: 3, passesWith: "--isolated-rails", harmlessWith: oldUCX.name,
		plant: func(t *testing.T, c *cluster, _ port) []want {
			c.eachPort(func(each port) {
				c.filter(t, each, fmt.Sprintf("ip daddr %s ip saddr != 10.%d.0.0/24 drop", each.ip(), each.rail))
				c.filter(t, each, fmt.Sprintf("ip daddr %s iifname != %s drop", each.ip(), each.iface()))
			})
			return []want{{"rails-isolated", "node[1-3]", "", []string{"--isolated-rails"}}}
		}},
	{name: "strict rp_filter", hosts: 3, passesWith: "--isolated-rails", harmlessWith: oldUCX.name,
		plant: func(t *testing.T, c *cluster, _ port) []want {
			c.eachPort(func(each port) { c.on(t, each, "echo 1 >/proc/sys/net/ipv4/conf/%s/rp_filter", each.iface()) })
			return []want{{"rails-isolated", "node[1-3]", "", []string{"net/ipv4/conf/eth2/rp_filter=2"}}}
		}},
	{name: "two faults", hosts: 5, plant: func(t *testing.T, c *cluster, p port) []want {
		return append(cutCable(t, c, p), blockEnginePort(t, c, port{p.host%5 + 1, p.rail})...)
	}},
}

// route is a way in which dmg reaches the hosts of a test.
type route struct {
	name    string
	prepare func(*cluster, testing.TB) *cluster
}

var (
	direct  = route{"direct", (*cluster).start}
	overSSH = route{"ssh", func(c *cluster, t testing.TB) *cluster { return c.useLogins(t, nil) }}
	routes  = []route{direct, overSSH}
)

// Each fault runs with one provider by one route, or with all by both under -full.
func TestCatalogue(t *testing.T) {
	for i, f := range catalogue {
		turn := i + int(*seed)
		for n, s := range stacks {
			for r, route := range routes {
				chosen := turn%len(stacks) == n && turn%len(routes) == r
				if s.name == f.harmlessWith || !*full && !chosen {
					continue
				}
				t.Run(f.name+"/"+s.name+"/"+route.name, func(t *testing.T) {
					if !f.needsCPU {
						t.Parallel() // most of the time goes by in waiting
					}
					c := route.prepare(newCluster(t, s, cmp.Or(f.hosts, 4), cmp.Or(f.rails, 2)), t)
					f.check(t, c, f.plant(t, c, c.randomPort(t)))
				})
			}
		}
	}
}

// randomPort depends on the seed and the test's name, so that a test can be repeated alone.
func (c *cluster) randomPort(t *testing.T) port {
	name := fnv.New64()
	name.Write([]byte(t.Name()))
	random := rand.New(rand.NewPCG(*seed, name.Sum64()))
	return port{1 + random.IntN(len(c.hosts)), 1 + random.IntN(c.rails)}
}

func (f fault) check(t *testing.T, c *cluster, wants []want) {
	args := quick
	if f.needsCPU {
		args = nil
	}
	if f.passesWith == "--isolated-rails" {
		args = append(args, "--isolated-rails=false")
	}
	got := c.test(t, args...)
	for try := 0; f.needsCPU && try < 3 && got.status == 0 && strings.HasPrefix(got.Headline, "INCONCLUSIVE"); try++ {
		t.Log("once more after ", got)
		got = c.test(t, args...)
	}
	got.require(t, wants...)
	if f.passesWith != "" {
		c.test(t, append(args, f.passesWith)...).requirePass(t)
	}
}

// require wants these findings, and no other blame.
func (o outcome) require(t *testing.T, wants ...want) {
	t.Helper()
	blamed := o.blamed()
	for _, w := range wants {
		matches := func(f finding.Finding) bool {
			lacks := func(text string) bool { return !strings.Contains(f.Error(), text) }
			return f.Code == w.code && f.Hosts == w.hosts && f.Interface == w.iface && f.Severity == finding.Error &&
				f.Fix != "" && !slices.ContainsFunc(w.text, lacks)
		}
		if o.status != 1 || len(blamed) != len(wants) || !slices.ContainsFunc(blamed, matches) {
			t.Fatalf("want %+v, got %v", wants, o)
		}
	}
	t.Log(blamed)
}

func TestHealthyClustersPass(t *testing.T) {
	for _, s := range stacks {
		t.Run(s.name, func(t *testing.T) {
			c := newCluster(t, s, 3, 2).start(t)
			got := c.test(t, "--duration", "20ms").requirePass(t)
			c.eachPort(func(p port) {
				if fabric, control := c.sent(t, p.host, p.iface()), c.sent(t, p.host, "mgmt"); fabric < 4<<20 || control > 1<<20 {
					t.Errorf("%+v sent %d bytes, and mgmt %d", p, fabric, control)
				}
			})
			if !s.crossesRails() {
				c.test(t, "--duration", "20ms", "--isolated-rails=false").
					require(t, want{"rails-isolated", "node[1-3]", "", []string{"ucx+tcp cannot work on this layout"}})
			}
			for _, p := range got.Ports {
				if !p.OK || p.SendMBs <= 0 || p.ReceiveMBs <= 0 || p.LatencyUS <= 0 {
					t.Errorf("%+v", p)
				}
			}
			for _, p := range got.Pairs {
				local := got.Ranks[p.From].Host == got.Ranks[p.To].Host
				onRail := !local && p.FromInterface == p.ToInterface
				seen := slices.Equal(p.LeftBy, []string{p.FromInterface}) && slices.Equal(p.ArrivedBy, []string{p.ToInterface})
				if !p.OK || onRail && !seen || slices.Contains(p.Operations, "get") == (s.name == builtin.name) {
					t.Errorf("%+v", p)
				}
			}
		})
	}
}
