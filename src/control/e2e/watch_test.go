package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// awaitMetric waits until the server on h has a line in its metrics, or until it no longer has it.
func awaitMetric(t *testing.T, h *testbed.Host, line string, present bool) {
	t.Helper()
	testbed.WaitFor(t, fmt.Sprintf("%s to be present=%v", line, present), func() bool {
		page := h.Run(t, testbed.NeedTool(t, "curl"), "-s", "--noproxy", "*", "127.0.0.1:9191/metrics")
		return page.Status == 0 && strings.Contains(page.Stdout, line) == present
	})
}

func flap(t *testing.T, network *testbed.Network, h *testbed.Host, times int) {
	for range times {
		network.SetCarrier(t, h, "eth0", false)
		network.SetCarrier(t, h, "eth0", true)
	}
}

func TestFindingsAppearAndClearUnasked(t *testing.T) {
	network := testbed.NewNetwork(t)
	h := network.Host(t, "a")
	network.Plug(t, h, "eth0", "switch", "10.0.0.1/24")
	network.SetCarrier(t, h, "eth0", false)
	config := engineConfig{Provider: "builtin+tcp", Iface: "eth0"}.write(t)
	server := h.With("RAILYARD_TELEMETRY_PORT=9191").Start(t, testbed.Server(t), "start", "-o", config)
	dmg := func(args ...string) testbed.Result {
		return h.Run(t, append([]string{testbed.Dmg(t), "-i", "-l", "127.0.0.1"}, args...)...)
	}
	const noCarrier = `railyard_findings{code="no-carrier",severity="error"} 1`

	server.WaitForOutput(t, "waiting for the fabric")
	awaitMetric(t, h, noCarrier, true)
	expectOutput(t, dmg("system", "query"), 1, "the server is waiting for its fabric", "eth0 has no carrier")
	expectOutput(t, dmg("network", "check"), 1, "[no-carrier]", "[server-waiting]")
	expectOutput(t, dmg("network", "plan"), 1, "eth0 has no carrier")

	network.SetCarrier(t, h, "eth0", true)
	server.WaitForOutput(t, `msg="a finding has cleared" code=no-carrier`)
	server.WaitForOutput(t, "engine ready")
	awaitMetric(t, h, noCarrier, false)

	network.SetCarrier(t, h, "eth0", false)
	awaitMetric(t, h, noCarrier, true)
	network.SetCarrier(t, h, "eth0", true)
	awaitMetric(t, h, noCarrier, false)
	if n := strings.Count(server.Stderr(), "eth0 has no carrier"); n != 5 { // the wait, and twice appeared and cleared
		t.Errorf("the log tells of the carrier %d times:\n%s", n, server.Stderr())
	}

	if strings.Contains(server.Stderr(), "link-flapping") {
		t.Errorf("one flap after the wait counts as flapping:\n%s", server.Stderr())
	}

	flap(t, network, h, 3)
	server.WaitForOutput(t, "code=link-flapping")
	awaitMetric(t, h, `railyard_link_flaps_total{link="eth0"} 4`, true)
	expectOutput(t, dmg("network", "check"), 0, "eth0 has been losing its link: carrier_changes rose by")
}

func TestFindingsStayCurrentWhileAServerWaits(t *testing.T) {
	network := testbed.NewNetwork(t)
	h := network.Host(t, "a")
	config := engineConfig{Provider: "builtin+tcp", Iface: "eth0", Fabric: "link_wait: 10m"}.write(t)
	network.Plug(t, h, "eth0", "switch")
	network.SetCarrier(t, h, "eth0", false)
	server := h.With("RAILYARD_TELEMETRY_PORT=9191").Start(t, testbed.Server(t), "start", "-o", config)
	server.WaitForOutput(t, "code=no-carrier")
	awaitMetric(t, h, `railyard_link_up{link="eth0"} 0`, true)
	health := h.Run(t, testbed.NeedTool(t, "curl"), "-si", "--noproxy", "*", "--http2-prior-knowledge",
		"-H", "content-type: application/grpc", "-d", "", "127.0.0.1:10001/grpc.health.v1.Health/Check")
	if !strings.Contains(health.Stdout, "waiting for its fabric") {
		t.Errorf("gRPC's health check gives %v", health)
	}

	network.SetCarrier(t, h, "eth0", true)
	server.WaitForOutput(t, `msg="a finding has cleared" code=no-carrier`)
	awaitMetric(t, h, `railyard_findings{code="no-address"`, true)
	expectOutput(t, h.Run(t, testbed.Dmg(t), "-i", "-l", "127.0.0.1", "system", "query"), 1, "waiting", "address")
}

func TestALinkThatIsDownClearsNoFinding(t *testing.T) {
	network := testbed.NewNetwork(t)
	h := network.Host(t, "a")
	network.Plug(t, h, "eth0", "switch", "169.254.0.1/16")
	config := engineConfig{Provider: "builtin+tcp", Iface: "eth0"}.write(t)
	server := h.Start(t, testbed.Server(t), "start", "-o", config)
	server.WaitForOutput(t, "code=address-self-assigned")

	network.SetCarrier(t, h, "eth0", false)
	server.WaitForOutput(t, "code=no-carrier")
	network.SetCarrier(t, h, "eth0", true)
	server.WaitForOutput(t, `msg="a finding has cleared" code=no-carrier`)
	if n := strings.Count(server.Stderr(), "code=address-self-assigned"); n != 1 {
		t.Errorf("the log tells of the address %d times:\n%s", n, server.Stderr())
	}
}

func TestTheCableUnderAnInterfaceIsWatched(t *testing.T) {
	network := testbed.NewNetwork(t)
	h := network.Host(t, "a")
	network.Plug(t, h, "eth0", "switch")
	h.Sh(t, "ip link add link eth0 name fab0 up type macvlan; ip address add 10.0.0.1/24 dev fab0")
	config := engineConfig{Provider: "builtin+tcp", Iface: "fab0"}.write(t)
	server := h.With("RAILYARD_TELEMETRY_PORT=9191").Start(t, testbed.Server(t), "start", "-o", config)
	server.WaitForOutput(t, "engine ready")
	awaitMetric(t, h, `railyard_link_up{link="eth0"} 1`, true)
	awaitMetric(t, h, `railyard_link_flaps_total{link="eth0"} 0`, true)

	network.SetCarrier(t, h, "eth0", false)
	awaitMetric(t, h, `railyard_link_up{link="eth0"} 0`, true)
	awaitMetric(t, h, `railyard_link_flaps_total{link="eth0"} 1`, true)
}

// A server keeps its list of links and routes until the kernel announces a change.
func TestAServerSeesEveryChangeOfLinksAndRoutes(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	network := testbed.NewNetwork(t)
	h, dir := network.Host(t, "a"), t.TempDir()
	h.Sh(t, "sysctl -w net.ipv6.conf.default.addr_gen_mode=1") // no address appears by itself
	network.Plug(t, h, "eth0", "switch", "10.0.0.1/24")
	config := engineConfig{Provider: "builtin+tcp", Iface: "lo"}.write(t)
	h.Start(t, testbed.Server(t), "start", "-o", config).WaitForOutput(t, "engine ready")
	ofServer := func() *host.Facts {
		h.Must(t, testbed.Dmg(t), "-i", "-l", "127.0.0.1", "network", "snapshot", "--dir", dir)
		facts, err := host.ReadSnapshot(strings.NewReader(h.Sh(t, "cat "+dir+"/*")))
		if err != nil {
			t.Fatal(err)
		}
		return &host.Facts{Interfaces: facts.Interfaces, Routing: facts.Routing}
	}
	before := ofServer()
	for _, change := range []string{
		"route add 10.1.0.0/24 via 10.0.0.9", "-6 route add fd01::/64 dev eth0",
		"rule add to 10.1.0.0/24 table 7", "-6 rule add to fd01::/64 table 7",
		"nexthop add id 1 via 10.0.0.9 dev eth0; ip route add 10.2.0.0/24 nhid 1", "nexthop del id 1",
		"address add 10.0.0.5/32 dev eth0 noprefixroute", "link set eth0 mtu 1400", "link set eth0 down",
		"link set eth0 mtu 1300",
	} {
		h.Sh(t, "ip "+change)
		after := ofServer()
		if reflect.DeepEqual(before, after) {
			t.Errorf("the server has missed: ip %s", change)
		}
		before = after
	}
}

func TestAnErroredRankFailsTheCheckUntilItIsStopped(t *testing.T) {
	t.Parallel()
	h := testbed.NewNetwork(t).Host(t, "a")
	notAProgram := testbed.WriteFile(t, "engine", "neither ELF nor a script")
	h.Must(t, "chmod", "+x", notAProgram)
	server := engineConfig{Provider: "builtin+tcp", Iface: "lo", Command: []string{notAProgram}}.write(t)
	running := h.Start(t, testbed.Server(t), "start", "-o", server)
	running.WaitForOutput(t, "code=rank-errored")
	expectOutput(t, h.Run(t, testbed.Dmg(t), "-i", "network", "check"), 1, "[rank-errored]", "rank 0", "exec format error")

	h.Must(t, testbed.Dmg(t), "-i", "system", "stop")
	running.WaitForOutput(t, `msg="a finding has cleared" code=rank-errored`)
	expectOutput(t, h.Run(t, testbed.Dmg(t), "-i", "network", "check"), 0)
}

func TestAcknowledgedWarningsLeaveOneLine(t *testing.T) {
	network := testbed.NewNetwork(t)
	h := network.Host(t, "a")
	network.Plug(t, h, "eth0", "switch", "169.254.0.1/16")
	check := func(fabric string, flags ...string) testbed.Result {
		file := engineConfig{Provider: "builtin+tcp", Iface: "eth0", Fabric: fabric}.write(t)
		return h.Run(t, append([]string{testbed.Server(t), "network", "check", "-o", file}, flags...)...)
	}
	expectOutput(t, check(""), 0, "[address-self-assigned]")
	for _, result := range []testbed.Result{
		check("ignore_findings: [Address-Self-Assigned, socket-buffers, map-count]"),
		check("ignore_findings: [map-count]", "--ignore", "address-self-assigned,socket-buffers"),
	} {
		expectOutput(t, result, 0, "0 errors, 0 warnings, ", " ignored.")
		if strings.Count(result.Stdout, "\n") != 1 {
			t.Error(result)
		}
	}
	expectOutput(t, check("ignore_findings: [map-cuont]"), 0, "daos_server.yml:", `"map-cuont"`, "did you mean map-count?")
	expectOutput(t, check("", "--ignore", "memlock,map-cuont"), 2, `"map-cuont"`, "did you mean map-count?")
	network.SetCarrier(t, h, "eth0", false)
	expectOutput(t, check("ignore_findings: [no-carrier]", "--ignore", "no-carrier"), 1, "[no-carrier]")
}

// shortenCertificate adds an authority to the set in dir, and has it sign the server's certificate for the given time.
func shortenCertificate(t *testing.T, dir string, left time.Duration) {
	server, err := tls.LoadX509KeyPair(filepath.Join(dir, "server.crt"), filepath.Join(dir, "server.key"))
	if err != nil {
		t.Fatal(err)
	}
	sign := func(template, parent *x509.Certificate, file string, flag int) {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(left)
		signed, err := x509.CreateCertificate(rand.Reader, template, parent, server.Leaf.PublicKey, server.PrivateKey)
		out, openErr := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY|flag, 0)
		written := pem.Encode(out, &pem.Block{Type: "CERTIFICATE", Bytes: signed})
		if err := errors.Join(err, openErr, written, out.Close()); err != nil {
			t.Fatal(err)
		}
	}
	authority := &x509.Certificate{Subject: pkix.Name{CommonName: "short"}, IsCA: true, BasicConstraintsValid: true}
	sign(authority, authority, "daosCA.crt", os.O_APPEND)
	server.Leaf.AuthorityKeyId = nil
	sign(server.Leaf, authority, "server.crt", os.O_TRUNC)
}

func TestTheShippedAlertsFireInPrometheus(t *testing.T) {
	c := newCluster(t, "provider: builtin+tcp\ntelemetry_port: 9191")
	t.Parallel() // it mostly waits
	rules := filepath.Join(testbed.Root(t), "utils/packaging/alerts.yml")
	testbed.Local(t).Must(t, testbed.NeedTool(t, "promtool"), "check", "rules", "--lint-fatal", rules)
	nodes := c.nodes[:3]
	for _, n := range nodes {
		n.start(t)
	}
	c.await(t, "joined", nodes...)
	config := testbed.WriteFile(t, "prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%s]
scrape_configs: [{job_name: railyard, static_configs: [{targets: ["10.0.0.1:9191", "10.0.0.2:9191", "10.0.0.3:9191"]}]}]
`, rules))
	c.admin.Start(t, testbed.NeedTool(t, "prometheus"), "--config.file", config,
		"--storage.tsdb.path", t.TempDir(), "--web.listen-address", "127.0.0.1:9090")
	series := func(query string) int {
		var reply struct {
			Data struct{ Result []json.RawMessage }
		}
		page := c.admin.Run(t, testbed.NeedTool(t, "curl"), "-s", "--noproxy", "*", "127.0.0.1:9090/api/v1/query",
			"--data-urlencode", "query="+query)
		_ = json.Unmarshal([]byte(page.Stdout), &reply) // it is empty until Prometheus listens
		return len(reply.Data.Result)
	}
	await := func(query string, count int) {
		t.Helper()
		testbed.WaitFor(t, query, func() bool {
			time.Sleep(200 * time.Millisecond)
			return series(query) == count
		})
	}
	firing := func(name string) string { return `ALERTS{alertstate="firing",alertname="Railyard` + name + `"}` }
	await("up == 1", 3)
	await(`railyard_ranks{state="joined"} == 6`, 1)
	await("ALERTS", 0)

	flap(t, c.network, nodes[0].Host, 2)
	await(firing("LinkFlapping"), 1)
	shortenCertificate(t, regexp.MustCompile(`ca_cert: (\S+)/`).FindStringSubmatch(c.transport)[1], 10*24*time.Hour)
	await(firing("CertificateExpiring"), 3)
	expectOutput(t, c.dmg(t, "-l", "10.0.0.[1-3]", "network", "check"), 0, "10.0.0.[1-3]: ", "[certificate-expiring]")

	nodes[2].stop(t, syscall.SIGKILL)
	await(firing("RanksDown"), 1)
	nodes[1].stop(t, syscall.SIGKILL)
	await(firing("NoQuorum"), 1)
	await(firing("ServerDown"), 2)
}
