package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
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
	at := func(line int) finding.Position { return finding.Position{Source: "f", Line: line} }
	for name, value := range map[string]struct{ got, want any }{
		"findings":          {findings, finding.List(nil)},
		"name":              {s.Name, "cluster"},
		"port":              {s.Port, uint16(10002)},
		"replicas":          {s.Replicas, []string{"node1:10002", "node2:10002", "node9:7"}},
		"allow_insecure":    {s.Transport.Insecure, true},
		"key":               {s.Transport.Key, "/etc/daos/certs/server.key"},
		"provider":          {Value[string]{e.Provider.V.Name, e.Provider.At}, Value[string]{"ofi+verbs;ofi_rxm", at(3)}},
		"its component":     {e.Provider.V.Component, provider.IB},
		"disable_srx":       {e.DisableSRX.V, true},
		"fabric_iface_port": {e.IfacePort, Value[uint16]{31416, at(16)}},
		"env_vars":          {e.Env, []EnvVar{{"Mixed_Case", "a=b", at(18)}}},
		"command":           {e.Command.V, []string{"/bin/engine", " two words ", ""}},
		"ready":             {e.Notify, true},
		"rails":             {len(s.Fabric.Rails), 2},
		"traffic_class":     {s.Fabric.TrafficClass.V, TrafficClass(160)},
		"registration":      {s.Fabric.MultithreadedRegistration.V, Off},
		"link_wait":         {s.Fabric.LinkWait, 90 * time.Second},
	} {
		if diff := cmp.Diff(value.want, value.got); diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestDefaults(t *testing.T) {
	for _, text := range []string{"", "# only a comment\n", "---\n...\n", "engines:\nfabric:\nport:\nprovider: ''\n"} {
		s, findings := parse(text)
		f := s.Fabric
		usualFabric := f.Multirail.V && f.TrafficClass.V == SystemClass && f.NetOnlyAddresses && f.LinkWait == time.Minute
		if findings != nil || s.Port != 10001 || s.Transport.Insecure || !usualFabric {
			t.Errorf("%q gives %+v, %v", text, s, findings)
		}
	}
}

func TestFilesAsPeopleSaveAndTypeThem(t *testing.T) {
	want, _ := parse(clean)
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"BOM":    "\ufeff" + clean,
		"UTF-16": "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"CRLF":   edit("\n", "\r\n"),
		"stray spaces": edit("\n", "  \n", "provider:", "provider :  ",
			"Mixed_Case=", "Mixed_Case = ", "ib0\n", "'ib0\u00a0'\n"),
		"letter case": edit("provider: ofi+verbs", "Provider: OFI+Verbs", "true", "TRUE",
			"off", "Off", "notify", "Notify", "fabric:", "FABRIC:"),
		"yes and on": edit("srx: true", "srx: yes", "insecure: true", "insecure: on",
			"multirail: true", "multirail: y", "off", "false"),
		"quotes":      edit("10002", `"10002"`, "true", "'true'"),
		"hex":         edit("160", "0xA0"),
		"old names":   edit("engines", "servers", "mgmt_svc_replicas", "access_points"),
		"lone values": edit("[ib0, ib1]", "ib0, ib1", "['node[1-2]', 'node9:7']", "node[1-2],node9:7", "90s", "90"),
		"dotted keys": edit("transport_config:\n  allow", "transport_config.allow"),
		"a merge":     edit("  - fabric_iface: ib0\n", "  - <<: {fabric_iface: ib0, fabric_iface_port: 1}\n"),
		"markers":     "---\n" + clean + "---\n",
	} {
		got, findings := parse(text)
		diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(finding.Position{}), cmp.AllowUnexported(provider.Provider{}))
		if diff != "" || findings != nil {
			t.Errorf("%s: %v\n%s", name, findings, diff)
		}
	}
}

func TestEachErrorHasItsLineAndFix(t *testing.T) {
	const engine = "provider: ucx+all\nengines:\n- fabric_iface: ib0\n"
	for _, test := range []struct{ name, text, want string }{
		{"a port out of range", "port: 70000", `f:1: port cannot be "70000" (fix: write a whole number from 1 to 65535)`},
		{"a leading zero", "port: 010001", "octal"},
		{"a list for a value", "port: [1]", "single value"},
		{"a misspelt key", "\nprovder: ucx+all", `f:2: unknown key "provder" (fix: did you mean provider?)`},
		{"a misspelt provider", "provider: ucx+al", "did you mean ucx+all?"},
		{"a misspelt stock key", "nr_hugepage: 4", "did you mean nr_hugepages?"},
		{"a key outside its section", "allow_insecure: true", "indent it under transport_config"},
		{"a misspelt key in a section", "fabric: {multi_rail: no}", "did you mean multirail?"},
		{"not a boolean", "fabric: {multirail: maybe}", "true or false"},
		{"a class out of range", "fabric: {traffic_class: 256}", "0 to 255"},
		{"rails without multirail", "fabric: {multirail: no, rails: [ib0]}", "multirail is false"},
		{"a value for a section", "fabric: fast", "`key: value` lines"},
		{"a key twice", "port: 1\nPort: 2", "f:2: port is set twice, first at f:1"},
		{"a key under both its names", "access_points: [a]\nmgmt_svc_replicas: [b]", "set twice"},
		{"a range that runs backwards", "mgmt_svc_replicas:\n- a\n- 'b[2-1]'", "f:3: host list"},
		{
			"a replica with a zone", "mgmt_svc_replicas: [a, 'fe80::1%eth0']",
			"f:1: the replica [fe80::1%eth0]:10001 has a wildcard, multicast or IPv6 link-local address",
		},
		{"a link-local replica", "mgmt_svc_replicas: ['fe80::1']", "link-local"},
		{"a multicast replica", "mgmt_svc_replicas:\n- a\n- b\n- 224.0.0.1", "f:4: the replica 224.0.0.1"},
		{"a broadcast replica", "access_points: [255.255.255.255]", "one host"},
		{"an unquoted comma", engine + "  env_vars: [UCX_TLS=tcp,sm]", "quote an entry that has a comma"},
		{"a wildcard replica", "access_points: [a, a, 0.0.0.0]", "wildcard"},
		{"an unquoted range", "mgmt_svc_replicas: [n[1-3]]", "quotes"},
		{"a tab", "fabric:\n\tmultirail: no", "not tabs"},
		{"a no-break space after a colon", "port:\u00a01\nname: a", "no-break space"},
		{"a no-break space as indentation", "fabric:\n\u00a0 port: 1", "f:2: the line has a no-break space"},
		{"Latin-1", "name: \xe9t\xe9", "UTF-8"},
		{"two documents", "port: 1\n---\nport: 2", "f:3: a second YAML document"},
		{"telemetry on the control port", "telemetry_port: 10001", "control port"},
		{"no provider", "engines:\n- fabric_iface: a\n- fabric_iface: b", "engines need a provider"},
		{"no interface", engine + "- log_mask: ERR", "f:4: engine 1 has no fabric_iface"},
		{"a misspelt interface key", engine + "- fabric_ifac: ib1", "did you mean fabric_iface?"},
		{"a variable without a value", engine + "  env_vars: [FI_X]", "FI_X has no value"},
		{"a variable as a mapping", engine + "  env_vars:\n  - FI_X: 1", "NAME=value"},
		{"a shell's export", engine + "  env_vars: ['export A=1']", "not a variable's name"},
		{"a command as one string", engine + "  command: sleep 1", "write a list"},
		{
			"two engines on one port", engine + "  fabric_iface_port: 7\n" + engine[27:] + "  fabric_iface_port: 7",
			"f:6: engine 1 has port 7 of ib0, as has f:4",
		},
		{"too many engines", engine + strings.Repeat(engine[27:], 64), "limit of 64"},
		{"a large file", "#" + strings.Repeat("x", 1<<20), "limit of 1 MiB"},
		{"an alias within itself", "storage: &a [*a]", "limit of 1 MiB"},
		{"nested aliases", aliasBomb(), "limit of 1 MiB"},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, findings := parse(test.text)
			errs, _ := errors.AsType[finding.List](findings.Err())
			if len(errs) != 1 || errs[0].Fix == "" || !strings.Contains(errs[0].Error(), test.want) {
				t.Errorf("got %v\nwant one error with %q", findings, test.want)
			}
		})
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
		`fabric_auth_key: "s3cret\a"`, "fabric_auth_key:s3cret: 1", "fabric_auth_key: [s3cret]",
		"fabric_auth_key: *s3cret", "fabric_auth_key=s3cret: 1",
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
		strings.Repeat("- {fabric_iface: a, targets: 16, nr_xs_helpers: 4, storage: [{anything: at all}]}\n", 2))
	want := "f: stock DAOS keys that Railyard does not use: " +
		"control_metadata.device, nr_hugepages, nr_xs_helpers, storage, targets"
	if findings.Error() != want || findings.Err() != nil || s.Engines[0].Threads != 20 {
		t.Errorf("%v, %d threads", findings, s.Engines[0].Threads)
	}
}

// parseOwn parses a file as a program does its own, with the environment and the flags over it.
func parseOwn(t *testing.T, text string, flags map[string]*pflag.Flag) (*Server, finding.List) {
	t.Helper()
	overrides, err := ReadOverrides(flags)
	if err != nil {
		t.Fatal(err)
	}
	return ParseServer(Source{Path: "f", Data: []byte(text), Overrides: overrides})
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Uint16("port", 1, "")
	expect := func(port uint16, multirail string) {
		t.Helper()
		s, findings := parseOwn(t, "port: 2\nfabric: {multirail: yes}", map[string]*pflag.Flag{"port": flags.Lookup("port")})
		if s.Port != port || fmt.Sprint(s.Fabric.Multirail) != multirail || findings != nil {
			t.Errorf("port %d, multirail %v, %v; want %d and %s", s.Port, s.Fabric.Multirail, findings, port, multirail)
		}
	}
	t.Setenv("RAILYARD_PORT", "")
	expect(2, "{true f:2}")
	t.Setenv("RAILYARD_PORT", "3")
	t.Setenv("RAILYARD_FABRIC_MULTIRAIL", "off")
	expect(3, "{false RAILYARD_FABRIC_MULTIRAIL}")
	_ = flags.Set("port", "4")
	expect(4, "{false RAILYARD_FABRIC_MULTIRAIL}")

	t.Setenv("RAILYARD_PORT", "70000")
	if _, findings := parseOwn(t, "", nil); !strings.HasPrefix(findings.Error(), "RAILYARD_PORT: port cannot be") {
		t.Error(findings)
	}
}

func TestAVariableBeatsAnEnginesOwnValue(t *testing.T) {
	const text = "provider: ucx+all\ncrt_timeout: 1\nengines: [{fabric_iface: ib0, crt_timeout: 2}]"
	t.Setenv("RAILYARD_CRT_TIMEOUT", "3")
	if s, _ := parseOwn(t, text, nil); s.Engines[0].Timeout.V != 3 {
		t.Errorf("with the overrides, the timeout is %v", s.Engines[0].Timeout)
	}
	if s, _ := parse(text); s.Engines[0].Timeout.V != 2 {
		t.Errorf("from the file alone, the timeout is %v", s.Engines[0].Timeout)
	}
}

func TestControl(t *testing.T) {
	for text, want := range map[string]string{
		"": "[localhost:10001]",
		"hostlist: ['n[1-2]', '[::1]:5']\nport: 7": "[n1:7 n2:7 [::1]:5]",
	} {
		c, findings := ParseControl(Source{Data: []byte(text)})
		if fmt.Sprint(c.Hosts) != want || findings != nil || c.Transport.Cert != "/etc/daos/certs/admin.crt" {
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
			if findings.Err() == nil && (e.Provider.V.Name == "" || e.Iface.V == "") {
				t.Fatalf("%+v passed", e)
			}
		}
	})
}
