package attach

import (
	"fmt"
	"maps"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

func TestEngines(t *testing.T) {
	for name, c := range map[string]struct {
		ips, uris []string
		want      string
	}{
		"planned addresses beat URIs": {
			[]string{"10.0.0.10/24", "10.0.0.9/24"}, []string{"mine://192.0.2.1:1"}, "[10.0.0.9/24 10.0.0.10/24]",
		},
		"two engines on one address": {
			nil, []string{"ofi+tcp;ofi_rxm://10.0.0.1:31416", "ofi+tcp;ofi_rxm://10.0.0.1:31516"}, "[10.0.0.1/32]",
		},
		"IPv6":       {nil, []string{"ucx+dc_x://[fd00::1]:31416"}, "[fd00::1/128]"},
		"no address": {[]string{"x"}, []string{"", "ofi+cxi://0x1a00", "ucx+all://ib0:1", "a://0.0.0.0:1"}, "[]"},
	} {
		info := Info{FabricIPs: c.ips}
		for _, uri := range c.uris {
			info.Ranks = append(info.Ranks, Rank{URI: uri})
		}
		if got := fmt.Sprint(info.Engines()); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAStockHintIsPartOfAContract(t *testing.T) {
	got, whole := Info{Hint: Hint{Provider: "ucx+dc_x", Timeout: 30, Class: host.ClassInfiniBand, SRX: -1}}.Known()
	want := contract.Contract{contract.Provider: "ucx+dc_x", contract.Timeout: "30", contract.LinkLayer: "InfiniBand"}
	if whole || !maps.Equal(got, want) {
		t.Errorf("got %v, whole: %v", got, whole)
	}
}

func FuzzEngines(f *testing.F) {
	f.Add("10.0.0.1/24", "ucx+all://10.0.0.1:1")
	f.Add("", "ofi+tcp://[fe80::1%eth0]:1")
	f.Fuzz(func(t *testing.T, ip, uri string) {
		for _, engine := range (Info{FabricIPs: []string{ip}, Ranks: []Rank{{URI: uri}}}).Engines() {
			if !engine.IsValid() {
				t.Errorf("%q and %q give an invalid address", ip, uri)
			}
		}
	})
}
