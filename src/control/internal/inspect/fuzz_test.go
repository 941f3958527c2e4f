package inspect

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

// A snapshot and the config in it may come from anywhere, and go through every rule.
func FuzzCheckOfASnapshot(f *testing.F) {
	const routes = `{"rules":[{"priority":1,"action":"lookup","table":254,"tcp":true}],` +
		`"routes":[{"table":254,"to":"10.0.0.0/8","hops":[{"interface":"eth1"}]}]}`
	for _, file := range []string{
		"", "{provider: ucx+all, engines: [{fabric_iface: eth0, env_pass_through: [CRT_TIMEOUT]}]}",
		"{provider: ofi+tcp, engines: [{fabric_iface: eth0}, {fabric_iface: eth1}]}",
	} {
		facts := synthetic.TwoRoCERails().WithLibraries("1.22.0", "2.6")
		facts.Config, facts.Passed = file, []host.Passed{{Name: "CRT_TIMEOUT", Digest: "digest 1234", Shared: true}}
		if err := json.Unmarshal([]byte(routes), &facts.Routing); err != nil {
			f.Fatal(err)
		}
		document, _ := json.Marshal(facts.Snapshot())
		f.Add(document)
	}
	empty, _ := parseConfig(config.Source{})
	f.Fuzz(func(t *testing.T, document []byte) {
		facts, err := host.ReadSnapshot(bytes.NewReader(document))
		if err != nil {
			return
		}
		h, _ := Target{StoredConfig: true}.Configure(captured(empty, facts), nil)
		report, _ := h.Check(t.Context(), false)
		report.Hosts = []string{"a"}
		twin := report
		twin.Hosts, twin.Machine = []string{"b"}, "b"
		for _, found := range check.Across([]check.Report{report, twin}) {
			if found.Code == "" || found.Message == "" || found.Hosts == "" {
				t.Errorf("a finding is incomplete: %#v", found)
			}
		}
	})
}
