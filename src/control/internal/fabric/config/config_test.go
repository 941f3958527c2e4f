package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

func parse(text string) (*Server, finding.List) {
	return ParseServer(Source{Path: "f", Data: []byte(text)})
}

const clean = `name: cluster
port: 10002
provider: ofi+verbs
disable_srx: true
mgmt_svc_replicas: ['node[1-2]', 'node9:7']
transport_config:
  allow_insecure: true
fabric:
  multirail: true
  rails: [ib0, ib1]
  traffic_class: 160
  multithreaded_registration: off
  link_wait: 90s
engines:
  - fabric_iface: ib0
    fabric_iface_port: 31416
    env_vars:
      - Mixed_Case=a=b
    command: [/bin/engine, ' two words ', '']
    ready: notify
`

func TestEveryValueArrives(t *testing.T) {
	s, findings := parse(clean)
	e := s.Engines[0]
	got := fmt.Sprintf("%v", []any{findings, s.Name, s.Port, s.Replicas, s.Transport.Insecure, s.Transport.Key, e.Provider, e.DisableSRX.V, e.IfacePort,
		e.Env, fmt.Sprintf("%q", e.Command.V), e.Notify, len(s.Fabric.Rails), s.Fabric.TrafficClass.V, s.Fabric.MultithreadedRegistration.V, s.Fabric.LinkWait})
	want := `[ cluster 10002 [node1:10002 node2:10002 node9:7] true /etc/daos/certs/server.key {ofi+verbs;ofi_rxm f:3} true {31416 f:16} ` +
		`[{Mixed_Case a=b f:18}] ["/bin/engine" " two words " ""] true 2 160 off 1m30s]`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestDefaults(t *testing.T) {
	for _, text := range []string{"", "# only a comment\n", "---\n...\n", "engines:\nfabric:\nport:\nprovider: ''\n"} {
		s, findings := parse(text)
		f := s.Fabric
		if findings != nil || s.Port != 10001 || s.Transport.Insecure || !f.Multirail.V || f.TrafficClass.V != SystemClass || !f.NetOnlyAddresses || f.LinkWait != time.Minute {
			t.Errorf("%q gives %+v, %v", text, s, findings)
		}
	}
}

func TestFilesAsPeopleSaveAndTypeThem(t *testing.T) {
	want, _ := parse(clean)
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"BOM":          "\ufeff" + clean,
		"UTF-16":       "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"CRLF":         edit("\n", "\r\n"),
		"stray spaces": edit("\n", "  \n", "provider:", "provider :  ", "Mixed_Case=", "Mixed_Case = ", "ib0\n", "'ib0\u00a0'\n"),
		"letter case":  edit("provider: ofi+verbs", "Provider: OFI+Verbs", "true", "TRUE", "off", "Off", "notify", "Notify", "fabric:", "FABRIC:"),
		"yes and on":   edit("srx: true", "srx: yes", "insecure: true", "insecure: on", "multirail: true", "multirail: y", "off", "false"),
		"quotes":       edit("10002", `"10002"`, "true", "'true'"),
		"hex":          edit("160", "0xA0"),
		"old names":    edit("engines", "servers", "mgmt_svc_replicas", "access_points"),
		"lone values":  edit("[ib0, ib1]", "ib0, ib1", "['node[1-2]', 'node9:7']", "node[1-2],node9:7", "90s", "90"),
		"dotted keys":  edit("transport_config:\n  allow", "transport_config.allow"),
		"a merge":      edit("  - fabric_iface: ib0\n", "  - <<: {fabric_iface: ib0, fabric_iface_port: 1}\n"),
		"markers":      "---\n" + clean + "---\n",
	} {
		got, findings := parse(text)
		if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(finding.Position{})); diff != "" || findings != nil {
			t.Errorf("%s: %v\n%s", name, findings, diff)
		}
	}
}

func TestEachErrorHasItsLineAndFix(t *testing.T) {
	const engine = "provider: ucx+all\nengines:\n- fabric_iface: ib0\n"
	for text, want := range map[string]string{
		"port: 70000":                                    `f:1: port cannot be "70000" (fix: write a whole number from 1 to 65535)`,
		"port: 010001":                                   "octal",
		"port: [1]":                                      "single value",
		"\nprovder: ucx+all":                             `f:2: unknown key "provder" (fix: did you mean provider?)`,
		"provider: ucx+al":                               "did you mean ucx+all?",
		"nr_hugepage: 4":                                 "did you mean nr_hugepages?",
		"allow_insecure: true":                           "indent it under transport_config",
		"fabric: {multi_rail: no}":                       "did you mean multirail?",
		"fabric: {multirail: maybe}":                     "true or false",
		"fabric: {traffic_class: 256}":                   "0 to 255",
		"fabric: {multirail: no, rails: [ib0]}":          "multirail is false",
		"fabric: fast":                                   "`key: value` lines",
		"port: 1\nPort: 2":                               "f:2: port is set twice, first at f:1",
		"access_points: [a]\nmgmt_svc_replicas: [b]":     "set twice",
		"mgmt_svc_replicas:\n- a\n- 'b[2-1]'":            "f:3: host list",
		"mgmt_svc_replicas: [a, 'fe80::1%eth0']":         "f:1: the replica [fe80::1%eth0]:10001 has a wildcard, multicast or IPv6 link-local address",
		"mgmt_svc_replicas: ['fe80::1']":                 "link-local",
		"mgmt_svc_replicas:\n- a\n- b\n- 224.0.0.1":      "f:4: the replica 224.0.0.1",
		"access_points: [255.255.255.255]":               "one host",
		engine + "  env_vars: [UCX_TLS=tcp,sm]":          "quote an entry that has a comma",
		"access_points: [a, a, 0.0.0.0]":                 "wildcard",
		"mgmt_svc_replicas: [n[1-3]]":                    "quotes",
		"fabric:\n\tmultirail: no":                       "not tabs",
		"port:\u00a01\nname: a":                          "no-break space",
		"fabric:\n\u00a0 port: 1":                        "f:2: the line has a no-break space",
		"name: \xe9t\xe9":                                "UTF-8",
		"port: 1\n---\nport: 2":                          "f:3: a second YAML document",
		"telemetry_port: 10001":                          "control port",
		"engines:\n- fabric_iface: a\n- fabric_iface: b": "engines need a provider",
		engine + "- log_mask: ERR":                       "f:4: engine 1 has no fabric_iface",
		engine + "- fabric_ifac: ib1":                    "did you mean fabric_iface?",
		engine + "  env_vars: [FI_X]":                    "FI_X has no value",
		engine + "  env_vars:\n  - FI_X: 1":              "NAME=value",
		engine + "  env_vars: ['export A=1']":            "not a variable's name",
		engine + "  command: sleep 1":                    "write a list",
		engine + "  fabric_iface_port: 7\n" + engine[27:] + "  fabric_iface_port: 7": "f:6: engine 1 has port 7 of ib0, as has f:4",
		engine + strings.Repeat(engine[27:], 64):                                     "limit of 64",
		"#" + strings.Repeat("x", 1<<20):                                             "limit of 1 MiB",
		"storage: &a [*a]":                                                           "limit of 1 MiB",
		aliasBomb():                                                                  "limit of 1 MiB",
	} {
		_, findings := parse(text)
		errs, _ := findings.Err().(finding.List) //nolint:errorlint // Err returns the list itself
		if len(errs) != 1 || errs[0].Fix == "" || !strings.Contains(errs[0].Error(), want) {
			t.Errorf("%.70q gives %v\nwant one error with %q", text, findings, want)
		}
	}
}

func aliasBomb() string {
	lines := []string{"storage:", "a0: &a0 x"}
	for i := 1; i < 40; i++ {
		lines = append(lines, fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]", i, i-1))
	}
	return strings.Join(lines, "\n  ")
}

func TestAllErrorsComeAtOnce(t *testing.T) {
	_, findings := parse("port: x\nprovider: nope\nbogus: 1\nengines:\n- fabric_iface: a\n  ready: soon\n")
	var lines []int
	for _, f := range findings {
		lines = append(lines, f.Position.Line)
	}
	if diff := cmp.Diff([]int{1, 2, 3, 6}, lines); diff != "" {
		t.Error(findings, diff)
	}
}

func TestNoErrorRepeatsTheAuthKey(t *testing.T) {
	for _, text := range []string{
		`fabric_auth_key: "s3cret\a"`, "fabric_auth_key:s3cret: 1", "fabric_auth_key: [s3cret]", "fabric_auth_key: *s3cret", "fabric_auth_key=s3cret: 1",
		"engines:\n- env_vars: ['D_PROVIDER_AUTH_KEY s3cret']", "client_env_vars:\n- A=1\n  D_PROVIDER_AUTH_KEY=s3cret",
		"engines:\n- env_vars: [\"D_PROVIDER_AUTH_KEY=s3cret\\a\"]",
	} {
		if _, findings := parse(text); findings.Err() == nil || strings.Contains(findings.Error(), "s3cret") {
			t.Errorf("%q gives %v", text, findings)
		}
	}
}

func TestStockKeysAreReportedOnce(t *testing.T) {
	s, findings := parse("provider: ofi+sockets\nnr_hugepages: 4\ncontrol_metadata: {device: /dev/x}\nengines:\n" +
		strings.Repeat("- {fabric_iface: a, targets: 16, nr_xs_helpers: 4, provider: ofi+sockets, storage: [{anything: at all}]}\n", 2))
	want := "f: stock DAOS keys that Railyard does not use: control_metadata.device, nr_hugepages, nr_xs_helpers, storage, targets"
	if findings.Error() != want || findings.Err() != nil || s.Engines[0].Threads != 20 {
		t.Errorf("%v, %d threads", findings, s.Engines[0].Threads)
	}
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Uint16("port", 1, "")
	source := Source{Path: "f", Data: []byte("port: 2\nfabric: {multirail: yes}"), Flags: map[string]*pflag.Flag{"port": flags.Lookup("port")}}
	expect := func(port uint16, multirail string) {
		t.Helper()
		if s, findings := ParseServer(source); s.Port != port || fmt.Sprint(s.Fabric.Multirail) != multirail || findings != nil {
			t.Errorf("port %d, multirail %v, %v; want %d and %s", s.Port, s.Fabric.Multirail, findings, port, multirail)
		}
	}
	expect(2, "{true f:2}")
	t.Setenv("RAILYARD_PORT", "3")
	t.Setenv("RAILYARD_FABRIC_MULTIRAIL", "off")
	expect(3, "{false RAILYARD_FABRIC_MULTIRAIL}")
	_ = flags.Set("port", "4")
	expect(4, "{false RAILYARD_FABRIC_MULTIRAIL}")

	t.Setenv("RAILYARD_CRT_TIMEOUT", "soon")
	if _, findings := ParseServer(source); !strings.HasPrefix(findings.Error(), "RAILYARD_CRT_TIMEOUT: crt_timeout cannot be") {
		t.Error(findings)
	}
}

func TestControl(t *testing.T) {
	for text, want := range map[string]string{"": "[localhost:10001]", "hostlist: ['n[1-2]', '[::1]:5']\nport: 7": "[n1:7 n2:7 [::1]:5]"} {
		if c, findings := ParseControl(Source{Data: []byte(text)}); fmt.Sprint(c.Hosts) != want || findings != nil || c.Transport.Cert != "/etc/daos/certs/admin.crt" {
			t.Errorf("%q gives %+v, %v", text, c, findings)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte("hostlist: &h [a]\nengines: [&e {<<: [*h], command: x}, *e]\n? [a]\n: b"))
	f.Fuzz(func(t *testing.T, data []byte) {
		server, findings := parse(string(data))
		_, more := ParseControl(Source{Path: "f", Data: data})
		for _, f := range append(more, findings...) {
			if f.Severity == finding.Error && (f.Fix == "" || f.Position.Source == "") {
				t.Fatalf("%+v lacks its fix or place", f)
			}
		}
		for _, e := range server.Engines {
			if findings.Err() == nil && (e.Provider.V == "" || e.Iface.V == "") {
				t.Fatalf("%+v passed", e)
			}
		}
	})
}
