package login

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

const liveConfig = "/etc/daos/daos_server.yml"

// stockConfig is a stock DAOS site's file. Its arguments are the provider, the timeout and a variable's value.
const stockConfig = `name: daos_server
mgmt_svc_replicas: [node1]
provider: %s
crt_timeout: %d
fabric_auth_key: hunter2-key
transport_config:
  ca_cert: /etc/daos/certs/daosCA.crt
  cert: /etc/daos/certs/server.crt
  key: /etc/daos/certs/server.key
engines:
- fabric_iface: rail0
  fabric_iface_port: 31416
  targets: 16
  env_vars: [UCX_RNDV_THRESH=%[3]d, UCX_SITE_TOKEN=hunter2-token, DATABASE_URL=hunter2-url]
  storage: [{class: ram, scm_mount: /mnt/daos0}]
- fabric_iface: rail1
  fabric_iface_port: 32416
  targets: 16
  env_vars: [UCX_RNDV_THRESH=%[3]d, UCX_SITE_TOKEN=hunter2-token]
  storage: [{class: ram, scm_mount: /mnt/daos1}]
`

func TestHostsWithNothingInstalled(t *testing.T) {
	testbed.SystemLibraries(t)
	r := newRig(t, 6)
	// Stock DAOS's program comes first on the PATH of one host.
	put(t, r.nodes[0], home+"/bin/daos_server", "755", "#!/bin/sh\ntouch ~/stock-was-run\n")
	put(t, r.nodes[0], home+"/.bashrc", "644", "PATH=~/bin:$PATH\n")
	all := func(words string) testbed.Result { return r.dmg(t, "-l node[1-6] "+words) }

	t.Run("without a config", func(t *testing.T) {
		expect(t, all("network scan -p ucx+tcp"), 0, "node[1-6]", "ucx+tcp rail0", "ucx+tcp rail1")
		const chosen = "node[1-6]: with no config, rail0 and rail1 were judged, with ucx+tcp ["
		expect(t, all("network check"), 0, "Checked 6 hosts: 0 errors", chosen)
		expect(t, all("network plan"), 0, "Engine 1: ucx+tcp on rail1", chosen)
		expect(t, all("network plan -p builtin+tcp --interfaces rail1"), 0, "Engine 0: builtin+tcp on rail1")
		expect(t, all("network check --interfaces rail7"), 1, "node[1-6]", "rail7")
		r.nodes[3].Must(t, "ip", "route", "add", "10.0.1.1", "dev", "mgmt0")
		r.network.SetCarrier(t, r.nodes[4], "rail1", false)
		const pulled = "error: node5: rail1 has no carrier"
		expect(t, all("network check"), 1, "[route-outside-fabric]", pulled)
		expect(t, all("network snapshot --dir bare"), 0)
		offline := r.admin.Run(t, r.asUser(testbed.Server(t), "network", "check", "--snapshot", "bare")...)
		expect(t, offline, 1, "[route-outside-fabric]", pulled)
		r.nodes[3].Must(t, "ip", "route", "del", "10.0.1.1")
		r.network.SetCarrier(t, r.nodes[4], "rail1", true)

		generated := r.dmg(t, "-l tester@node[1-6] config generate")
		expect(t, generated, 0, `- "node3:10001"`, "fabric_iface: rail0")
		if strings.Contains(generated.Stdout, "fabric_iface: mgmt0") {
			t.Errorf("the interface of the login was chosen:\n%s", generated.Stdout)
		}
	})

	t.Run("with live configs", func(t *testing.T) {
		healthy := fmt.Sprintf(stockConfig, "ucx+tcp", 60, 8192)
		for _, node := range r.nodes {
			put(t, node, liveConfig, "644", healthy)
		}
		expect(t, all("network check"), 0, "Checked 6 hosts: 0 errors")
		put(t, r.nodes[1], liveConfig, "644", fmt.Sprintf(stockConfig, "ucx+all", 60, 8192))
		put(t, r.nodes[2], liveConfig, "644", fmt.Sprintf(stockConfig, "ucx+tcp", 90, 8192))
		put(t, r.nodes[3], liveConfig, "644", fmt.Sprintf(stockConfig, "ucx+tcp", 60, 4096))
		drift := []string{"node2: provider is ucx+all", "node3: CRT_TIMEOUT is 90", "node4: UCX_RNDV_THRESH is 4096"}
		expect(t, all("network check"), 1, drift...)

		expect(t, all("network snapshot --dir snapshots"), 0, "snapshots/node1.json", "snapshots/node6.json")
		expect(t, r.admin.Run(t, r.asUser(testbed.Server(t), "network", "check", "--snapshot", "snapshots")...), 1, drift...)
		snapshots := r.admin.Sh(t, "cat "+home+"/snapshots/*")
		if strings.Contains(snapshots, "hunter2") || !strings.Contains(snapshots, "UCX_SITE_TOKEN") {
			t.Errorf("want the names of secrets without their values, got\n%.6000s", snapshots)
		}

		put(t, r.admin, home+"/one.yml", "600", healthy)
		expect(t, all("network check --server-config one.yml"), 0, "Checked 6 hosts: 0 errors")
		r.nodes[4].Must(t, "chmod", "0", liveConfig)
		expect(t, r.dmg(t, "-l node5 network check"), 1, "node5: cannot read the config", "--server-config")
	})

	t.Run("what stays behind", func(t *testing.T) {
		if left := r.processes(t); strings.Contains(left, "stdio") || strings.Contains(left, "BatchMode") {
			t.Errorf("dmg has ended, but these run:\n%s", left)
		}
		files := r.nodes[0].Sh(t, "cd "+home+"; find . -type f ! -path './.cache/railyard/probe/*' | sort")
		if words := strings.Fields(files); len(words) != 3 || !strings.HasPrefix(words[1], "./.cache/railyard/server-") {
			t.Errorf("want .bashrc, the cached program and bin/daos_server, got\n%s", files)
		}
	})
}

func TestALimitIsReportedAsTheLogins(t *testing.T) {
	r := newRig(t, 1)
	put(t, r.nodes[0], home+"/.bashrc", "644", "ulimit -l 64\n")
	expect(t, r.dmg(t, "-l node1 network check -p builtin+tcp"), 0, "this login may lock only 64 KiB")
}

// hostErrors gives the folded hosts of each error in the JSON of a scan.
func hostErrors(t *testing.T, result testbed.Result) map[string]string {
	t.Helper()
	var document struct {
		Response struct {
			HostErrors map[string]string `json:"host_errors"`
		}
	}
	if err := json.Unmarshal([]byte(result.Stdout), &document); err != nil {
		t.Fatal(err, result)
	}
	byHosts := map[string]string{}
	for message, hosts := range document.Response.HostErrors {
		byHosts[hosts] = message
	}
	return byHosts
}
