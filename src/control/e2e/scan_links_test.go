package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// offers is a set of "transport device" pairs, in the libraries' own names.
type offers map[string]bool

var (
	ucxNetworkDevice = regexp.MustCompile(`Transport: (\S+)\n#\s+Device: (\S+)\n#\s+Type: network`)
	// Plain tcp and verbs also have connected endpoints, which no engine can use.
	reliableDomain = regexp.MustCompile(
		`provider: (tcp|tcp;ofi_rxm|verbs;ofi_rxm)\n.*\n\s+domain: (\S+)\n.*\n\s+type: FI_EP_RDM`)
)

// toolOffers returns what ucx_info and fi_info list, but for the ignored devices.
func toolOffers(t *testing.T, h *testbed.Host, libs testbed.Libraries, ignored ...string) offers {
	t.Helper()
	found := offers{}
	add := func(library string, pattern *regexp.Regexp, output string) {
		for _, match := range pattern.FindAllStringSubmatch(output, -1) {
			if !slices.Contains(ignored, match[2]) {
				found[library+"+"+match[1]+" "+match[2]] = true
			}
		}
	}
	add("ucx", ucxNetworkDevice, h.Must(t, libs.Tool(t, "ucx_info"), "-d"))
	add("ofi", reliableDomain, h.Must(t, libs.Tool(t, "fi_info")))
	return found
}

// offers returns what the scan claims of the libraries.
func (r scanResult) offers() offers {
	claimed := offers{}
	for _, entry := range r {
		library, _, _ := strings.Cut(entry.Provider, "+")
		for device := range strings.SplitSeq(entry.Domain, ",") {
			for _, transport := range entry.Transports {
				if library != "builtin" {
					claimed[library+"+"+transport+" "+device] = true
				}
			}
		}
	}
	return claimed
}

func TestScanAgreesWithTheTools(t *testing.T) {
	t.Parallel()
	network := testbed.NewNetwork(t)
	node := network.Host(t, "node")
	network.Plug(t, node, "eth0", "fabric", "10.0.0.1/24")
	network.Plug(t, node, "dual0", "fabric", "10.0.1.1/24", "10.0.2.1/24", "fd00:1::1/64")
	network.Plug(t, node, "six0", "fabric", "fd00:2::1/64")
	network.Plug(t, node, "local0", "fabric")
	network.Plug(t, node, "down0", "fabric", "10.0.3.1/24")
	network.Plug(t, node, "cut0", "fabric", "10.0.4.1/24")
	network.Plug(t, node, "member0", "other")
	network.SetCarrier(t, node, "cut0", false)
	node.Sh(t, `
		ip link set down0 down
		ip link add br0 type bridge
		ip link set member0 master br0
		ip address add 10.0.5.1/24 dev br0
		ip link set br0 up
		until ip link show br0 | grep -q 'state UP'; do sleep 0.01; done`)

	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		node := node.With(libs.Env()...)
		scan := scanHost(t, node, "all")
		// No peer can be reached through loopback, or through a link with only a link-local address.
		if diff := cmp.Diff(toolOffers(t, node, libs, "lo", "local0", "member0"), scan.offers()); diff != "" {
			t.Errorf("the tools (-) and the scan (+) differ:\n%s", diff)
		}

		want := map[string]string{"eth0": "eth0", "dual0": "dual0", "six0": "six0", "br0": "br0"}
		if diff := cmp.Diff(want, scan.domains("ofi+tcp;ofi_rxm")); diff != "" {
			t.Errorf("ofi+tcp;ofi_rxm:\n%s", diff)
		}
		if libs.Current() {
			delete(want, "br0") // UCX passes over bridges from 1.17 on
		}
		filtered := scanHost(t, node, "ucx+all")
		if diff := cmp.Diff(want, filtered.domains("ucx+all")); diff != "" || len(filtered) != len(want) {
			t.Errorf("-p ucx+all gives %v:\n%s", filtered, diff)
		}
	})
}

func TestRunningServerSeesLinksChange(t *testing.T) {
	t.Parallel()
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		network := testbed.NewNetwork(t)
		node := network.Host(t, "node")
		network.Plug(t, node, "eth0", "fabric", "10.0.0.1/24")
		engineConfig{Provider: "ucx+all", Iface: "eth0", Env: libs.Env(), Command: []string{"sleep", "infinity"}}.start(t,
			node)

		expect := func(when string, want ...string) {
			t.Helper()
			scan := parseScan(t, node.Must(t, testbed.Dmg(t), "-i", "-j", "-l", "127.0.0.1", "network", "scan", "-p", "all"))
			for _, provider := range []string{"ucx+all", "ofi+tcp;ofi_rxm", "builtin+tcp"} {
				if got := slices.Sorted(maps.Keys(scan.domains(provider))); !slices.Equal(got, want) {
					t.Errorf("%s, %s is on %v, want %v", when, provider, got, want)
				}
			}
		}
		expect("at first", "eth0")
		network.Plug(t, node, "eth1", "fabric", "10.0.1.1/24")
		expect("with a new link", "eth0", "eth1")
		network.SetCarrier(t, node, "eth1", false)
		expect("with its cable pulled", "eth0")
		network.SetCarrier(t, node, "eth1", true)
		expect("with its cable back", "eth0", "eth1")
		node.Must(t, "ip", "address", "del", "10.0.1.1/24", "dev", "eth1")
		expect("without its address", "eth0")
	})
}

// buildLibrary compiles C source into a shared library at path.
func buildLibrary(t *testing.T, path, source string) string {
	t.Helper()
	testbed.Local(t).Must(t, testbed.NeedTool(t, "gcc"), "-shared", "-fPIC", "-o", path,
		testbed.WriteFile(t, "library.c", source))
	return path
}

// auditSource has the dynamic linker log each UCX module that is loaded and each memory domain that is opened.
const auditSource = `
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void note(const char *text) {
	int log = open(LOG, O_WRONLY | O_APPEND);
	dprintf(log, "%s\n", text);
	close(log);
}
static int (*md_open)(void *, const char *, void *, void *);
static int noted_md_open(void *component, const char *name, void *config, void *md) {
	note(name);
	return md_open(component, name, config, md);
}
unsigned la_version(unsigned version) { return LAV_CURRENT; }
unsigned la_objopen(struct link_map *map, Lmid_t list, uintptr_t *cookie) {
	const char *module = strstr(map->l_name, "/libuct_");
	if (module) note(module + 1);
	return LA_FLG_BINDTO | LA_FLG_BINDFROM;
}
uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *from, uintptr_t *to,
                       unsigned *flags, const char *name) {
	if (strcmp(name, "uct_md_open")) return symbol->st_value;
	md_open = (void *)symbol->st_value;
	return (uintptr_t)noted_md_open;
}
`

func TestScanOpensOnlyNetworkComponents(t *testing.T) {
	t.Parallel()
	network := testbed.NewNetwork(t)
	node := network.Host(t, "node")
	network.Plug(t, node, "eth0", "fabric", "10.0.0.1/24")

	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		audit := func(command ...string) []string {
			log := testbed.WriteFile(t, "log", "")
			auditor := buildLibrary(t, filepath.Join(t.TempDir(), "audit.so"), `#define LOG "`+log+`"`+auditSource)
			node.With(libs.Env()...).With("LD_AUDIT="+auditor).Must(t, command...)
			seen, err := os.ReadFile(log)
			if err != nil {
				t.Fatal(err)
			}
			return strings.Fields(string(seen))
		}
		if seen := audit(libs.Tool(t, "ucx_info"), "-d"); !slices.Contains(seen, "libuct_cma.so.0") {
			t.Fatalf("the audit misses what ucx_info opens: it saw %v", seen)
		}

		seen := audit(testbed.Server(t), "network", "scan", "--ignore-config", "-p", "all")
		for _, name := range seen {
			_, noDevice := os.Stat(filepath.Join("/sys/class/infiniband", name))
			if name != "tcp" && !strings.HasPrefix(name, "libuct_ib") && noDevice != nil {
				t.Errorf("the scan opened %s", name)
			}
		}
		if !slices.Contains(seen, "tcp") {
			t.Errorf("the scan did not open tcp, only %v", seen)
		}
	})
}

func TestBrokenLibraryCostsOnlyItsOwnProviders(t *testing.T) {
	t.Parallel()
	testbed.SystemLibraries(t)
	network := testbed.NewNetwork(t)
	node := network.Host(t, "node")
	network.Plug(t, node, "eth0", "fabric", "10.0.0.1/24")

	const ucx, libfabric = "ucx+tcp", "ofi+tcp;ofi_rxm"
	files := map[string][]string{ucx: {"libucs.so.0", "libuct.so.0", "libucp.so.0"}, libfabric: {"libfabric.so.1"}}
	for _, tc := range []struct{ name, onLoad, lost, kept, reason string }{
		{"UCX crashes", `*(volatile int *)0 = 0;`, ucx, libfabric, "it crashed"},
		{"UCX exits", `puts("no licence"); exit(0);`, ucx, libfabric, "no licence"},
		{"UCX hangs with a child", `fork(); for (;;) pause();`, ucx, libfabric, "it hung"},
		{"libfabric aborts", `abort();`, libfabric, ucx, "it crashed"},
		{"libfabric is another library", ``, libfabric, ucx, "fi_"},
		{"libfabric hangs", `signal(SIGTERM, SIG_IGN); for (;;) pause();`, libfabric, ucx, "it hung"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			library := buildLibrary(t, filepath.Join(dir, "broken.so"), `
				#include <signal.h>
				#include <stdio.h>
				#include <stdlib.h>
				#include <unistd.h>
				__attribute__((constructor)) static void load(void) {`+tc.onLoad+`}`)
			for _, file := range files[tc.lost] {
				node.Must(t, "ln", "-s", library, filepath.Join(dir, file))
			}
			broken := node.With("LD_LIBRARY_PATH=" + dir)
			refusal := broken.Start(t, testbed.Server(t), "network", "scan", "--ignore-config", "-p", tc.lost)

			scan := scanHost(t, broken, "all")
			if len(scan.domains(tc.lost)) != 0 || len(scan.domains(tc.kept)) != 1 || len(scan.domains("builtin+tcp")) != 1 {
				t.Errorf("the scan gives %v", scan)
			}
			if got := refusal.Wait(t); got.Status != 1 || !strings.Contains(got.Stderr, tc.reason) {
				t.Errorf("asking for %s: %v", tc.lost, got)
			}
			testbed.WaitFor(t, "every process with the library to end", func() bool {
				return node.Run(t, "sh", "-c", `grep -sl "$0" /proc/[0-9]*/maps`, dir).Stdout == ""
			})
		})
	}
}
