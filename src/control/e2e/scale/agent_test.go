package scale

import (
	"fmt"
	"slices"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// BenchmarkAgentExec is the time that daos_agent exec adds to a program, on a host with 8 interfaces and over TLS.
// A first run has neither the system's answer nor the library's.
func BenchmarkAgentExec(b *testing.B) {
	for _, provider := range []string{"ucx+all", "ofi+tcp;ofi_rxm"} {
		for _, c := range []struct {
			name, forget string
			target       float64
		}{{"warm", "", 0.10}, {"asking", "attach-*", 0.10}, {"first", "*", 1.2}} {
			b.Run(provider+"/"+c.name, func(b *testing.B) {
				h, certs := withVeths(b, testbed.NewNetwork(b), 8), generateCerts(b)
				startServer(b, h, certs,
					fmt.Sprintf("provider: %q\nengines: [{fabric_iface: v2, command: [/bin/sleep, infinity]}]", provider))
				config := testbed.WriteFile(b, "daos_agent.yml", transport(certs, "agent"))
				program := job{on: h, command: []string{testbed.NeedTool(b, "true")}, runs: 10}
				wrapped := program
				wrapped.command = slices.Concat([]string{testbed.Agent(b), "-o", config, "exec"}, program.command)
				testbed.WaitFor(b, "the system", func() bool { return h.Run(b, wrapped.command...).Status == 0 })
				if c.forget != "" {
					wrapped.prepare, wrapped.runs = []string{"sh", "-c", "rm -f /dev/shm/railyard-0/" + c.forget}, 3
				}
				costs := measure(b, wrapped, program, job{on: h, command: []string{testbed.NeedTool(b, "fi_info")}})
				report(b, "ms", costs[0].wallMs-costs[1].wallMs, costs[2].wallMs, c.target)
			})
		}
	}
}
