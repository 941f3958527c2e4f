package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

const renewalConfig = `provider: builtin+tcp
mgmt_svc_replicas: [node1, node2, node3]
engines:
  - fabric_iface: eth0
    command: [/bin/sh, -c, 'echo $$ >>/run/launches; exec sleep infinity']
`

// The manual's own commands replace every file, while each host queries the system in a loop.
func TestCertificatesAreRenewedWithNoOutage(t *testing.T) {
	testbed.Long(t)
	_, procedure, _ := strings.Cut(testbed.Page(t, "docs/reference/security.md"), "## Renew or revoke")
	steps := blocks(procedure, "sh")
	hosts := threeHosts(t)
	old, oldTransport := certificates(t)
	config := testbed.WriteFile(t, "daos_server.yml", renewalConfig)
	var servers, loops []*testbed.Process
	for _, h := range hosts {
		h.Sh(t, "mkdir /etc/daos; cp -rp "+old+" /etc/daos/certs")
		servers = append(servers, h.Start(t, testbed.Server(t), "start", "-o", config))
	}
	for _, h := range hosts {
		awaitThreeRanks(t, h)
		loop := `until [ -e /run/done ]; do dmg system query | grep -F '[0-2] Joined'; done`
		loops = append(loops, h.Start(t, shell(t, loop)...))
	}
	awaitQueries := func(loop *testbed.Process) {
		before := strings.Count(loop.Stdout(), "\n")
		testbed.WaitFor(t, "two more queries", func() bool {
			if loop.Exited() {
				t.Fatalf("a query failed: %v", loop.Wait(t))
			}
			return strings.Count(loop.Stdout(), "\n") >= before+2
		})
	}

	work := t.TempDir()
	hosts[0].Must(t, shell(t, "cd "+work+"\n"+steps[0])...)
	for _, step := range steps[1:] {
		for i, h := range hosts {
			h.Must(t, shell(t, "cd "+work+"\n"+step)...)
			awaitQueries(loops[i])
			h.Must(t, testbed.Dmg(t), "-l", "node[1-3]", "network", "plan") // a new connection to every server
		}
	}

	// This admin trusts the new servers, so only its own old certificate can be the cause.
	transport := strings.Replace(oldTransport("admin"), old, filepath.Join(work, "new"), 1)
	oldAdmin := testbed.WriteFile(t, "daos_control.yml", transport)
	for i, h := range hosts {
		h.Must(t, "touch", "/run/done")
		expectOutput(t, loops[i].Wait(t), 0)
		if launches := h.Sh(t, "kill -0 $(cat /run/launches); cat /run/launches"); strings.Count(launches, "\n") != 1 {
			t.Errorf("the engine of %s was started again: %q", h.Name, launches)
		}
		expectOutput(t, h.Run(t, testbed.Dmg(t), "-o", oldAdmin, "system", "query"), 1)
		servers[i].WaitForOutput(t, "refused a certificate")
		servers[i].WaitForOutput(t, "read the changed certificate files")
	}
	servers[0].WaitForOutput(t, "closed the connections to servers under a former certificate")

	// The servers that never restarted must now call, and be called, under the new set.
	servers[0].Signal(t, syscall.SIGTERM)
	servers[0].Wait(t)
	hosts[0].Start(t, testbed.Server(t), "start", "-o", config).WaitForOutput(t, "listening")
	for _, h := range hosts {
		awaitThreeRanks(t, h)
	}
}

func TestAWrongKeyTypeIsRefused(t *testing.T) {
	testbed.Long(t)
	result := testbed.Local(t).Run(t, testbed.Server(t), "certs", "generate", "--dir", "x", "--key-type", "dsa")
	expectOutput(t, result, 2, `"dsa"`, "use ecdsa or rsa")
}

// Stock DAOS's real programs and ours each talk to the other's under a generated set, at step 1 of a renewal.
func TestStockDAOSAcceptsAnRSASet(t *testing.T) {
	h := stockHost(t)
	certs, renewed := t.TempDir(), t.TempDir()
	h.Must(t, testbed.Server(t), "certs", "generate", "--dir", certs, "--key-type", "rsa")
	h.Must(t, testbed.Server(t), "certs", "generate", "--dir", renewed, "--renew", certs+"/daosCA.crt")
	transport := func(dir, role string) string {
		const format = "transport_config: {ca_cert: %s/daosCA-both.crt, cert: %s/%s.crt, key: %[2]s/%[3]s.key%s}\n"
		clients := ""
		if role == "server" {
			clients = ", client_cert_dir: " + dir + "/clients"
		}
		return fmt.Sprintf(format, renewed, dir, role, clients)
	}
	control := testbed.WriteFile(t, "daos_control.yml", "hostlist: [127.0.0.1]\n"+transport(renewed, "admin"))
	scanWithBoth := func(t *testing.T) {
		for _, dmg := range []string{testbed.Dmg(t), stockProgram(t, "dmg")} {
			expectOutput(t, h.Run(t, dmg, "-o", control, "network", "scan", "-p", "ucx+tcp"), 0, "v0")
		}
	}

	t.Run("stock server", func(t *testing.T) {
		config := strings.Replace(fmt.Sprintf(idleStockConfig, shortDir(t)),
			"transport_config: {allow_insecure: true}\n", transport(certs, "server"), 1)
		file := testbed.WriteFile(t, "daos_server.yml", config)
		server := h.Start(t, ownProcesses(stockProgram(t, "daos_server"), "start", "-o", file)...)
		server.WaitForOutput(t, "listening on")
		scanWithBoth(t)
	})
	t.Run("our server", func(t *testing.T) {
		config := fmt.Sprintf("port: 10002\nsocket_dir: %s\ncontrol_metadata: {path: %[1]s}\n", shortDir(t)) +
			"provider: ucx+tcp\nengines: [{fabric_iface: v0}]\n" + transport(certs, "server")
		h.Start(t, testbed.Server(t), "start", "-o", testbed.WriteFile(t, "daos_server.yml", config)).
			WaitForOutput(t, "engine ready")
		h.Must(t, "sed", "-i", "1i port: 10002", control)
		scanWithBoth(t)
		agent := testbed.WriteFile(t, "daos_agent.yml",
			"access_points: ['127.0.0.1:10002']\nport: 10002\n"+transport(certs, "agent"))
		expectOutput(t, h.Run(t, stockProgram(t, "daos_agent"), "-o", agent, "dump-attachinfo"), 0, "daos_server")
	})
}
