package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// stockProgram returns one of stock DAOS's real programs, or skips the test.
func stockProgram(t *testing.T, name string) string {
	t.Helper()
	testbed.Long(t)
	dir := os.Getenv("RAILYARD_TEST_DAOS")
	if dir == "" {
		t.Skip("needs RAILYARD_TEST_DAOS, the folder with stock DAOS's programs")
	}
	return filepath.Join(dir, name)
}

// stockHost has one interface, and finds stock DAOS's helper on its PATH.
func stockHost(t *testing.T) *testbed.Host {
	t.Helper()
	path := filepath.Dir(stockProgram(t, "daos_server")) + ":" + os.Getenv("PATH")
	network := testbed.NewNetwork(t)
	h := network.Host(t, "node")
	network.Plug(t, h, "v0", "fabric", "10.99.0.1/24")
	return h.With("PATH=" + path)
}

// ownProcesses is a command line that sees no other process of this machine.
func ownProcesses(command ...string) []string {
	return append([]string{"unshare", "--pid", "--fork", "--kill-child", "--mount-proc"}, command...)
}

const engineOnLoopback = "provider: builtin+tcp\nengines: [{fabric_iface: lo}]\n"

// Stock daos_server compares its name with the base name of the first word of every command line.
func TestNoProcessHasTheNameOfStockServer(t *testing.T) {
	server, _ := startOnLoopback(t, "transport_config: {allow_insecure: true}\n"+engineOnLoopback)
	server.WaitForOutput(t, "engine ready")
	family := []string{strconv.Itoa(server.PID)}
	for i := 0; i < len(family); i++ {
		line := must(os.ReadFile("/proc/" + family[i] + "/cmdline"))
		if first, _, _ := strings.Cut(string(line), "\x00"); filepath.Base(first) == "daos_server" {
			t.Errorf("stock DAOS would not start beside %q", line)
		}
		for _, list := range must(filepath.Glob("/proc/" + family[i] + "/task/*/children")) {
			children, _ := os.ReadFile(list) // the thread may have ended
			family = append(family, strings.Fields(string(children))...)
		}
	}
	if len(family) < 3 {
		t.Errorf("want the server, its keeper and its engine, got %v", family)
	}
}

func TestRealStockServerRunsBesideOurs(t *testing.T) {
	h := stockHost(t)
	ours := testbed.WriteFile(t, "daos_server.yml",
		fmt.Sprintf("port: 10002\nsocket_dir: %s\ncontrol_metadata: {path: %[1]s}\n%s", shortDir(t), engineOnLoopback))
	stock := testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf(idleStockConfig, shortDir(t)))
	script := `"$0" start -i -o "$1" 2>log &
		until grep -q 'engine ready' log; do kill -0 $!; sleep 0.1; done
		"$2" network scan --ignore-config
		"$2" start -o "$3" >stock.log 2>&1 &
		until grep 'listening on' stock.log; do kill -0 $! || { cat stock.log; exit 1; }; sleep 0.1; done`
	command := ownProcesses("sh", "-ec", script, testbed.Server(t), ours, stockProgram(t, "daos_server"), stock)
	expectOutput(t, h.Run(t, command...), 0, "ucx+tcp", "v0", "listening on")
}

// idleStockConfig makes stock daos_server serve and wait for a format. It leaves the machine's hugepages alone.
const idleStockConfig = `control_iface: lo
mgmt_svc_replicas: [127.0.0.1]
provider: ucx+tcp
socket_dir: %[1]s
disable_hugepages: true
disable_vmd: true
system_ram_reserved: 2
transport_config: {allow_insecure: true}
engines:
- targets: 1
  nr_xs_helpers: 0
  fabric_iface: v0
  fabric_iface_port: 21416
  log_file: %[1]s/engine.log
  storage: [{class: ram, scm_mount: %[1]s/scm, scm_size: 4}]
`

func TestScanningARealStockServer(t *testing.T) {
	h := stockHost(t)
	file := testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf(idleStockConfig, shortDir(t)))
	h.Start(t, ownProcesses(stockProgram(t, "daos_server"), "start", "-o", file)...).WaitForOutput(t, "listening on")
	scan := func(provider string) testbed.Result {
		return h.Run(t, testbed.Dmg(t), "-i", "-l", "127.0.0.1", "--timeout", "1m", "network", "scan", "-p", provider)
	}
	expectOutput(t, scan("ucx+all"), 0, "ucx+all", "v0")
	expectOutput(t, scan("ucx+tcp"), 0, "ucx+tcp", "v0")
	expectOutput(t, scan("ucx+dc_x"), 1, "no interface offers ucx+dc_x")
}

const noStorage = "this server is Railyard, which manages only the network and the engines"

func TestRealStockDmgIsToldThatThereIsNoStorage(t *testing.T) {
	h := stockHost(t)
	file := testbed.WriteFile(t, "daos_server.yml",
		fmt.Sprintf("socket_dir: %s\ncontrol_metadata: {path: %[1]s}\n%s", shortDir(t), engineOnLoopback))
	h.Start(t, testbed.Server(t), "start", "-i", "-o", file).WaitForOutput(t, "engine ready")
	for _, command := range []string{
		"storage scan", "storage query usage", "storage query list-devices",
		"pool list", "pool query tank", "pool create --size 10GB tank", "pool destroy tank",
		"config generate --net-class ethernet",
	} {
		t.Run(command, func(t *testing.T) {
			result := h.Run(t, append([]string{stockProgram(t, "dmg"), "-i"}, strings.Fields(command)...)...)
			output := result.Stdout + result.Stderr
			t.Log(output)
			if result.Status == 0 || !strings.Contains(output, noStorage) || strings.Contains(output, "rpc error") {
				t.Error(result)
			}
		})
	}
}

func TestRealStockDmgControlsTheRanks(t *testing.T) {
	h := stockHost(t)
	site := siteCertificates(t)
	file := testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf("socket_dir: %s\ncontrol_metadata: {path: %[1]s}\n%s%s",
		shortDir(t), engineOnLoopback, transportConfig(site, site, "server")))
	h.Start(t, testbed.Server(t), "start", "-o", file).WaitForOutput(t, "engine ready")
	control := testbed.WriteFile(t, "daos_control.yml", transportConfig(site, site, "admin"))
	dmg := func(command string) testbed.Result {
		return h.Run(t, append([]string{stockProgram(t, "dmg"), "-o", control}, strings.Fields(command)...)...)
	}
	for _, step := range []struct{ command, state string }{
		{"system leader-query", "Joined"},
		{"system stop", "Stopped"},
		{"system start", "Joined"},
		{"system exclude --ranks 0", "AdminExcluded"},
		{"system clear-exclude --ranks 0", "Excluded"},
	} {
		expectOutput(t, dmg(step.command), 0)
		expectOutput(t, dmg("system query"), 0, " "+step.state)
	}
	// This is where the advice of stock's `storage format` leads.
	expectOutput(t, dmg("system erase"), 1, noStorage)
}

func TestStorageCallsGetAFaultThatStockDmgPrints(t *testing.T) {
	_, address := startOnLoopback(t, "transport_config: {allow_insecure: true}\n")
	conn := must(rpc.Dial(address, nil))
	defer conn.Close()
	for method, want := range map[string]rpc.Code{
		"/ctl.CtlSvc/StorageScan":     "no-storage",
		"/mgmt.MgmtSvc/PoolCreate":    "no-storage",
		"/railyard.v1.Network/Future": rpc.CodeUnimplemented,
	} {
		err := conn.Invoke(t.Context(), method, &emptypb.Empty{}, &emptypb.Empty{})
		if rpc.CodeOf(err) != want {
			t.Errorf("%s gives %v", method, err)
		}
	}
}
