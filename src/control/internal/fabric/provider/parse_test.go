package provider

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestNamesAndAliases(t *testing.T) {
	for written, want := range map[string][2]string{ // the canonical name, and UCX_TLS or FI_PROVIDER
		" UCX+All ":          {"ucx+all", "all"},
		"ucx":                {"ucx+ud_x", "ud_x"},
		"ucx+dc_x":           {"ucx+dc_x", "dc_x"},
		"ucx+rc":             {"ucx+rc", "rc"},
		"ucx+rc_verbs":       {"ucx+rc_verbs", "rc_verbs,ud_verbs"},
		"ucx+dc_mlx5":        {"ucx+dc_mlx5", "dc_mlx5,ud_mlx5"},
		"ucx+ud, rc":         {"ucx+rc,ud", "rc,ud"},
		"ucx+rc_v,ud_v":      {"ucx+rc_v,ud_v", "rc_v,ud_v"},
		"ucx+rc,rc":          {"ucx+rc", "rc"},
		"ucx+rc,ib":          {"ucx+ib", "ib"},
		"ofi+verbs":          {"ofi+verbs;ofi_rxm", "verbs;ofi_rxm"},
		"ofi+verbs; ofi_rxm": {"ofi+verbs;ofi_rxm", "verbs;ofi_rxm"},
		"ofi+tcp":            {"ofi+tcp", "tcp"},
		"ofi+tcp;ofi_rxm":    {"ofi+tcp;ofi_rxm", "tcp;ofi_rxm"},
	} {
		if p, bad := Parse(written); bad != nil || [2]string{p.Name, p.Selector()} != want {
			t.Errorf("%q gives %s with %s, %v; want %s", written, p.Name, p.Selector(), bad, want)
		}
	}
}

func TestUnknownIsToldFromUnsupported(t *testing.T) {
	for written, want := range map[string]string{
		"ucx+al":               "provider-unknown did you mean ucx+all?",
		"ucx+dc_v":             "provider-unknown did you mean ucx+dc_x?",
		"ucx+tpc":              "provider-unknown did you mean ucx+tcp?",
		"verbs":                "provider-unknown did you mean ofi+verbs?",
		"all":                  "provider-unknown scan filter",
		"ucx+rc,uf":            "provider-unknown did you mean",
		"ofi+tcp,nonsense+tcp": "provider-unknown nonsense",
		"ofi+sockets":          "provider-unsupported retired",
		"ofi+cxi":              "provider-unsupported outside",
		"sm":                   "provider-unsupported outside",
		"ucx+rc,sm":            "provider-unsupported outside",
		"ucx+rc,tcp":           "provider-unsupported fall back",
		"ofi+verbs,ofi+tcp":    "provider-unsupported several",
	} {
		code, words, _ := strings.Cut(want, " ")
		if _, bad := Parse(written); bad == nil || string(bad.Code) != code || !strings.Contains(bad.Error(), words) {
			t.Errorf("%q gives %v, want %s", written, bad, want)
		}
	}
}

func TestTheFilterAllIsNotUCXAll(t *testing.T) {
	all, _ := ParseFilter("All")
	one, _ := ParseFilter("ucx+all")
	if len(all) != len(table) || len(one) != 1 {
		t.Errorf("all gives %d providers, and ucx+all %d", len(all), len(one))
	}
}

func FuzzParse(f *testing.F) {
	for _, p := range table {
		f.Add(p.Name)
	}
	f.Add("ucx+ud,rc_verbs,,")
	f.Fuzz(func(t *testing.T, written string) {
		p, bad := Parse(written)
		if bad != nil {
			if bad.Fix == "" {
				t.Fatalf("%v has no fix", bad)
			}
			return
		}
		if again, bad := Parse(p.Name); bad != nil || again.Name != p.Name || again.Selector() != p.Selector() {
			t.Fatalf("%q gives %s, which gives %s, %v", written, p.Name, again.Name, bad)
		}
	})
}

func TestTransportsThatADeviceAllowsMayBeAllowed(t *testing.T) {
	words := []string{
		"all", "ib", "rc", "rc_x", "rc_mlx5", "rc_verbs",
		"ud", "ud_v", "ud_mlx5:aux", "dc", "srd", "tcp", "sm", `\rc_verbs`,
	}
	devices := []Fabric{
		{Component: TCP, Transports: []string{"tcp"}},
		{Component: IB, Transports: []string{"srd", "ud_verbs"}},
		{Component: IB, Transports: []string{"rc_verbs", "ud_verbs"}},
		{Component: IB, Transports: []string{"dc_mlx5", "rc_mlx5", "rc_verbs", "ud_mlx5", "ud_verbs"}},
	}
	allowed := 0
	rapid.Check(t, func(t *rapid.T) {
		tls := rapid.SampledFrom([]string{"", "^"}).Draw(t, "negation") +
			strings.Join(rapid.SliceOfN(rapid.SampledFrom(words), 1, 3).Draw(t, "words"), ",")
		for _, p := range table {
			for _, f := range devices {
				f.Provider = p
				f.Transports = p.pick(f.Transports)
				if p.Library() != UCX || p.Component != "" && p.Component != f.Component || !f.Allows(tls) {
					continue
				}
				if allowed++; !p.MayAllow(tls) {
					t.Fatalf("%s works on %v", p.Name, f.Transports)
				}
			}
		}
	})
	if allowed == 0 {
		t.Error("nothing was allowed")
	}
}
