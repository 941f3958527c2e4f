package scale

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

const mebibyte = 1 << 20

// limitCase is an input at a limit of the product. FILE in its command stands for the input,
// and SYSROOT for a capture that has the input as its ip-addr.json.
type limitCase struct {
	name, command, input string
	status               int
	says                 string
}

// fill puts as many units between head and tail as size has room for. A %d in unit becomes a number of six digits.
func fill(size int, head, unit, tail string) string {
	room := size - len(head) - len(tail)
	if numbered := strings.ReplaceAll(unit, "%d", "%06[1]d"); numbered != unit {
		return head + repeat(room/len(fmt.Sprintf(numbered, 0)), numbered) + tail
	}
	return head + strings.Repeat(unit, room/len(unit)) + tail
}

// aliasBomb is ten levels that each name the one before ten times.
func aliasBomb(format string) string {
	lines := []string{"a0: &a0 {k: v}\n"}
	for level := 1; level <= 10; level++ {
		aliases := strings.Repeat(fmt.Sprintf("*a%d,", level-1), 10)
		lines = append(lines, fmt.Sprintf("a%d: &a%[1]d "+format+"\n", level, aliases))
	}
	return strings.Join(lines, "")
}

func limitCases() []limitCase {
	const (
		validate, control = "daos_server config validate -o FILE", "dmg network scan -o FILE"
		scan, check       = "daos_server network scan --snapshot FILE", "daos_server network check --snapshot FILE"
		sysroot           = "daos_server network scan --sysroot SYSROOT"
		snapshot          = `{"railyard_snapshot":1,`
		engine            = "provider: ucx+all\nengines:\n- fabric_iface: ib0\n"
		insecure          = "transport_config: {allow_insecure: true}\n"
	)
	engines := func(count int) string {
		return "provider: ucx+all\nengines:\n" + repeat(count, "- {fabric_iface: ib%d}\n")
	}
	return []limitCase{
		{"config past 1 MiB", validate, fill(mebibyte+1, "", "#", ""), 1, "limit of 1 MiB"},
		{"config without end", "daos_server config validate -o /dev/zero", "", 1, "limit of 1 MiB"},
		{"dmg's config without end", "dmg network scan -o /dev/zero", "", 1, "limit of 1 MiB"},
		{"alias bomb", validate, aliasBomb("[%s]"), 1, "limit of 1 MiB"},
		{"merge bomb", validate, aliasBomb("{<<: [%s]}") + "<<: *a10\n", 1, "limit of 1 MiB"},
		{"dmg's alias bomb", control, aliasBomb("[%s]") + "hostlist: *a10\n", 1, "limit of 1 MiB"},
		{"alias of itself", validate, "engines: &a [*a]\n", 1, "limit of 1 MiB"},
		{"long text aliased", validate,
			"name: &a " + strings.Repeat("x", 500_000) + "\nclient_env_vars: [" + strings.Repeat("*a,", 100_000) + "]",
			1, "limit of 1 MiB"},
		{"1 MiB of comment", validate, fill(mebibyte, engine, "#", ""), 0, "is valid"},
		{"1 MiB of brackets", validate, fill(mebibyte, "", "[", ""), 1, "not valid YAML"},
		{"1 MiB of unused list", validate, fill(mebibyte, engine+"bdev_exclude: [", "a,", "]"), 0, "is valid"},
		{"1 MiB of unknown keys", validate, fill(mebibyte, "", "k%d: 1\n", ""), 1, "k000000"},
		{"1 MiB of one key", validate, fill(mebibyte, "", "port: 1\n", ""), 1, "port"},
		{"1 MiB of one long key", validate, fill(mebibyte, "? ", "k", "\n: 1"), 1, "kkk"},
		{"1 MiB of variables", validate, fill(mebibyte, engine+"  env_vars:\n", "  - UCX_%d=1\n", ""), 0, "is valid"},
		{"1 MiB of bad variables", validate, fill(mebibyte, engine+"  env_vars:\n", "  - x%d\n", ""), 1, "x000000"},
		{"1 MiB of passed names", validate, fill(mebibyte, engine+"  env_pass_through:\n", "  - X%d\n", ""), 0, "is valid"},
		{"1 MiB of client variables", validate, fill(mebibyte, engine+"client_env_vars:\n", "- X%d=1\n", ""), 0, "is valid"},
		{"1 MiB of variables, planned", "daos_server network plan --snapshot EXAMPLE -o FILE",
			fill(mebibyte, engine+"  env_vars:\n", "  - UCX_%d=1\n", ""), 0, "UCX_000000"},
		{"1 MiB of rails, planned", "daos_server network plan --snapshot EXAMPLE -o FILE",
			fill(mebibyte, engine+"fabric:\n rails:\n", " - r%d\n", ""), 1, "limit of 1024"},
		{"the most rails, planned", "daos_server network plan --snapshot EXAMPLE -o FILE",
			engine + "fabric:\n rails:\n" + repeat(1024, " - r%d\n"), 1, "r1023"},
		{"64 engines", validate, engines(64), 0, "with 64 engines"},
		{"65 engines", validate, engines(65), 1, "64"},
		{"1 MiB of engines", validate, fill(mebibyte, "engines: [", "{},", "]"), 1, "64"},

		{"snapshot past 16 MiB", scan, fill(16*mebibyte+1, snapshot, " ", `"a":1}`), 1, "limit of 16 MiB"},
		{"snapshot without end", "daos_server network scan --snapshot /dev/zero", "", 1, "limit of 16 MiB"},
		{"16 MiB of spaces", scan, fill(16*mebibyte, snapshot, " ", `"a":1}`), 0, "No fabric interface"},
		{"16 MiB of brackets", scan, fill(16*mebibyte, snapshot+`"a":`, "[", ""), 1, "not a whole snapshot"},
		{"16 MiB of empty interfaces", scan, fill(16*mebibyte, snapshot+`"interfaces":[`, "{},", "{}]}"), 1, "limit"},
		{"16 MiB of null interfaces", scan, fill(16*mebibyte, snapshot+`"interfaces":[`, "null,", "{}]}"), 1, "limit"},
		{"16 MiB of numbers as interfaces", scan, fill(16*mebibyte, snapshot+`"interfaces":[`, "0,", "{}]}"), 1, "limit"},
		{"16 MiB of CPUs", scan, fill(16*mebibyte, snapshot+`"numa_nodes":[{"cpus":[`, "0,", "0]}]}"), 1, "limit"},
		{"16 MiB of interfaces", "daos_server -j network scan --snapshot FILE",
			fill(16*mebibyte, snapshot+`"interfaces":[`,
				`{"name":"eth%d","class":1,"state":"up","mtu":1500,"kind":"veth"},`, "{}]}"), 1, "limit"},
		{"16 MiB of ports", check,
			fill(16*mebibyte, snapshot+`"rdma_ports":[`,
				`{"id":{"device":"mlx5_%d","number":1},"link_layer":"InfiniBand","state":"ACTIVE",`+
					`"rate_gbps":200,"gids":[{"addr":"fe80::1"}],"pkeys":[65535]},`, "{}]}"), 1, "limit"},
		{"the most interfaces", "daos_server -j network scan --snapshot FILE",
			snapshot + `"interfaces":[` + repeat(1<<15-1, `{"name":"eth%d","class":1,"state":"up"},`) + "{}]}", 0, "eth32766"},
		{"the most interfaces, checked", check,
			snapshot + `"interfaces":[` + repeat(1<<15-1, `{"name":"eth%d","class":1,"state":"up"},`) + "{}]}", 0, "Checked"},

		{"1,025 ports", check, snapshot + `"rdma_ports":[` +
			repeat(1<<10, `{"id":{"device":"mlx5_%d","number":1}},`) + "{}]}", 1, "limit"},
		{"32,769 interfaces", scan, snapshot + `"interfaces":[` + repeat(1<<15, `{"name":"eth%d"},`) + "{}]}", 1, "limit"},
		{"ip-addr.json past 16 MiB", sysroot, fill(16*mebibyte+1, "[", " ", "]"), 1, "limit of 16 MiB"},
		{"ip-addr.json of empty items", sysroot, fill(16*mebibyte, "[", "{},", "{}]"), 1, "limit"},

		{"the agent's config without end", "daos_agent check -o /dev/zero", "", 1, "limit of 1 MiB"},
		{"the agent's alias bomb", "daos_agent check -o FILE",
			aliasBomb("[%s]") + "access_points: *a10\n", 1, "limit of 1 MiB"},
		{"a config for logins without end", "dmg --ssh -l n1 network check --server-config /dev/zero", "", 1, "1 MiB"},
		{"a certificate without end", control,
			"transport_config: {ca_cert: /dev/zero, cert: /dev/zero, key: /dev/zero}\n", 1, "1 MiB"},

		{"2,049 logins in a test", "dmg --ssh -l n[1-2049] network test", "", 2, "limit of 2048 hosts"},
		{"65,537 logins", "dmg --ssh -l admin@n[0-65536] network scan", "", 2, "limit of 65536 hosts"},
		{"9 ranges in a name", "dmg -i network scan -l " + strings.Repeat("n[1]", 9), "", 2, "limit of 8 ranges"},
		{"a payload past 16 MiB", "dmg -i network test --size 17MiB", "", 2, "16"},
		{"baseline of endless text", "dmg -i network test --baseline FILE",
			fill(33*mebibyte, `{"response":{"headline":"`, "x", ""), 2, "limit of 100000 ports"},
		{"16 MiB of baseline ports", "dmg -i network test --baseline FILE",
			fill(16*mebibyte, `{"response":{"ports":[`, "{},", "{}]}}"), 2, "limit of 100000 ports"},

		{"65,537 hosts", "dmg -i network scan -l n[0-65536]", "", 2, "limit of 65536 hosts"},
		{"268 million hosts", "dmg -i network scan -l r[1-16384]n[1-16384]", "", 2, "limit of 65536 hosts"},
		{"hosts past any number", "dmg -i network scan -l n[0-9223372036854775807]", "", 2, "limit of 65536 hosts"},
		{"1 MiB of host ranges", control,
			fill(mebibyte, insecure+"hostlist:\n", "- n[1-60000]\n", ""), 1, "limit of 65536 hosts"},
		{"1 MiB of replicas", validate,
			fill(mebibyte, "mgmt_svc_replicas:\n", "- n[1-60000]\n", ""), 1, "limit of 65536 hosts"},
	}
}

// line is the command under the memory cap, with its input written.
func (c limitCase) line(t testing.TB) []string {
	file := testbed.WriteFile(t, "ip-addr.json", c.input)
	must(t, os.MkdirAll(filepath.Join(filepath.Dir(file), "sys/class/net/lo"), 0o755))
	words := strings.Fields(strings.NewReplacer(
		"FILE", file, "SYSROOT", filepath.Dir(file), "EXAMPLE", examplePath(t),
	).Replace(c.command))
	words[0] = filepath.Join(filepath.Dir(testbed.Dmg(t)), words[0])
	return limited(memoryCap, words...)
}

func TestLimitsUnderTheMemoryCap(t *testing.T) {
	h := testbed.NewNetwork(t).Host(t, "admin") // should a host list get through, it reaches nothing
	for _, c := range replyCases {
		t.Run(c.name, func(t *testing.T) {
			j := c.job(t)
			expect(t, j.on.Run(t, j.command...), j.status, c.says)
		})
	}
	for _, c := range limitCases() {
		t.Run(c.name, func(t *testing.T) { expect(t, h.Run(t, c.line(t)...), c.status, c.says) })
	}
}

func TestTheLongestHostList(t *testing.T) {
	f := fleet{size: 1}.start(t)
	result := f.admin.Run(t, limited(memoryCap, f.command("-j network scan -l 127.1.[0-255].[0-255]:9")...)...)
	parseOutcome(t, result).want(t, nil, map[string]int{"refused": 65536})
}

// BenchmarkLimits names the input that takes longest to refuse.
func BenchmarkLimits(b *testing.B) {
	h := testbed.NewNetwork(b).Host(b, "admin")
	cases := slices.DeleteFunc(limitCases(), func(c limitCase) bool { return c.status == 0 })
	var jobs []job
	var names []string
	for _, c := range cases {
		jobs, names = append(jobs, job{on: h, command: c.line(b), status: c.status}), append(names, c.name)
	}
	for _, c := range replyCases {
		jobs, names = append(jobs, c.job(b)), append(names, c.name)
	}
	costs := measure(b, jobs...)
	longest := slices.MaxFunc(costs, func(a, b cost) int { return cmp.Compare(a.wallMs, b.wallMs) })
	b.Log("the slowest is:", names[slices.Index(costs, longest)])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(longest.wallMs, "ms")
	b.ReportMetric(1000, "ms-target")
}
