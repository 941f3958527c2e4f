package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// idleStockKeys keep stock daos_server off the machine's hugepages and devices. It then waits for a format.
const idleStockKeys = `control_iface: lo
socket_dir: %s
disable_hugepages: true
disable_vmd: true
system_ram_reserved: 2
transport_config: {allow_insecure: true}
`

// likeAStorageServer runs a command in a mount namespace where a guest has what stock asks for: memory for RAM disks,
// which it never makes here, and a card behind each RDMA device, without which it passes over Soft-RoCE.
const likeAStorageServer = `sed -E 's/^(Mem(Total|Free|Available):).*/\1 33554432 kB/' /proc/meminfo >meminfo
mount --bind meminfo /proc/meminfo
if [ -e /sys/class/infiniband/rxe0 ]; then
	devices=$(realpath /sys/class/infiniband/rxe[01])
	mount -t tmpfs tmpfs /sys/class/infiniband
	for device in $devices; do
		copy=/sys/class/infiniband/${device##*/}
		mkdir $copy
		ln -s $device/* $copy
		ln -sfn $(realpath /sys/class/net/$(cat $device/parent)/device) $copy/device
	done
fi
exec "$@"`

// startStock completes a generated config with storage, and starts stock daos_server with it. It returns the
// config as stock has worked it out, which it does after it has validated the file and scanned the fabric.
func startStock(t *testing.T, h *testbed.Host, generated string) string {
	t.Helper()
	dir, engines := shortDir(t), 0
	engineStart := regexp.MustCompile(`(?m)^  - fabric_iface: .*\n`)
	completed := engineStart.ReplaceAllStringFunc(generated, func(line string) string {
		engines++
		return line + fmt.Sprintf("    targets: 1\n    nr_xs_helpers: 0\n    log_file: %s/%d.log\n"+
			"    storage: [{class: ram, scm_mount: %[1]s/%[2]d, scm_size: 4}]\n", dir, engines)
	})
	file := testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf(idleStockKeys, dir)+completed)
	command := ownProcesses("sh", "-ec", likeAStorageServer, "-", stockProgram(t, "daos_server"), "start", "-o", file)
	server := h.Start(t, command...)
	var active testbed.Result
	testbed.WaitFor(t, "stock's active config", func() bool {
		active = h.Run(t, "cat", filepath.Join(dir, ".daos_server.active.yml"))
		return strings.Contains(active.Stdout, "fabric_iface") || server.Exited()
	})
	if active.Status != 0 {
		t.Fatalf("stock refuses:\n%s\n%v", completed, server.Wait(t))
	}
	// Our own plan of that file asks for nothing that it lacks.
	more := h.Must(t, testbed.Server(t), "network", "plan", "-o", file, "--format", "stock")
	if strings.Count(more, "nothing to add") != engines {
		t.Errorf("the plan of the generated file is:\n%s", more)
	}
	return active.Stdout
}

func TestRealStockServerTakesGeneratedConfigs(t *testing.T) {
	for _, flags := range []string{"", "-p ucx+all", "-p ucx+tcp --multirail", "-p ofi+tcp;ofi_rxm -r 127.0.0.1"} {
		t.Run(flags, func(t *testing.T) {
			h := stockHost(t)
			generate := append([]string{testbed.Server(t), "config", "generate", "--stock"}, strings.Fields(flags)...)
			if active := startStock(t, h, h.Must(t, generate...)); !strings.Contains(active, "D_DOMAIN=v0") {
				t.Errorf("stock has:\n%s", active)
			}
		})
	}
}

func TestRealStockServerTakesConfigsForRDMA(t *testing.T) {
	path := filepath.Dir(stockProgram(t, "daos_server"))
	libs := testbed.CurrentLibraries(t)
	testbed.Server(t)
	h := testbed.Guests(t, 1)[0].With(append(libs.Env(), "PATH="+path+":/usr/sbin:/usr/bin:/sbin:/bin")...)
	for flags, domain := range map[string]string{
		"-p ucx+rc,ud":           "D_DOMAIN=rxe1:1\n",
		"-p ucx+all --multirail": "D_DOMAIN=\n",
	} {
		t.Run(flags, func(t *testing.T) {
			generate := append([]string{testbed.Server(t), "config", "generate", "--stock"}, strings.Fields(flags)...)
			if active := startStock(t, h, h.Must(t, generate...)); !strings.Contains(active, domain) {
				t.Errorf("stock has:\n%s", active)
			}
		})
	}
}
