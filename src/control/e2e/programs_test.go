package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

const controlPort = 10001

// engineConfig is a daos_server.yml with one engine and no TLS.
type engineConfig struct {
	Provider, Iface string
	Fabric          string // the keys under "fabric", in flow style: "multirail: false"
	Env, Command    []string
}

func (c engineConfig) write(t *testing.T) string {
	t.Helper()
	list := func(words []string) []byte {
		text, _ := json.Marshal(append([]string{}, words...)) // JSON is YAML
		return text
	}
	// Namespace hosts and guests have a /dev/shm of their own, which goes with them.
	return testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf(`
transport_config: {allow_insecure: true}
socket_dir: %[1]s
control_metadata: {path: %[1]s}
provider: %q
fabric: {%s}
engines:
  - fabric_iface: %q
    fabric_iface_port: 31416
    env_vars: %s
    command: %s
`, filepath.Join("/dev/shm", rand.Text()), c.Provider, c.Fabric, c.Iface, list(c.Env), list(c.Command)))
}

// start starts a server on a namespace host or guest, and waits until it listens.
func (c engineConfig) start(t *testing.T, h *testbed.Host) *testbed.Process {
	t.Helper()
	server := h.Start(t, testbed.Server(t), "start", "-o", c.write(t))
	h.WaitForPort(t, controlPort)
	return server
}

// plan returns the engine's environment, sorted, as a shell reads it from `network plan --format env`.
func (c engineConfig) plan(t *testing.T, h *testbed.Host) []string {
	t.Helper()
	file := testbed.WriteFile(t, "env", h.Must(t, testbed.Server(t), "network", "plan", "-o", c.write(t), "--engine", "0",
		"--format", "env"))
	return splitEnviron(testbed.Local(t).Must(t, "env", "-i", "sh", "-ac", `. "$0"; unset PWD; exec env -0 -u _ -u SHLVL`,
		file))
}

func splitEnviron(environ string) []string {
	return slices.Sorted(strings.SplitSeq(strings.TrimSuffix(environ, "\x00"), "\x00"))
}

// only is a command line that runs command with env and nothing else.
func only(env []string, command ...string) []string {
	return slices.Concat([]string{"env", "-i"}, env, command)
}

// scanEntry is a provider on an interface, in the JSON of a scan.
type scanEntry struct {
	Provider, Device, Domain string
	NumaNode                 int
	Transports               []string
}

type scanResult []scanEntry

// scanHost scans a host without a server.
func scanHost(t *testing.T, h *testbed.Host, provider string) scanResult {
	t.Helper()
	return parseScan(t, h.Must(t, testbed.Server(t), "-j", "network", "scan", "--ignore-config", "-p", provider))
}

func parseScan(t *testing.T, output string) (entries scanResult) {
	t.Helper()
	var document struct {
		Response struct {
			HostFabrics map[string]struct {
				HostFabric struct{ Interfaces []scanEntry }
			}
		}
	}
	if err := json.Unmarshal([]byte(output), &document); err != nil {
		t.Fatalf("%v in %s", err, output)
	}
	for _, hosts := range document.Response.HostFabrics {
		entries = append(entries, hosts.HostFabric.Interfaces...)
	}
	return entries
}

// domains maps each interface that offers provider to its device name.
func (r scanResult) domains(provider string) map[string]string {
	domains := map[string]string{}
	for _, entry := range r {
		if entry.Provider == provider {
			domains[entry.Device] = entry.Domain
		}
	}
	return domains
}
