package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestWhateverFailsAStartFailsTheCheck(t *testing.T) {
	network := testbed.NewNetwork(t)
	const insecure = "transport_config: {allow_insecure: true}\n"
	expired, expiredTransport := certificates(t)
	shortenCertificate(t, expired, -time.Minute)
	for name, test := range map[string]struct {
		config string // DIR stands for the host's own folder
		plant  string
		want   finding.Code
	}{
		"no certificates":        {"transport_config: {ca_cert: DIR/ca, cert: DIR/crt, key: DIR/key}", "", "certificate"},
		"an expired certificate": {expiredTransport("server"), "", "certificate"},
		"no control interface":   {insecure + "control_iface: ctl0", "", "interface-unknown"},
		"a port that is held":    {insecure, "hold", "port-unavailable"},
		"a read-only disk":       {insecure, "mount -t tmpfs -o ro none DIR", "folder-unusable"},
		"a file for a folder":    {insecure + "control_log_file: DIR/file/log", "touch DIR/file", "folder-unusable"},
		"a folder for a log":     {insecure + "control_log_file: DIR/log", "mkdir -p DIR/railyard/log", "folder-unusable"},
		"a long socket path":     {insecure + "socket_dir: DIR/" + strings.Repeat("x", 100), "", "folder-unusable"},
		"a damaged membership":   {insecure, "mkdir DIR/railyard; echo { >DIR/railyard/membership.json", "state-unusable"},
	} {
		t.Run(name, func(t *testing.T) {
			h, dir := network.Host(t, "a"), shortDir(t)
			text := test.config + "\ncontrol_metadata: {path: DIR}\nprovider: builtin+tcp\nengines: [{fabric_iface: lo}]"
			file := testbed.WriteFile(t, "daos_server.yml", strings.ReplaceAll(text, "DIR", dir))
			if test.plant == "hold" {
				h.Start(t, testbed.NeedTool(t, "busybox"), "httpd", "-f", "-p", "10001", "-h", dir)
				h.WaitForPort(t, controlPort)
			} else {
				h.Sh(t, strings.ReplaceAll(test.plant, "DIR", dir))
			}
			before := h.Sh(t, "find "+dir)
			found := faults(t, h, testbed.Server(t), "-o", file)
			if h.Sh(t, "find "+dir) != before {
				t.Error("the check has made a file")
			}
			cause := expectCodes(t, found, test.want)[0]
			expectOutput(t, h.Run(t, testbed.Server(t), "start", "-o", file), 1, cause.Message)
		})
	}
}

func TestARunningServerDoesNotFailTheCheck(t *testing.T) {
	network := testbed.NewNetwork(t)
	certs, transport := certificates(t)
	for name, transport := range map[string]string{
		"with TLS": transport("server"), "without": "transport_config: {allow_insecure: true}\n",
	} {
		t.Run(name, func(t *testing.T) {
			h, dir := network.Host(t, "a"), shortDir(t)
			file := filepath.Join(dir, "daos_server.yml")
			text := fmt.Sprintf("%stelemetry_port: 9191\ncontrol_metadata: {path: %s}\nsocket_dir: %[2]s\n"+
				"provider: builtin+tcp\nengines: [{fabric_iface: lo}]", transport, dir)
			if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
			server := h.Start(t, testbed.Server(t), "start", "-o", file)
			server.WaitForOutput(t, "engine ready")
			expectCodes(t, faults(t, h, testbed.Server(t), "-o", file))

			edited := h.With("RAILYARD_CONTROL_LOG_FILE=" + file + "/log")
			expectCodes(t, faults(t, edited, testbed.Server(t), "-o", file), "folder-unusable")

			editedTo := func(old, changed string) string {
				return testbed.WriteFile(t, "daos_server.yml", strings.Replace(text, old, changed, 1))
			}
			expectCodes(t, faults(t, h, testbed.Server(t), "-o", editedTo("path: "+dir, "path: "+file)), "folder-unusable")
			expectCodes(t, faults(t, h, testbed.Server(t), "-o", editedTo("socket_dir: "+dir, "socket_dir: "+file)),
				"folder-unusable")
			h.Start(t, testbed.NeedTool(t, "busybox"), "httpd", "-f", "-p", "9192", "-h", dir)
			h.WaitForPort(t, 9192)
			expectCodes(t, faults(t, h, testbed.Server(t), "-o", editedTo("9191", "9192")), "port-unavailable")
			expectCodes(t, faults(t, h, testbed.Server(t), "-o", editedTo("telemetry_port: 9191", "port: 9192")),
				"port-unavailable")

			// Another user can neither see the lock on the state folder nor read the key.
			h.Must(t, "chmod", "755", dir)
			nobody := []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", testbed.Server(t)}
			result := h.Run(t, append(nobody, "network", "check", "-o", file)...)
			expectOutput(t, result, 0)
			if strings.Contains(result.Stdout, "may not read "+certs) != (name == "with TLS") {
				t.Error(result)
			}
			server.Signal(t, syscall.SIGTERM)
			expectOutput(t, server.Wait(t), 0)
			expectCodes(t, faults(t, h, testbed.Server(t), "-o", file))
		})
	}
}
