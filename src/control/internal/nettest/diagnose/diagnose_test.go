package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

var everywhere = where{-1, -1}

// summary has "code hosts interface" for each finding.
func summary(r nettest.Result) []string {
	var lines []string
	for _, f := range r.Findings {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(f.Code, " ", f.Hosts, " ", f.Interface)))
	}
	slices.Sort(lines)
	return lines
}

func TestCauses(t *testing.T) {
	crossing := func(w *world) {
		w.add(func(m *nettest.Measurement) {
			if m.Ends[0].Port != m.Ends[1].Port && m.Ends[0].Host != m.Ends[1].Host {
				fail(m, nettest.NoAnswer, 0)
			}
		})
	}
	starve := func(_ *nettest.Measurement, t *nettest.Transfer) { t.MBs /= 10 }
	crawl := func(when func(*nettest.Measurement, *nettest.Transfer) bool) func(*nettest.Measurement, *nettest.Transfer) {
		return func(m *nettest.Measurement, t *nettest.Transfer) {
			if when(m, t) {
				t.MBs, t.UnhinderedMBs = 10, 10
			}
		}
	}
	byManagement := func(t *nettest.Transfer) {
		t.Sender = []nettest.Device{{Name: "eth0", Traffic: counters.Traffic{Sent: t.Bytes}}}
	}
	for name, c := range map[string]struct {
		hosts     int // 6 unless set
		multirail bool
		plant     func(*world)
		want      string // the summary, joined with semicolons
		text      string
	}{
		"healthy":           {plant: func(*world) {}},
		"healthy multirail": {multirail: true, plant: func(*world) {}},
		"one rail of a multirail engine is cut": {
			multirail: true, plant: func(w *world) { w.cut(where{2, 1}) }, want: "path-unreachable node2 ib1",
		},
		"a whole host": {plant: func(w *world) { w.cut(where{2, -1}) }, want: "path-unreachable node2"},
		"a whole rail": {plant: func(w *world) { w.cut(where{-1, 1}) }, want: "path-unreachable node[0-5] ib1"},
		"every other host of four": {
			hosts: 4, plant: func(w *world) { w.cut(where{0, 0}); w.cut(where{2, 0}) },
			want: "path-unreachable node0 ib0;path-unreachable node2 ib0",
		},
		"two hosts": {
			hosts: 2, plant: func(w *world) { w.cut(where{0, 0}) }, want: "path-unreachable node[0-1] ib0",
			text: "cannot tell which",
		},
		"one path": {
			plant: func(w *world) {
				w.add(func(m *nettest.Measurement) {
					if m.Purpose == nettest.TestPorts && m.Ends[0] == (nettest.End{}) && m.Ends[1].Host == 1 {
						fail(m, nettest.NoAnswer, 0)
					}
				})
			},
			want: "path-unreachable node[0-1] ib0", text: "reaches other peers",
		},
		"planes taken for rails": {
			multirail: true, plant: crossing, want: "rails-isolated node[0-5]", text: "fabric.multirail: false",
		},
		"rails that are meant to be apart": {plant: func(w *world) { crossing(w); w.Hosts[3].IsolatedRails = true }},
		"a host that crashes its peers": {
			plant: func(w *world) {
				w.add(func(m *nettest.Measurement) {
					if side := slices.IndexFunc(m.Ends[:], where{4, -1}.has); side >= 0 {
						fail(m, nettest.Crashed, 1-side)
					}
				})
			},
			want: "endpoint-failed node4", text: "it went wrong",
		},
		"a host that drops out": {
			plant: func(w *world) {
				w.add(func(m *nettest.Measurement) {
					if side := slices.IndexFunc(m.Ends[:], where{4, -1}.has); side >= 0 {
						w.Hosts[4].Error = "connection lost"
						fail(m, nettest.HostLost, side)
					}
				})
			},
			want: "host-untested node4",
		},
		"an idle rail": {
			multirail: true, want: "rail-idle node3 ib1",
			plant: func(w *world) {
				w.change(where{3, -1}, sending, func(_ *nettest.Measurement, t *nettest.Transfer) {
					if t.Operation == nettest.Put {
						t.Sender = t.Sender[:1]
					}
				})
				w.change(where{3, -1}, receiving, func(_ *nettest.Measurement, t *nettest.Transfer) {
					if t.Operation == nettest.Get {
						t.Receiver = t.Receiver[:1]
					}
				})
			},
		},
		"just fast enough": {plant: func(w *world) { w.limit(where{1, 0}, sending, 0.81*healthyMBs) }},
		"just too slow": {
			plant: func(w *world) { w.limit(where{1, 0}, sending, 0.79*healthyMBs) }, want: "link-slow node1 ib0",
		},
		"most ports of a rail slow": {
			plant: func(w *world) {
				for h := range 4 {
					w.limit(where{h, 0}, receiving, healthyMBs/2)
				}
			},
			want: "link-slow node0 ib0;link-slow node1 ib0;link-slow node2 ib0;link-slow node3 ib0",
		},
		"a slow rail": {
			plant: func(w *world) { w.limit(where{-1, 1}, sending, healthyMBs/2) }, want: "link-slow node[0-5] ib1",
		},
		"a rail with a lower link rate has other equals": {
			plant: func(w *world) {
				w.limit(where{-1, 1}, sending, healthyMBs/2)
				for h := range w.Hosts {
					w.Hosts[h].Ports[1].RateMBs /= 2
				}
			},
		},
		"all slow, and one slower still": {
			plant: func(w *world) { w.limit(everywhere, sending, 3000); w.limit(where{2, 1}, sending, 1000) },
			want:  "fabric-slow node[0-5];link-slow node2 ib1",
		},
		"one direction of two hosts": {
			hosts: 2, plant: func(w *world) { w.limit(where{1, 0}, sending, 9000) }, want: "link-slow node[0-1] ib0",
			text: "from node1 ib0 to node0 ib0",
		},
		"one slow path": {
			plant: func(w *world) {
				w.change(where{0, 0}, sending, func(m *nettest.Measurement, t *nettest.Transfer) {
					if m.Ends[1].Host == 1 && m.Purpose == nettest.TestPorts {
						t.MBs, t.UnhinderedMBs = 2000, 2000
					}
				})
			},
			want: "link-slow node[0-1] ib0", text: "fast with other peers",
		},
		"under --min-bandwidth": {
			plant: func(w *world) { w.Options.MinBandwidth = 23000; w.limit(where{5, 1}, receiving, 22000) },
			want:  "link-slow node5 ib1", text: "--min-bandwidth asks for 23.0 GB/s",
		},
		"under the baseline": {
			plant: func(w *world) {
				w.Options.Baseline = Judge(newWorld(6, 2, false).run()).Ports
				w.limit(everywhere, sending, 0.7*healthyMBs)
			},
			want: "fabric-slow node[0-5]", text: "baseline has 24.0 GB/s",
		},
		"slow only beside other pairs": {
			plant: func(w *world) {
				w.change(where{1, 0}, sending, func(m *nettest.Measurement, t *nettest.Transfer) {
					if !m.Alone {
						t.MBs, t.UnhinderedMBs = 100, 100
					}
				})
			},
		},
		"all hosts slow down in the middle of the test": {
			plant: func(w *world) {
				w.change(everywhere, sending, func(_ *nettest.Measurement, t *nettest.Transfer) {
					if len(w.Measurements) >= 6 {
						t.MBs, t.UnhinderedMBs = 0.7*healthyMBs, 0.7*healthyMBs
					}
				})
			},
		},
		"one host short of CPU": {
			plant: func(w *world) { w.change(where{1, -1}, sending, starve) }, want: "test-inconclusive node1", text: "CPU",
		},
		"all short of CPU": {
			plant: func(w *world) { w.change(everywhere, sending, starve) }, want: "test-inconclusive node[0-5]",
		},
		"other traffic": {
			plant: func(w *world) {
				w.limit(where{1, 0}, sending, healthyMBs/2)
				w.change(where{1, 0}, sending, func(_ *nettest.Measurement, t *nettest.Transfer) { t.Sender[0].Sent *= 2 })
			},
			want: "test-inconclusive node1 ib0", text: "other traffic",
		},
		"slow only across rails": {
			plant: func(w *world) {
				w.change(everywhere, sending, crawl(func(m *nettest.Measurement, _ *nettest.Transfer) bool {
					return m.Ends[0].Port != m.Ends[1].Port
				}))
			},
			hosts: 3, want: "link-slow node[0-2]",
		},
		"one engine slow only with all rails": {
			plant: func(w *world) {
				w.change(where{2, -1}, sending, crawl(func(m *nettest.Measurement, _ *nettest.Transfer) bool {
					return m.Ends[0].Multirail
				}))
			},
			multirail: true, want: "link-slow node2 ib0", text: "with all rails open",
		},
		"only gets are slow": {
			plant: func(w *world) {
				w.change(where{2, 0}, receiving, crawl(func(_ *nettest.Measurement, t *nettest.Transfer) bool {
					return t.Operation == nettest.Get
				}))
			},
			want: "link-slow node2 ib0", text: "receives only 10 MB/s with gets",
		},
		"a fast port between two with a lower link rate": {
			hosts: 8, want: "test-inconclusive node[0,4] ib0", text: "50 Gb/s",
			plant: func(w *world) {
				for _, h := range []int{0, 4} {
					w.Hosts[h].Ports[0].RateMBs = 6250
					w.limit(where{h, 0}, sending, 6000)
					w.limit(where{h, 0}, receiving, 6000)
				}
			},
		},
		"a multirail engine that sends by the management network": {
			multirail: true, want: "path-wrong-interface node2 ib0", text: "leaves by eth0",
			plant: func(w *world) {
				w.change(where{2, -1}, sending, func(m *nettest.Measurement, t *nettest.Transfer) {
					if m.Ends[0].Multirail {
						byManagement(t)
						m.Flows[0].Lanes, m.Flows[1].Lanes = []string{"tcp/eth0"}, []string{"tcp/eth0"}
					}
				})
			},
		},
		"counters that never move": {
			plant: func(w *world) {
				w.change(where{2, 0}, sending, func(_ *nettest.Measurement, t *nettest.Transfer) { byManagement(t) })
			},
			want: "test-inconclusive node2 ib0", text: "no counter",
		},
		"no IP address for the listener": {
			plant: func(w *world) { w.Hosts[2].Ports[0].Address = netip.Prefix{} }, want: "test-inconclusive node2 ib0",
		},
		"one host under two names": {
			hosts: 2, plant: func(w *world) { w.Hosts[0].Stack, w.Hosts[1].Stack = "same", "same" },
			want: "test-inconclusive node[0-1] ib0;test-inconclusive node[0-1] ib1",
		},
		"a routed neighbour of a dead cable": {
			want: "path-unreachable node1 ib0",
			plant: func(w *world) {
				for h := range w.Hosts {
					w.Hosts[h].Ports[0].Binding = topology.ToInterface
				}
				w.Hosts[3].Ports[0].Address = netip.MustParsePrefix("10.9.0.3/16")
				w.cut(where{1, 0})
			},
		},
		"loss that the traffic of one pair escapes": {
			want: "path-loss node0 ib0", text: "5.0% of the packets that it sends",
			plant: func(w *world) {
				w.change(where{0, 0}, sending, func(m *nettest.Measurement, t *nettest.Transfer) {
					m.Paths[slices.Index(m.Ends[:], nettest.End{})] = nettest.Path{Sent: 2000, Received: 1900}
					if m.Ends[1].Host != 1 {
						t.Sender[0].Retransmits = 1
					}
				})
			},
		},
		"healthy Ethernet": {plant: (*world).useEthernet},
		"probes lost among other traffic": {
			want: "test-inconclusive node1 ib0", text: "loss and MTU could not be judged, because other traffic",
			plant: func(w *world) {
				w.useEthernet()
				w.change(where{1, 0}, sending, func(m *nettest.Measurement, t *nettest.Transfer) {
					t.Sender[0].Sent *= 2
					m.Paths[0].Received = 200
				})
			},
		},
		"full probes lost among other traffic": {
			want: "test-inconclusive node1 ib0", text: "loss and MTU could not be judged, because other traffic",
			plant: func(w *world) {
				w.useEthernet()
				w.change(where{1, 0}, sending, func(m *nettest.Measurement, t *nettest.Transfer) {
					t.Sender[0].Sent *= 2
					m.Paths[0].Largest = 1500
				})
			},
		},
		"payloads that pass a tcp socket by": {
			hosts: 2, want: "test-inconclusive node[0-1] ib0;test-inconclusive node[0-1] ib1", text: "no counter",
			plant: func(w *world) {
				w.Options.IsolatedRails = true
				w.eachPort(func(p *nettest.Port) { p.RDMA, p.MTU = host.PortID{}, 1500 })
				w.change(everywhere, sending, func(m *nettest.Measurement, t *nettest.Transfer) {
					t.Sender, t.Receiver = nil, nil
					for side, end := range m.Ends {
						m.Flows[side].Sockets = nettest.Sockets{Interface: w.Port(end).Interface, Packets: 9}
					}
				})
			},
		},
		"symbol errors": {
			plant: func(w *world) {
				w.Hosts[1].Ports[1].Errors = counters.Change{Elapsed: time.Minute, Rises: map[string]uint64{"symbol_error": 50}}
				w.Hosts[2].Ports[1].Errors = counters.Change{Rises: map[string]uint64{"local_ack_timeout_err": 50}}
			},
			want: "link-errors node1 ib1", text: "symbol_error rose by 50",
		},
		"retransmissions": {
			plant: func(w *world) {
				w.change(where{1, 0}, sending, func(_ *nettest.Measurement, t *nettest.Transfer) {
					t.Sender[0].Packets, t.Sender[0].Retransmits = 1000, 30
				})
				w.change(where{4, 1}, sending, func(_ *nettest.Measurement, t *nettest.Transfer) {
					t.Sender[0].Packets, t.Sender[0].Retransmits = 1000, 10
				})
			},
			want: "link-errors node1 ib0", text: "3.0%",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.hosts == 0 {
				c.hosts = 6
			}
			w := newWorld(c.hosts, 2, c.multirail)
			c.plant(w)
			r := Judge(w.run())
			if got := strings.Join(summary(r), ";"); got != c.want || !strings.Contains(r.Findings.Error(), c.text) {
				t.Errorf("got %q, want %q with %q: %v", got, c.want, c.text, r.Findings)
			}
			if (c.want == "") != (len(r.Verdict) == 0) {
				t.Errorf("the verdict is %q", r.Verdict)
			}
		})
	}
}

func TestTrafficWithinAHostIsNoPass(t *testing.T) {
	for name, alter := range map[string]func(*world){
		"one host":                func(w *world) { w.Hosts = w.Hosts[:1] },
		"two servers of one host": func(w *world) { w.Hosts[0].Stack, w.Hosts[1].Stack = "same", "same" },
		"loopback":                func(w *world) { w.eachPort(func(p *nettest.Port) { p.LinkLayer = host.Loopback }) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(2, 2, false)
			alter(w)
			if r := Judge(w.run()); !strings.Contains(r.Headline, "no fabric was tested") || len(r.Findings) == 0 {
				t.Error(r.Headline, r.Findings)
			}
		})
	}
}

func TestAPassSaysIfDuplicatesWereNotRuledOut(t *testing.T) {
	w := newWorld(2, 2, false)
	if headline := Judge(w.run()).Headline; strings.Contains(headline, "Duplicate") {
		t.Error(headline)
	}
	w.Hosts[1].Findings.Add(finding.New(finding.Info, nettest.CodeDuplicatesUnasked, "it could not ask"))
	if headline := Judge(&w.Record).Headline; !strings.Contains(headline, "Duplicate addresses could not be ruled out") {
		t.Error(headline)
	}
}

func TestAnInterruptedTestNamesNoCauseOnHalfTheEvidence(t *testing.T) {
	w := newWorld(6, 2, false)
	w.cut(where{0, 0})
	w.run()
	w.Measurements, w.Interrupted = w.Measurements[:3], true // the first round
	r := Judge(&w.Record)
	if len(r.Findings) != 1 || !strings.Contains(r.Findings.Error(), "1 pair had failed when the test was interrupted") {
		t.Error(r.Findings)
	}
}

func TestEachBadPortIsNamedAndNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts, rails := rapid.IntRange(3, 14).Draw(t, "hosts"), rapid.IntRange(1, 3).Draw(t, "rails")
		w := newWorld(hosts, rails, rapid.Bool().Draw(t, "multirail"))
		w.Options.AllPairs = rapid.Bool().Draw(t, "all pairs")
		var want []string
		for _, h := range rapid.SliceOfNDistinct(rapid.IntRange(0, hosts-1), 0, min(3, hosts/2), rapid.ID).Draw(t, "bad") {
			at, code := where{h, rapid.IntRange(0, rails-1).Draw(t, "rail")}, nettest.CodeLinkSlow
			if kind := rapid.IntRange(0, 2).Draw(t, "kind"); kind == 2 {
				w.cut(at)
				code = nettest.CodeUnreachable
			} else {
				w.limit(at, direction(kind), healthyMBs*2/3)
			}
			want = append(want, fmt.Sprintf("%s node%d ib%d", code, h, at.port))
		}
		slices.Sort(want)
		if r := Judge(w.run()); !slices.Equal(summary(r), want) {
			t.Fatalf("got %q, want %q: %v", summary(r), want, r.Findings)
		}
	})
}

func TestRoundsDoNotGrowWithTheHosts(t *testing.T) {
	for _, hosts := range []int{6, 7, 64, 301} {
		w := newWorld(hosts, 2, false)
		if w.run(); w.rounds > 20 {
			t.Errorf("%d hosts take %d rounds", hosts, w.rounds)
		}
	}
}

// largeRecord has a dead port, a dead host and a slow rail among 4,096 hosts with 8 ports each.
func largeRecord() *nettest.Record {
	w := newWorld(4096, 8, false)
	w.cut(where{1234, 5})
	w.cut(where{3000, -1})
	w.limit(where{-1, 2}, sending, healthyMBs/2)
	return w.run()
}

func TestThousandsOfHosts(t *testing.T) {
	testbed.Long(t)
	want := []string{"link-slow node[0-2999,3001-4095] ib2", "path-unreachable node1234 ib5", "path-unreachable node3000"}
	if got := summary(Judge(largeRecord())); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func BenchmarkJudge(b *testing.B) {
	record := largeRecord()
	for b.Loop() {
		Judge(record)
	}
}
