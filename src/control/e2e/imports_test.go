package e2e

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testbed"
)

const internal = "github.com/railyard-hpc/railyard/src/control/internal/"

func goList(t *testing.T, args ...string) string {
	list := exec.Command("go", append([]string{"list", "-buildvcs=false"}, args...)...)
	list.Dir = testbed.Root(t)
	return string(must(list.Output()))
}

// The order is that of the table in the architecture page, so the page cannot go stale.
func TestImportsPointOneWay(t *testing.T) {
	var order []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)`").FindAllStringSubmatch(readPage(t, "docs/architecture.md"), -1) {
		order = append(order, row[1])
	}
	name := func(path string) string {
		first, _, _ := strings.Cut(strings.TrimPrefix(path, internal), "/")
		return first
	}
	pure := order[:slices.Index(order, "testbed")]
	only := map[string]string{"unsafe": "native", "github.com/ebitengine/purego": "native", "github.com/spf13/viper": "config", "github.com/hashicorp/raft": "store"}
	for line := range strings.Lines(goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./src/control/internal/...")) {
		paths := strings.Fields(line)
		self := name(paths[0])
		if !slices.Contains(order, self) {
			t.Errorf("the page lacks %s", self)
		}
		for _, path := range paths[1:] {
			upward := strings.HasPrefix(path, internal) && slices.Index(order, name(path)) > slices.Index(order, self)
			impure := slices.Contains(pure, self) && slices.Contains([]string{"os/exec", "syscall", "google.golang.org/grpc", "github.com/vishvananda/netlink"}, path)
			if upward || impure || only[path] != "" && only[path] != self {
				t.Errorf("%s imports %s", self, path)
			}
		}
	}
	for program, forbidden := range map[string]string{"dmg": "raft|purego|/testbed|/synthetic", "daos_server": "/testbed|/synthetic"} {
		if found := regexp.MustCompile(forbidden).FindString(goList(t, "-deps", "./src/control/cmd/"+program)); found != "" {
			t.Errorf("%s links %s", program, found)
		}
	}
}
