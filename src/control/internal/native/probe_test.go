package native_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/native"
	"github.com/railyard-hpc/railyard/src/control/internal/native/ofi"
	"github.com/railyard-hpc/railyard/src/control/internal/native/ucx"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// TestMain lets the test program be the throw-away process that a probe needs.
func TestMain(m *testing.M) {
	probe := map[string]func(bool) host.Library{"ucx": ucx.Probe, "ofi": ofi.Probe}[os.Getenv("PROBE")]
	if probe == nil {
		os.Exit(m.Run())
	}
	_ = json.NewEncoder(os.Stdout).Encode(probe(true))
}

func probe(t *testing.T, library string, env ...string) (answer host.Library) {
	t.Helper()
	output := testbed.Local(t).With(append(env, "PROBE="+library)...).Must(t, os.Args[0])
	if err := json.Unmarshal([]byte(output), &answer); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return answer
}

func compile(t *testing.T, output, source string, flags ...string) {
	t.Helper()
	cc := []string{testbed.NeedTool(t, "cc"), "-shared", "-fPIC", "-o", output, testbed.WriteFile(t, "lib.c", source)}
	testbed.Local(t).Must(t, append(cc, flags...)...)
}

func TestProbesFindLoopback(t *testing.T) {
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		for library, want := range map[string]struct{ transport, variable string }{
			"ucx": {"tcp", "UCX_TLS"},
			"ofi": {"tcp;ofi_rxm", "FI_OFI_RXM_USE_SRX"},
		} {
			got := probe(t, library, libs.Env()...)
			if !slices.Contains(got.Offers, host.Offer{Transport: want.transport, Device: "lo"}) ||
				!slices.Contains(got.Components, "tcp") || !slices.Contains(got.Variables, want.variable) ||
				!strings.HasPrefix(got.Path, libs.Prefix+"/") || got.Version == "" || got.Failure != "" {
				t.Errorf("%s: %+v", library, got)
			}
		}
	})
}

func TestUCXSettings(t *testing.T) {
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		long := strings.Repeat("mlx5_10:1,", 15) + "lo"
		lines := "UCX_IB_PKEY=0x12\nUCX_UNIFIED_MODE=y\nUCX_IB_SL=1\nUCX_NET_DEVICES=" + long + "\n"
		dir := filepath.Dir(testbed.WriteFile(t, "ucx.conf", lines))
		got := probe(t, "ucx", append(libs.Env(), "UCX_CONFIG_DIR="+dir, "UCX_IB_SL=2", "UCX_RNDV_THRESH=banana")...)

		// The build's own ucx.conf adds what suits this processor.
		for name := range probe(t, "ucx", libs.Env()...).Configured {
			if slices.Contains([]string{"UCX_MODULES", "UCX_DEBUG_SIGNO", "UCX_LOG_FILE"}, name) {
				t.Errorf("the loader's %s shows", name)
			}
			delete(got.Configured, name)
		}
		want := map[string]string{
			"UCX_IB_PKEY": "0x12", "UCX_UNIFIED_MODE": "y", "UCX_IB_SL": "2",
			"UCX_NET_DEVICES": long, "UCX_RNDV_THRESH": "banana",
		}
		if diff := cmp.Diff(want, got.Configured); diff != "" {
			t.Error(diff)
		}
		if len(got.Rejected) != 1 || !strings.Contains(got.Rejected[0], "banana") {
			t.Errorf("rejected %q", got.Rejected)
		}
		for _, name := range []string{
			"UCX_TLS", "UCX_IB_TRAFFIC_CLASS", "UCX_IB_REG_MT_THRESH",
			"UCX_RDMA_CM_SOURCE_ADDRESS", "UCX_CMA_BW", "UCX_POSIX_DIR",
		} {
			if !slices.Contains(got.Variables, name) {
				t.Errorf("%s is not among the variables", name)
			}
		}
	})
}

// The loader's audit interface puts a watcher in front of uct_md_open.
func TestUCXOpensOnlyNetworkComponents(t *testing.T) {
	watcher := filepath.Join(t.TempDir(), "watcher.so")
	compile(t, watcher, `
		#define _GNU_SOURCE
		#include <link.h>
		#include <stdio.h>
		#include <string.h>
		static int (*real)(char *, void *, void *, void *);
		static int watch(char *component, void *name, void *config, void *md) {
			fprintf(stderr, "%s\n", component); /* a component starts with its name */
			return real(component, name, config, md);
		}
		unsigned la_version(unsigned version) { return version; }
		unsigned la_objopen(struct link_map *map, Lmid_t id, uintptr_t *cookie) {
			return LA_FLG_BINDTO | LA_FLG_BINDFROM;
		}
		uintptr_t la_symbind64(Elf64_Sym *sym, unsigned i, uintptr_t *from, uintptr_t *to,
		                       unsigned *flags, const char *name) {
			if (strcmp(name, "uct_md_open")) return sym->st_value;
			real = (void *)sym->st_value;
			return (uintptr_t)watch;
		}`)
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		result := testbed.Local(t).With(append(libs.Env(), "PROBE=ucx", "LD_AUDIT="+watcher)...).Run(t, os.Args[0])
		opened := slices.DeleteFunc(strings.Fields(result.Stderr), func(name string) bool { return name == "ib" })
		if result.Status != 0 || !slices.Equal(opened, []string{"tcp"}) {
			t.Errorf("want only ib and tcp opened: %v", result)
		}
	})
}

func TestMissingLibraryIsNotABrokenOne(t *testing.T) {
	if _, err := native.Load("librailyard-none.so.0", &struct{}{}); !errors.Is(err, native.ErrAbsent) {
		t.Errorf("a missing library: %v", err)
	}
	dir := t.TempDir()
	compile(t, filepath.Join(dir, "libgone.so"), "int gone;")
	compile(t, filepath.Join(dir, "libucp.so.0"), "", "-Wl,--no-as-needed", "-L"+dir, "-lgone")
	compile(t, filepath.Join(dir, "libfabric.so.1"), "")
	if err := os.Remove(filepath.Join(dir, "libgone.so")); err != nil {
		t.Fatal(err)
	}
	for library, want := range map[string]string{"ucx": "libgone.so", "ofi": "fi_version"} {
		if got := probe(t, library, "LD_LIBRARY_PATH="+dir); got.Absent || !strings.Contains(got.Failure, want) {
			t.Errorf("%s: %+v", library, got)
		}
	}
}
