package inspect

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func TestACheckJudgesTheCountersOfEveryRail(t *testing.T) {
	cfg, _ := config.ParseServer(config.Source{Data: []byte("provider: ucx+all\nengines: [{fabric_iface: ib0}]")})
	root := fstest.MapFS{"proc/uptime": {Data: []byte("86400.00 1.00\n")}}
	set := func(file string, count int) {
		root["sys/class/infiniband/"+file] = &fstest.MapFile{Data: fmt.Appendln(nil, count)}
	}
	h := captured(cfg, synthetic.TwoRails().WithLibraries("1.22.0", "2.6"))
	h.counters = newLinkCounters(root)
	expect := func(want string) {
		t.Helper()
		report, err := h.Check(context.Background(), false)
		var got strings.Builder
		for _, f := range report.Findings {
			if f.Interface != "" || f.Code == "counter-saturated" {
				fmt.Fprint(&got, f.Severity, " ", f.Code, " ", f.Interface, "; ")
			}
		}
		if err != nil || got.String() != want {
			t.Fatalf("got %q and %v, want %q", got.String(), err, want)
		}
	}
	set("mlx5_0/ports/1/counters/symbol_error", 9000)
	set("mlx5_0/ports/1/counters/port_rcv_errors", 65535)
	set("mlx5_1/ports/1/counters/link_downed", 1)
	set("mlx5_1/ports/1/counters/symbol_error", 500)
	const old = "warning link-errors mlx5_0:1; info counter-saturated ; "
	expect(old)
	set("mlx5_1/ports/1/counters/link_downed", 2)
	set("mlx5_1/ports/1/counters/symbol_error", 700)
	expect(old + "error link-flapping mlx5_1:1; error link-errors mlx5_1:1; ")
	if flaps := h.Flaps(); flaps["mlx5_1:1"] != 1 || flaps["mlx5_0:1"] != 0 {
		t.Error(flaps)
	}
}

func TestACheckJudgesTheCablesUnderAnInterface(t *testing.T) {
	const address = "10.0.0.1/24"
	cables := func() *synthetic.Host { return synthetic.New().NIC("eth0", 0, "").NIC("eth1", 0, "") }
	for name, h := range map[string]*synthetic.Host{
		"a VLAN":           cables().Virtual("fab0", "vlan", address, "eth0"),
		"a bond":           cables().Virtual("fab0", "bond", address, "eth0"),
		"a VLAN on a bond": cables().Virtual("bond0", "bond", "", "eth0").Virtual("fab0", "vlan", address, "bond0"),
		"a bridge":         cables().Virtual("tap0", "tun", "").Virtual("fab0", "bridge", address, "eth0", "tap0"),
	} {
		t.Run(name, func(t *testing.T) {
			cfg, _ := config.ParseServer(config.Source{Data: []byte("provider: builtin+tcp\nengines: [{fabric_iface: fab0}]")})
			root := fstest.MapFS{"proc/uptime": {Data: []byte("60.00 1.00\n")}}
			for _, link := range []string{"eth0", "eth1", "tap0"} {
				root["sys/class/net/"+link+"/statistics/rx_crc_errors"] = &fstest.MapFile{Data: []byte("9000\n")}
			}
			captured := captured(cfg, h.Facts())
			captured.counters = newLinkCounters(root)
			report, err := captured.Check(t.Context(), false)
			var blamed []string
			for _, f := range report.Findings {
				if f.Code == "link-errors" {
					blamed = append(blamed, f.Interface)
				}
			}
			if err != nil || fmt.Sprint(blamed) != "[eth0]" {
				t.Errorf("errors were found on %v: %v, %v", blamed, report.Findings, err)
			}
		})
	}
}
