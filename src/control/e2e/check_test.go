package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// faults runs a check and returns its errors and warnings, apart from limits that a namespace cannot set.
func faults(t *testing.T, h *testbed.Host, command ...string) finding.List {
	t.Helper()
	return faultsOf(t, h, append(command, "-j", "network", "check")...)
}

// faultsOf is faults for a whole command line.
func faultsOf(t *testing.T, h *testbed.Host, command ...string) finding.List {
	t.Helper()
	var document struct {
		Response struct{ Findings finding.List }
	}
	result := h.Run(t, command...)
	if err := json.Unmarshal([]byte(result.Stdout), &document); err != nil || document.Response.Findings == nil {
		t.Fatal(err, result)
	}
	findings := document.Response.Findings
	if (findings.Err() != nil) != (result.Status == 1) {
		t.Fatal(result)
	}
	return slices.DeleteFunc(findings, func(f finding.Finding) bool {
		return f.Severity == finding.Info || f.Code == "socket-buffers" || f.Code == "map-count"
	})
}

// expectCodes returns the findings, which must have exactly these codes.
func expectCodes(t *testing.T, findings finding.List, codes ...finding.Code) []finding.Finding {
	t.Helper()
	if !slices.EqualFunc(findings, codes, func(f finding.Finding, code finding.Code) bool { return f.Code == code }) {
		t.Fatalf("got %+v, want %s", []finding.Finding(findings), codes)
	}
	return findings
}

func TestPastingAFixClearsItsFinding(t *testing.T) {
	const hostile = `$(>pwned);'x.1`
	testbed.NeedTool(t, "sysctl")
	network := testbed.NewNetwork(t)
	h := network.Host(t, "a")
	network.Plug(t, h, "eth0", "switch", "10.0.0.1/24")
	network.Plug(t, h, "eth1", "switch", "10.0.1.1/24")
	h.Sh(t, "sysctl -w net.ipv4.conf.all.rp_filter=1 net.ipv4.conf.all.arp_ignore=0 net.ipv4.conf.all.accept_local=0")
	h.Must(t, "ip", "link", "set", "dev", "eth1", "down", "name", hostile)
	file := testbed.WriteFile(t, "daos_server.yml",
		fmt.Sprintf("provider: builtin+tcp\nengines: [{fabric_iface: eth0}, {fabric_iface: %q}]", hostile))
	check := func() finding.List {
		return faultsOf(t, h, testbed.Server(t), "-j", "network", "check", "-i", "-o", file)
	}
	paste := func(codes ...finding.Code) {
		t.Helper()
		for _, f := range expectCodes(t, check(), codes...) {
			h.Sh(t, f.Fix+"\ntest ! -e pwned")
		}
		testbed.WaitFor(t, "the findings to clear", func() bool {
			return !slices.ContainsFunc(check(), func(f finding.Finding) bool { return slices.Contains(codes, f.Code) })
		})
	}
	paste("link-down")
	paste("subnet-sysctl")
	h.Must(t, "ip", "address", "flush", "dev", hostile)
	paste("no-address")
	h.Must(t, "ip", "link", "set", "dev", hostile, "mtu", "1400")
	paste("mtu-differs")
	h.Must(t, "ip", "address", "flush", "dev", hostile)
	h.Must(t, "ip", "address", "add", "10.0.0.2/24", "dev", hostile)
	paste("subnet-route")
}

func TestDriftAcrossServers(t *testing.T) {
	network := testbed.NewNetwork(t)
	var hosts []*testbed.Host
	for i, timeout := range []string{"60", "60", "120"} {
		h := network.Host(t, fmt.Sprint("node", i))
		network.Plug(t, h, "eth0", "switch", fmt.Sprintf("10.0.0.%d/24", i+1))
		config := engineConfig{Provider: "builtin+tcp", Iface: "eth0", Env: []string{"CRT_TIMEOUT=" + timeout}}
		config.start(t, h).WaitForOutput(t, "joined the system")
		hosts = append(hosts, h)
	}
	dmg := func(list string) []string { return []string{testbed.Dmg(t), "-i", "-l", list} }
	expectOutput(t, hosts[0].Run(t, append(dmg("10.0.0.[1-3]"), "network", "plan")...), 1, "10.0.0.[1-2] ---",
		"10.0.0.3: CRT_TIMEOUT is 120, but 60 on 2 hosts")
	expectCodes(t, faults(t, hosts[0], dmg("10.0.0.[1-2]")...))

	expectOutput(t, hosts[0].Run(t, append(dmg("10.0.0.[1-2]"), "network", "check")...), 0,
		"info: 10.0.0.[1-2]: each of these servers is a system of its own")

	hosts[1].Sh(t, "ip link set dev eth0 mtu 1400")
	findings := expectCodes(t, faults(t, hosts[0], dmg("10.0.0.[1-3]")...), "contract-differs", "mtu-differs")
	if findings[1].Hosts != "10.0.0.2" {
		t.Fatal(findings[1].Hosts)
	}
	hosts[1].Sh(t, findings[1].Fix)
	expectCodes(t, faults(t, hosts[0], dmg("10.0.0.[1-2]")...))

	generated := hosts[0].Must(t, append(dmg("10.0.0.[1-3]"), "config", "generate")...)
	expectOutput(t, hosts[2].Run(t, testbed.Server(t), "network", "plan", "-o",
		testbed.WriteFile(t, "generated.yml", generated)), 0, "on eth0")
	if !strings.Contains(generated, `"10.0.0.3:10001"`) {
		t.Error(generated)
	}
	result := hosts[0].Run(t, append(dmg("10.0.0.[1-2],10.0.0.3:1"), "config", "generate")...)
	if result.Status != 1 || result.Stdout != "" {
		t.Error("a config for only some of the hosts:", result)
	}
}

func TestAStartWaitsForItsLinkAndLogsItsChanges(t *testing.T) {
	network := testbed.NewNetwork(t)
	h := network.Host(t, "a")
	network.Plug(t, h, "eth0", "switch", "10.0.0.1/24")
	network.SetCarrier(t, h, "eth0", false)
	config := engineConfig{Provider: "builtin+tcp", Iface: "eth0", Fabric: "link_wait: 2s"}
	expectOutput(t, h.Run(t, testbed.Server(t), "start", "-o", config.write(t)), 1, "waiting for the fabric",
		"eth0 has no carrier")

	config.Fabric = ""
	server := h.Start(t, testbed.Server(t), "start", "-o", config.write(t))
	server.WaitForOutput(t, "waiting for the fabric")
	network.SetCarrier(t, h, "eth0", true)
	server.WaitForOutput(t, "engine ready")
	network.SetCarrier(t, h, "eth0", false)
	server.WaitForOutput(t, `msg="a planned link is down" link=eth0`)
	network.SetCarrier(t, h, "eth0", true)
	server.WaitForOutput(t, `msg="a planned link has changed, and is up" link=eth0`)
}

func TestMetricsAndLogFiles(t *testing.T) {
	port, logs := testbed.FreePort(t), t.TempDir()
	server, address := startOnLoopback(t, fmt.Sprintf(`transport_config: {allow_insecure: true}
telemetry_port: %d
control_log_file: %s/control.log
control_log_json: true
provider: builtin+tcp
fabric_auth_key: s3cret
engines:
  - fabric_iface: lo
    log_file: %[2]s/engine.log
    command: [/bin/sh, -c, 'echo key $D_PROVIDER_AUTH_KEY; test -e %[2]s/ran && exec /bin/sleep 600; : >%[2]s/ran']
`, port, logs))
	server.WaitForOutput(t, "engine restarting")
	for _, question := range []string{"plan", "check"} {
		out := testbed.Local(t).Must(t, testbed.Dmg(t), "-i", "-l", address, "-j", "network", question)
		if strings.Contains(out, "s3cret") {
			t.Error(out)
		}
	}
	testbed.WaitFor(t, "every metric", func() bool {
		url := fmt.Sprintf("http://127.0.0.1:%d/metrics", port)
		reply := must(http.Get(url)) //nolint:bodyclose // must hides the Close below
		defer reply.Body.Close()
		page := string(must(io.ReadAll(reply.Body)))
		return !slices.ContainsFunc([]string{
			`railyard_link_up{link="lo"} 1`, `railyard_engine_state{engine="0",state="ready"} 1`,
			`railyard_engine_restarts_total{engine="0"} 1`,
			`railyard_findings{code="setting-has-no-effect",severity="warning"} 1`, `railyard_raft_state{state="leader"} 1`,
			`railyard_rpcs_total{code="OK",method="/railyard.v1.Network/Check"} 1`,
		}, func(line string) bool { return !strings.Contains(page, line+"\n") })
	})
	server.Signal(t, syscall.SIGTERM)
	expectOutput(t, server.Wait(t), 0)
	written := testbed.Local(t).Sh(t,
		"cd "+logs+"; test ! -e control.log; test ! -e engine.log; grep -c key railyard/engine.log; cat railyard/*.log")
	if strings.Contains(written, "s3cret") || !strings.Contains(written, `"code":"setting-has-no-effect"`) {
		t.Error(written)
	}
}

// A guest that has taken the check's advice is healthy, and the config that it generates carries traffic.
func (g cabledGuests) testGenerated(t *testing.T, libs testbed.Libraries) {
	check := []string{"network", "check", "-i"}
	if !libs.Current() { // its only fix is a newer UCX
		check = append(check, "--ignore", "rails-unused")
	}
	var servers []*testbed.Process
	for _, guest := range []*testbed.Guest{g.client, g.server} {
		h := guest.With(libs.Env()...)
		text := h.Must(t, testbed.Server(t), "config", "generate", "-r", "10.0.2.1")
		if !strings.Contains(text, "provider: ucx+all") || strings.Count(text, "pinned_numa_node") != 2 {
			t.Fatal(text)
		}
		file := testbed.WriteFile(t, "generated.yml", text)
		checkHost := slices.Concat([]string{testbed.Server(t), "-o", file}, check)
		advice := h.Must(t, checkHost...)
		for _, fix := range regexp.MustCompile(`fix: (.*)`).FindAllStringSubmatch(advice, -1) {
			h.Sh(t, fix[1])
		}
		expectOutput(t, h.Run(t, append(checkHost, "-j")...), 0, `"findings": []`)
		servers = append(servers, guest.With("RAILYARD_CONTROL_METADATA_PATH=/run/"+rand.Text()).Start(t, testbed.Server(t),
			"start", "-i", "-o", file))
	}
	dmg := func(args ...string) testbed.Result {
		return g.client.Run(t, append([]string{testbed.Dmg(t), "-i"}, args...)...)
	}
	testbed.WaitFor(t, "all to join", func() bool {
		return strings.Contains(dmg("system", "query").Stdout, "[0-3] Joined")
	})
	expectOutput(t, dmg(append(check, "-l", "10.0.2.[1-2]")...), 0, "2 hosts: 0 errors, 0 warnings")
	// The guests are cabled NIC to NIC, and with an old UCX each engine has only its own port for puts and gets.
	isolated := fmt.Sprint("--isolated-rails=", !libs.Current())
	expectOutput(t, dmg("network", "test", "--duration", "10ms", "--pair-timeout", "1m", isolated), 0)
	for _, server := range slices.Backward(servers) {
		server.Signal(t, syscall.SIGTERM)
		expectOutput(t, server.Wait(t), 0)
	}
}
