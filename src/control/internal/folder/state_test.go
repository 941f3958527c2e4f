package folder

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheDefaultStateFolderStaysWhereTheStateIs(t *testing.T) {
	for name, c := range map[string]struct {
		existing []string
		want     string
	}{
		"a first start":              {[]string{"system"}, "system"},
		"no system-wide place":       {nil, "user"},
		"state in the user's":        {[]string{"system/railyard", "user/railyard/record"}, "user"},
		"another port's state":       {[]string{"system", "user/railyard/port-7/record"}, "user"},
		"state in both":              {[]string{"system/railyard/record", "user/railyard/record"}, "system"},
		"only sockets in the user's": {[]string{"system", "user/railyard/engine"}, "system"},
	} {
		root := t.TempDir()
		for _, dir := range c.existing {
			if err := os.MkdirAll(filepath.Join(root, dir), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		if got := chooseParent(filepath.Join(root, "system"), filepath.Join(root, "user")); filepath.Base(got) != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
