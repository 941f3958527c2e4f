package hostlist

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"node[08-10,20]":             "node08:1 node09:1 node10:1 node20:1",
		"n[9-10]:7,m":                "n9:7 n10:7 m:1",
		"127.1.[0-1].[1-2]":          "127.1.0.1:1 127.1.0.2:1 127.1.1.1:1 127.1.1.2:1",
		"a, b\tc,,a:1  n[1, 3]":      "a:1 b:1 c:1 n1:1 n3:1",
		"[::1]:7,::1,[FD00:0::2]":    "[::1]:7 [::1]:1 [fd00::2]:1",
		"fd00::[1-2],[fe80::1%eth0]": "[fd00::1]:1 [fd00::2]:1 [fe80::1%eth0]:1",
		"h:[7-8]":                    "h:7 h:8",
		"":                           "",
	} {
		if got, err := Expand([]string{list}, 1); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q gives %v, %v; want %s", list, got, err, want)
		}
	}
}

func TestExpandNamesTheCause(t *testing.T) {
	for list, want := range map[string]string{
		"n[1-2": "bracket", "n1]": "bracket", "n[2-1]": "rising", "n[a-c]": "rising", "n[]": "rising",
		"n:0": "port", "n:70000": "port", "n:": "port", ":7": "host name", "a;b": "host name", "a\x1b[1]": "host name",
		"r[1-16384]n[1-16384]": "65536", "n[0-65536]": "65536", "a[1-65536],b": "65536", "n[0-999999999999999999]": "65536",
		strings.Repeat("n", 300): "longer", strings.Repeat("n", 254): "longer",
		"n[1-60000]" + strings.Repeat("[1]", 200): "ranges",
	} {
		if _, err := Expand([]string{list}, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", list, err, want)
		}
	}
	if hosts, err := Expand([]string{"n[1-65536]"}, 1); len(hosts) != maxHosts {
		t.Errorf("a list at the limit gives %d hosts, %v", len(hosts), err)
	}
}

func TestFold(t *testing.T) {
	for list, want := range map[string]string{
		"node[001-128]":           "node[001-128]",
		"n10,n9,n2,m":             "m,n[2,9-10]",
		"node[01-03]-ib0":         "node[01-03]-ib0",
		"r[1-2]n[1-3]":            "r1n[1-3],r2n[1-3]",
		"n[08-09],n8":             "n[8,08-09]",
		"127.1.0.[1-4]":           "127.1.0.[1-4]",
		"[::1],[::2]":             "::1,::2",
		"n[1-2]:7,n[1-2]:8,[::1]": "[::1]:1,n[1-2]:7,n[1-2]:8",
	} {
		hosts, _ := Expand([]string{list}, 1)
		if got := FoldHosts(hosts); got != want {
			t.Errorf("%q folds to %q, want %q", list, got, want)
		}
	}
}

func assertFoldInverts(t interface{ Fatalf(string, ...any) }, hosts []string) {
	folded := Fold(hosts)
	again, err := Expand([]string{folded}, 1)
	if err != nil || !slices.Equal(slices.Sorted(slices.Values(hosts)), slices.Sorted(slices.Values(again))) {
		t.Fatalf("%q folds to %q, which gives %q, %v", hosts, folded, again, err)
	}
	if slices.Reverse(hosts); Fold(hosts) != folded {
		t.Fatalf("another order folds to %q, not %q", Fold(hosts), folded)
	}
}

func TestFoldIsTheInverseOfExpand(t *testing.T) {
	name := rapid.StringMatching(`(n|r[0-2]n|10\.0\.[01]\.)0?[0-9]{1,2}(-ib[01])?(:[78])?`)
	rapid.Check(t, func(t *rapid.T) {
		hosts, err := Expand(rapid.SliceOfN(name, 0, 60).Draw(t, "names"), 1)
		if err != nil {
			t.Fatal(err)
		}
		assertFoldInverts(t, hosts)
	})
}

func FuzzExpand(f *testing.F) {
	for _, seed := range []string{
		"node[01-16,20]:10001,127.1.[0-1].[1-2]", "[::1]:7 fd00::[1-9]", fmt.Sprintf("n%030d,n1", 7),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		if hosts, err := Expand([]string{list}, 1); err == nil && len(hosts) < 1000 {
			assertFoldInverts(t, hosts)
		}
	})
}
