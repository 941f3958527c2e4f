package client

import (
	"slices"
	"testing"
)

func TestEachMemberKeepsANameOfItsOwn(t *testing.T) {
	addresses := []string{"10.0.0.1:1", "10.0.0.2:1", "moved:1"}
	for name, c := range map[string]struct{ hostnames, want []string }{
		"all differ":             {[]string{"a", "b", "moved"}, []string{"a:1", "b:1", "moved:1"}},
		"two from one image":     {[]string{"a", "a", "moved"}, addresses},
		"that of a moved server": {[]string{"a", "moved", "moved"}, []string{"a:1", "10.0.0.2:1", "moved:1"}},
		"another's address":      {[]string{"10.0.0.2", "b", "moved"}, []string{"10.0.0.1:1", "b:1", "moved:1"}},
		"no real names":          {[]string{"localhost.localdomain", "../b c", ""}, addresses},
		"an older leader":        {nil, addresses},
	} {
		if got := memberNames(addresses, c.hostnames); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
