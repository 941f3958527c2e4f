package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// unpack extracts a sample host under subdir of a new folder, and returns the folder that holds sys.
func unpack(t *testing.T, archive, subdir string) string {
	t.Helper()
	dir := t.TempDir()
	testbed.Local(t).Must(t, "sh", "-ec", `mkdir -p "$1"; tar -xf "$0" -C "$1"; chmod -R u+rwX "$1"`,
		testbed.Samples(t, "hosts", archive), filepath.Join(dir, subdir))
	if nested, _ := filepath.Glob(filepath.Join(dir, "*", "sys", "class")); nested != nil {
		return filepath.Join(nested[0], "../..")
	}
	return dir
}

func TestSampleHosts(t *testing.T) {
	for _, sample := range []struct {
		archive, subdir string
		domains         map[string]string // under ucx+all
		verbose         []string
	}{
		{"soft-roce-guest.tar.gz", "", map[string]string{
			"eth0": "rxe0:1,rxe1:1,rxe_bond:1", "eth0.100": "rxe0:1", "eth1": "rxe1:1,rxe0:1,rxe_bond:1",
			"bond0": "rxe_bond:1,rxe0:1,rxe1:1",
		}, []string{"eth0.100 rxe0:1 rc_verbs,ud_verbs", "10.0.100.1/24 0 ", "10.0.1.1/24 1 ", "10.0.2.1/24 - ",
			"eth2 is a member of bond0"}},
		{"synthetic-two-rail-ib.tar.gz", "", map[string]string{"eth0": "eth0", "ib0": "mlx5_0:1,mlx5_1:1",
			"ib1": "mlx5_1:1,mlx5_0:1"}, nil},
		{"hwloc-mlx4.tar.bz2", "", map[string]string{"eth0": "eth0", "ib0": "mlx4_0:1"},
			[]string{"ib0 mlx4_0:1 InfiniBand ACTIVE 56 Gb/s 2044 - 1 mlx4_core", "eth1 is down",
				"scif0 the RDMA device has no port that carries data"}},
		{"hwloc-pci-domain-32bit.tar.bz2", "", map[string]string{"ens3": "ens3"},
			[]string{"NUMA Socket unknown", "virtio_net"}},
		{"gpud-h100-class-infiniband.tar.gz", "sys/class/infiniband", map[string]string{
			"mlx5_0": "mlx5_0:1", "mlx5_1": "mlx5_1:1", "mlx5_4": "mlx5_4:1", "mlx5_5": "mlx5_5:1", "mlx5_6": "mlx5_6:1",
			"mlx5_7": "mlx5_7:1", "mlx5_8": "mlx5_8:1", "mlx5_9": "mlx5_9:1", "mlx5_bond_0": "mlx5_bond_0:1",
		}, []string{"mlx5_9:1 InfiniBand ACTIVE 400 Gb/s", "mlx5_bond_0:1 Ethernet", "GIDs or pkeys are unknown"}},
	} {
		t.Run(sample.archive, func(t *testing.T) {
			local, root := testbed.Local(t), unpack(t, sample.archive, sample.subdir)
			scan := parseScan(t, local.Must(t, testbed.Server(t), "-j", "network", "scan", "--sysroot", root))
			if diff := cmp.Diff(sample.domains, scan.domains("ucx+all")); diff != "" {
				t.Error(diff)
			}
			for iface, domain := range scan.domains("ucx+tcp") {
				if domain != iface {
					t.Errorf("ucx+tcp on %s is %s", iface, domain)
				}
			}
			expectOutput(t, local.Run(t, testbed.Server(t), "network", "scan", "-v", "-p", "ucx+all", "--sysroot", root), 0,
				sample.verbose...)
			expectOutput(t, local.Run(t, testbed.Server(t), "network", "check", "--sysroot", root), 0, "0 errors, 0 warnings")
		})
	}
}

func TestSampleConfigs(t *testing.T) {
	files, _ := filepath.Glob(testbed.Samples(t, "configs") + "/*.yml")
	if len(files) == 0 {
		t.Fatal("there are no sample configs")
	}
	for _, file := range files {
		if !strings.Contains(filepath.Base(file), "daos_control") {
			expectOutput(t, testbed.Local(t).Run(t, testbed.Server(t), "config", "validate", "-o", file), 0, "is valid")
			continue
		}
		// They name other people's hosts, so dmg is not run on them.
		source, err := config.Open(file)
		if _, findings := config.ParseControl(source); err != nil || findings.Err() != nil {
			t.Error(err, findings)
		}
	}
}

func TestAStockConfigHasOnlyKeysThatDAOSKnows(t *testing.T) {
	stock, err := os.ReadFile(testbed.Samples(t, "configs", "v2.8.0-daos_server.yml"))
	if err != nil {
		t.Fatal(err)
	}
	text := testbed.Local(t).Must(t, testbed.Server(t), "config", "generate", "--stock", "-r", "node1", "--sysroot",
		unpack(t, "synthetic-two-rail-ib.tar.gz", ""))
	keys := regexp.MustCompile(`(?m)^[ -]*([a-z_]+):`).FindAllStringSubmatch(text, -1)
	for _, key := range keys {
		if !regexp.MustCompile(`(?m)^#[ -]*` + key[1] + `:`).Match(stock) {
			t.Errorf("DAOS 2.8 does not know %s", key[1])
		}
	}
	if len(keys) < 10 || strings.Contains(text, "D_DOMAIN") {
		t.Error(text)
	}
}
