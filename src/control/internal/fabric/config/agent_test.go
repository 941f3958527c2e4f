package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

const everyAgentKey = `name: scratch
access_points: ['node[1-2]', 'node3:10002']
port: 10005
transport_config:
  allow_insecure: false
  ca_cert: /certs/ca.crt
  cert: /certs/agent.crt
  key: /certs/agent.key
runtime_dir: /run/daos_agent
log_file: /var/log/agent.log
control_log_mask: DEBUG
telemetry_port: 9192
telemetry_enabled: true
telemetry_retain: 1m
telemetry_enabled_procs: ^dfuse$
credential_config:
  cache_expiration: 1m
  client_user_map: {default: {user: nobody}}
disable_auto_evict: true
enable_evict_on_start: true
disable_caching: true
cache_expiration: 30
exclude_fabric_ifaces: [lo, ib1]
fabric_ifaces:
- numa_node: 1
  devices:
  - {iface: ib0, domain: mlx5_0}
  - {iface: ib1, domain: mlx5_1}
`

func parseAgent(text string) (*Agent, finding.List) {
	return ParseAgent(Source{Path: "f", Data: []byte(text)})
}

func TestAgentConfig(t *testing.T) {
	at := func(line int, name string) Value[string] {
		return Value[string]{name, finding.Position{Source: "f", Line: line}}
	}
	want := &Agent{
		Name: "scratch", AccessPoints: []string{"node1:10005", "node2:10005", "node3:10002"}, NoCache: true,
		Transport: Transport{CA: "/certs/ca.crt", Cert: "/certs/agent.crt", Key: "/certs/agent.key"},
		Exclude:   []Value[string]{at(23, "lo"), at(23, "ib1")},
		Devices:   []AgentDevice{{at(27, "ib0"), 1}, {at(28, "ib1"), 1}},
	}
	for name, text := range map[string]string{
		"plain":        everyAgentKey,
		"from Windows": "\ufeff" + strings.ReplaceAll(everyAgentKey, "\n", "\r\n"),
		"as typed":     strings.NewReplacer("true", "Yes ", "port:", "Port:").Replace(everyAgentKey),
	} {
		got, findings := parseAgent(text)
		if diff := cmp.Diff(want, got); diff != "" || findings.Err() != nil {
			t.Error(name, findings, diff)
		}
	}
	if !want.Allows("ib0") || want.Allows("ib1") || want.Allows("eth0") {
		t.Error("only ib0 is both listed and not excluded")
	}
}

func TestAgentDefaults(t *testing.T) {
	got, findings := parseAgent("# nothing\n")
	want := &Agent{Name: "daos_server", AccessPoints: []string{"localhost:10001"}, Transport: Transport{
		CA: "/etc/daos/certs/daosCA.crt", Cert: "/etc/daos/certs/agent.crt", Key: "/etc/daos/certs/agent.key",
	}}
	if diff := cmp.Diff(want, got); diff != "" || findings != nil {
		t.Error(findings, diff)
	}
}

func TestAgentErrorsNameTheirLine(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"mistyped key": {"\nacess_points: [a]", `f:2: unknown key "acess_points" (fix: did you mean access_points?)`},
		"bad port":     {"name: a\nport: 70000", `f:2: port cannot be "70000"`},
		"bad host":     {"access_points:\n- a\n- 'b[1-'", "f:3: "},
		"both lists":   {"include_fabric_ifaces: [a]\nexclude_fabric_ifaces: [b]", "f:2: exclude_fabric_ifaces cannot"},
		"no iface":     {"fabric_ifaces:\n- devices:\n  - domain: mlx5_0", "f:3: a device of fabric_ifaces has no iface"},
		"indentation":  {"allow_insecure: true", "(fix: indent it under transport_config)"},
	} {
		_, findings := parseAgent(c.text)
		if err := findings.Err(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// Stock's own file has every key behind a #, so it is also read with those taken away.
func TestRealAgentConfigs(t *testing.T) {
	dir := os.Getenv("RAILYARD_TEST_AGENT_CONFIGS")
	if dir == "" {
		t.Skip("needs RAILYARD_TEST_AGENT_CONFIGS, a folder of stock DAOS's daos_agent.yml files")
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*.yml"))
	if len(files) == 0 {
		t.Fatal("no .yml file is in", dir)
	}
	setting := regexp.MustCompile(`(?m)^#([a-z_]+:|-|  +[a-z_0-9]+:|  -)`)
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		// These two keys exclude each other.
		enabled := strings.Replace(setting.ReplaceAllString(string(data), "$1"), "\ninclude_fabric", "\n#", 1)
		for _, text := range []string{string(data), enabled} {
			if _, findings := parseAgent(text); findings.Err() != nil {
				t.Error(file, findings.Err())
			}
		}
	}
}

func FuzzParseAgent(f *testing.F) {
	f.Add(everyAgentKey)
	f.Add("fabric_ifaces: [&g {devices: [&d {<<: {iface: a}}, *d, x]}, *g]")
	f.Fuzz(func(t *testing.T, text string) {
		cfg, findings := parseAgent(text)
		for _, f := range findings {
			if f.Severity == finding.Error && (f.Fix == "" || f.Position.Source == "") {
				t.Fatalf("%+v lacks its fix or place", f)
			}
		}
		if findings.Err() == nil && (len(cfg.AccessPoints) == 0 || cfg.Name == "") {
			t.Fatalf("%+v passed", cfg)
		}
	})
}
