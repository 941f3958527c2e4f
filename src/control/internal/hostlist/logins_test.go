package hostlist

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestLogins(t *testing.T) {
	for list, want := range map[string]string{
		"n[1-2] n1":                 "n1 n2",
		"admin@n[1-2]:10001,n1":     "admin@n1 admin@n2 n1",
		"me@corp.example@[fd00::1]": "me@corp.example@fd00::1",
	} {
		got, err := ExpandLogins([]string{list}, 10001)
		if err != nil || !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s gives %q, %v", list, got, err)
		}
	}
	for list, want := range map[string]string{
		"-v":         "hyphen",
		"me@-v":      "hyphen",
		"-l@n1":      "not a user's name",
		"@n1":        "not a user's name",
		"$(id)@n1":   "not a user's name",
		"n1;id":      "neither a host name",
		"me@":        "neither a host name",
		"n1:2222":    "ssh/config",
		"n[1-70000]": "limit",
	} {
		if got, err := ExpandLogins([]string{list}, 10001); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %q, %v", list, got, err)
		}
	}
}

func FuzzALoginIsNeitherAnOptionNorShell(f *testing.F) {
	f.Add("admin@node[01-16]:10001,fe80::1%eth0")
	plain := regexp.MustCompile(`^[\w.:][\w.:@%-]*$`)
	f.Fuzz(func(t *testing.T, list string) {
		logins, _ := ExpandLogins([]string{list}, 10001)
		for _, login := range logins {
			if !plain.MatchString(login) || !plain.MatchString(LoginHost(login)) {
				t.Fatalf("%q gives %q", list, login)
			}
		}
	})
}
