package transport

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

var loopback = netip.MustParseAddr("127.0.0.1")

// eachTCPProvider runs test with every provider that needs no RDMA device, on each library that has it.
func eachTCPProvider(t *testing.T, test func(t *testing.T, provider string, env []string)) {
	t.Run("builtin+tcp", func(t *testing.T) { test(t, "builtin+tcp", nil) })
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		testbed.Long(t)
		for _, name := range tcpProviders(libs) {
			t.Run(name, func(t *testing.T) { test(t, name, libs.Env()) })
		}
	})
}

func tcpProviders(libs testbed.Libraries) []string {
	if libs.Current() {
		return []string{"ucx+tcp", "ofi+tcp;ofi_rxm", "ofi+tcp"}
	}
	return []string{"ucx+tcp", "ofi+tcp;ofi_rxm"}
}

func onInterface(h *testbed.Host, provider, name string, ip netip.Addr) place {
	h = h.With("FI_TCP_IFACE="+name, "UCX_NET_DEVICES="+name, "UCX_TLS=tcp")
	return place{h, job{Provider: provider, Domain: name, IP: ip}}
}

func onLoopback(t *testing.T, provider string, env []string) place {
	return onInterface(testbed.Local(t).With(env...), provider, "lo", loopback)
}

func TestEveryPayloadArrives(t *testing.T) {
	eachTCPProvider(t, func(t *testing.T, provider string, env []string) {
		p := onLoopback(t, provider, env)
		expect(t, exchange(t, p, p, func(j *job) {
			j.Operations = []string{"send", "put", "get", "put", "get"}
			if provider == "builtin+tcp" {
				j.Operations = j.Operations[:1]
			}
		}), 0, "lanes tcp")
	})
}

func TestOnlyTheFullAddressUsesSharedMemory(t *testing.T) {
	testbed.Long(t)
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		p := onLoopback(t, "ucx+all", libs.Env())
		p.Host = p.With("UCX_TLS=tcp,sm")
		for _, sameHost := range []bool{true, false} {
			result := exchange(t, p, p, func(j *job) {
				j.SameHost = sameHost
				j.Operations = []string{"put", "get"}
			})
			expect(t, result, 0)
			if strings.Contains(result.Stdout, "/memory") != sameHost {
				t.Errorf("with the full address: %t, got %v", sameHost, result)
			}
		}
	})
}

func TestOpenKeepsToItsPorts(t *testing.T) {
	eachTCPProvider(t, func(t *testing.T, provider string, env []string) {
		h := testbed.NewNetwork(t).Host(t, "node").With(env...)
		p := onInterface(h, provider, "lo", loopback)
		for _, port := range []int{20000, 20001} {
			p.start(t, leader, func(j *job) {
				j.Dir = t.TempDir()
				j.Ports = nettest.PortRange{First: 20000, Last: 20001}
			}).WaitForOutput(t, "open")
			if count := strings.Count(h.Must(t, "ss", "-Hltn"), ":2000"); count != port-19999 {
				t.Fatalf("listening are:\n%s", h.Must(t, "ss", "-Hltn"))
			}
		}
		inRange := func(j *job) { j.Ports = nettest.PortRange{First: 20000, Last: 20001} }
		expect(t, p.start(t, leader, inRange).Wait(t), 1, "in use: true")
	})
}

func TestAPeerThatNeverAnswersEndsWithTheContext(t *testing.T) {
	eachTCPProvider(t, func(t *testing.T, provider string, env []string) {
		p, dir := onLoopback(t, provider, env), t.TempDir()
		passive := p.start(t, follower, func(j *job) { j.Dir = dir })
		testbed.WaitFor(t, "the follower's address", func() bool {
			return p.Run(t, "test", "-s", dir+"/follower").Status == 0
		})
		passive.Signal(t, syscall.SIGSTOP)
		active := p.start(t, leader, func(j *job) {
			j.Dir = dir
			j.Timeout = 500 * time.Millisecond
		})
		expect(t, active.Wait(t), 1, "timed out: true")
	})
}

// listenAndKnock holds a listener to its contract, and returns with the listener stopped.
func listenAndKnock(t *testing.T, client, server place, port uint16, whileListening func()) {
	at := func(j *job) { j.Port = netip.AddrPortFrom(server.job.IP, port) }
	expect(t, client.start(t, knocker, at).Wait(t), 1, "connect", "timed out: false")
	l := server.start(t, listener, at)
	l.WaitForOutput(t, fmt.Sprint("port ", port))
	expect(t, server.start(t, listener, at).Wait(t), 1, "in use: true")
	expect(t, client.start(t, knocker, at).Wait(t), 0)
	whileListening()
	expect(t, client.start(t, knocker, at).Wait(t), 0)
	l.Signal(t, syscall.SIGTERM)
	expect(t, l.Wait(t), 0)
}

func TestAListenerAnswersAndOutlivesItsCallers(t *testing.T) {
	eachTCPProvider(t, func(t *testing.T, provider string, env []string) {
		p, port := onLoopback(t, provider, env), testbed.FreePort(t)
		listenAndKnock(t, p, p, uint16(port), func() {
			// What a caller leaves when it is killed, and what a port scan sends.
			for _, sent := range []string{"", "\x03", "GET / HTTP/1.0\r\n\r\n", strings.Repeat("\x00", 4096)} {
				conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
				if err != nil {
					t.Fatal(err)
				}
				_, _ = conn.Write([]byte(sent)) // the listener may hang up first
				conn.Close()
			}
		})
	})
}

func TestALibraryThatWillNotOpenGivesItsReason(t *testing.T) {
	testbed.Long(t)
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		for name, c := range map[string]struct{ provider, variable, want string }{
			"no device":   {"ucx+tcp", "UCX_NET_DEVICES=mlx5_9:1", "'mlx5_9:1' is not available"},
			"bad value":   {"ucx+tcp", "UCX_RNDV_THRESH=banana", "banana"},
			"no provider": {"ofi+tcp;ofi_rxm", "FI_PROVIDER=verbs", "libfabric does not offer tcp;ofi_rxm on lo"},
		} {
			t.Run(name, func(t *testing.T) {
				p := onLoopback(t, c.provider, libs.Env())
				p.Host = p.With(c.variable)
				result := p.start(t, leader, func(j *job) { j.Timeout = time.Second }).Wait(t)
				if result.Status != 1 || !strings.Contains(result.Stdout, c.want) {
					t.Errorf("want %q, got %v", c.want, result)
				}
			})
		}
	})
}
