package contract

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestADiffIsEmptyOnlyForEqualContracts(t *testing.T) {
	contracts := rapid.MapOf(
		rapid.SampledFrom([]Field{Provider, Timeout, AuthKey, UCXClass}),
		rapid.SampledFrom([]string{"0", "106", "abcd1", "abcd2"}))
	rapid.Check(t, func(t *rapid.T) {
		a, b := Contract(contracts.Draw(t, "a")), Contract(contracts.Draw(t, "b"))
		diffs := a.Diff(b)
		if (len(diffs) == 0) != maps.Equal(a, b) || len(diffs) != len(b.Diff(a)) {
			t.Fatalf("%v and %v differ in %v", a, b, diffs)
		}
	})
}

func TestADiffNamesBothValues(t *testing.T) {
	got := Contract{Provider: "ucx+all", Timeout: "60"}.Diff(Contract{Provider: "ucx+all", Timeout: "30", SRX: "1"})
	if diff := cmp.Diff([]Difference{{Timeout, "60", "30"}, {SRX, "unset", "1"}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheKeysDigestIsNeverShownWhole(t *testing.T) {
	digest := Digest("system", "s3cret")
	if digest == Digest("other", "s3cret") || digest == Digest("system", "other") {
		t.Error("the digest does not depend on both the system and the key")
	}
	c := Contract{AuthKey: digest}
	for _, shown := range []string{c.Shown()[string(AuthKey)], c.Diff(nil)[0].Ours} {
		if !strings.HasSuffix(shown, " "+digest[:4]) {
			t.Errorf("the digest is shown as %q", shown)
		}
	}
}

func TestClientsGetTheVariables(t *testing.T) {
	c := Contract{Provider: "ucx+all", AuthKey: "x", HostClass: "8", Timeout: "60", SRX: "1", UCXClass: "106"}
	if env := c.ClientEnv(); !slices.Equal(env, []string{"UCX_IB_TRAFFIC_CLASS=106"}) {
		t.Errorf("clients get %q", env)
	}
}

func TestClientsOfUCXAreToldThePartition(t *testing.T) {
	for name, test := range map[string]struct{ provider, pkey, want string }{
		"the default one": {"ucx+all", "", "UCX_IB_PKEY=0x7fff"},
		"another":         {"ucx+all", "0x0001", "UCX_IB_PKEY=0x0001"},
		"not UCX":         {"ofi+verbs;ofi_rxm", "", ""},
	} {
		c := Contract{Provider: test.provider, Component: "ib", LinkLayer: "InfiniBand"}
		if test.pkey != "" {
			c[UCXPKey] = test.pkey
		}
		if got := strings.Join(c.ClientEnv(), " "); got != test.want {
			t.Errorf("%s: clients get %q", name, got)
		}
	}
}

func TestUpgrade(t *testing.T) {
	with := func(base, more Contract) Contract {
		c := maps.Clone(base)
		maps.Copy(c, more)
		return c
	}
	roce := Contract{Provider: "ucx+all", Component: "ib", LinkLayer: "Ethernet", RoCEVersion: "v2"}
	ib := Contract{Provider: "ucx+rc", Component: "ib", LinkLayer: "InfiniBand", "UCX_TLS": "rc,ud"}
	tcp := Contract{Provider: "ucx+all", Component: "tcp", LinkLayer: "Ethernet"}
	verbs := with(roce, Contract{Provider: "ofi+verbs;ofi_rxm", SRX: "1", HostClass: "160"})
	for _, test := range []struct {
		name           string
		released, want Contract
	}{
		{"no engines", nil, nil},
		{"UCX's default class", roce, with(roce, Contract{UCXClass: "106"})},
		{"a class of 0", with(roce, Contract{UCXClass: "0"}), with(roce, Contract{UCXClass: "0"})},
		{
			"none under a global class",
			with(roce, Contract{HostClass: "160"}), with(roce, Contract{HostClass: "160", UCXClass: "0"}),
		},
		{"none under a global class of 0", with(roce, Contract{HostClass: "0"}), with(roce, Contract{UCXClass: "0"})},
		{"RoCE v1", with(roce, Contract{RoCEVersion: "v1"}), with(roce, Contract{RoCEVersion: "v1"})},
		{"tcp", tcp, tcp},
		{"a class of 0 on InfiniBand", with(ib, Contract{UCXClass: "0"}), ib},
		{"a list of transports", with(ib, Contract{Provider: "ucx+rc,ud"}), ib},
		{"UCX's variables under libfabric", with(verbs, Contract{"UCX_TLS": "rc"}), verbs},
	} {
		t.Run(test.name, func(t *testing.T) {
			before := maps.Clone(test.released)
			if diff := cmp.Diff(test.want, Upgrade(test.released)); diff != "" || !maps.Equal(before, test.released) {
				t.Error(diff, test.released)
			}
		})
	}
}
