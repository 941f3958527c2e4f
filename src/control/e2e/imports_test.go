package e2e

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

const internal = "github.com/railyard-hpc/railyard/src/control/internal/"

func goList(t *testing.T, args ...string) string {
	t.Helper()
	list := exec.Command("go", append([]string{"list", "-buildvcs=false"}, args...)...)
	list.Dir = testbed.Root(t)
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

// imports gives what each internal package imports. Internal packages are named by their folder.
func imports(t *testing.T) map[string][]string {
	t.Helper()
	all := map[string][]string{}
	listed := goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./src/control/internal/...")
	for line := range strings.Lines(strings.ReplaceAll(listed, internal, "/")) {
		paths := strings.Fields(line)
		all[paths[0]] = paths[1:]
	}
	return all
}

// within reports whether path is one of the folders, or lies under one.
func within(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") })
}

// pure are the packages that only compute. They start no process, open no socket and know nothing of the wire.
var pure = []string{
	"/fabric", "/system/state", "/nettest/schedule", "/nettest/diagnose", "/inspect/answer", "/finding", "/hostlist",
	"/text",
}

func TestPurePackagesOnlyCompute(t *testing.T) {
	effects := []string{
		"os/exec", "syscall", "net/http", "golang.org/x/sys", "google.golang.org", "github.com/vishvananda/netlink",
		"github.com/railyard-hpc/railyard/src/proto",
	}
	isPure := func(name string) bool { return within(name, pure...) || name == "/nettest" }
	for name, paths := range imports(t) {
		for _, path := range paths {
			if isPure(name) && (within(path, effects...) || path[0] == '/' && !isPure(path)) {
				t.Errorf("%s imports %s", name, path)
			}
		}
	}
}

// These are the rules of docs/architecture.md.
func TestImportsBetweenGroups(t *testing.T) {
	const wire = "github.com/railyard-hpc/railyard/src/proto"
	mayNotImport := map[string][]string{
		"/engine":  {"/system/leader", "/system/member", "/system/store", "/nettest/coordinator", "/client"},
		"/system":  {"/engine", "/nettest", "/probe", "/native", "/client"},
		"/nettest": {"/system/leader", "/system/member", "/system/store", "/engine/runner"},
		"/probe":   {"/fabric/plan", "/engine", "/system", "/nettest", "/rpc", "/inspect", wire},
		"/inspect": {"/engine", "/system/leader", "/system/member", "/rpc", "/client", wire},
		"/render":  {"/client", "/rpc", wire},
		"/cli":     {"/client", "/rpc", wire},
	}
	onlyFor := map[string][]string{"/server": {}, "/cli": {}, "/render": {"/cli"}, "/testutil": {}}
	for name, paths := range imports(t) {
		for _, path := range paths {
			for group, forbidden := range mayNotImport {
				if within(name, group) && within(path, forbidden...) {
					t.Errorf("%s imports %s", name, path)
				}
			}
			for group, users := range onlyFor {
				if within(path, group) && !within(name, group) && !within(name, users...) {
					t.Errorf("%s imports %s, which is for the programs or the tests", name, path)
				}
			}
		}
	}
}

func TestEachLibraryHasOneUser(t *testing.T) {
	users := map[string]string{
		"unsafe":                       "/native",
		"github.com/ebitengine/purego": "/native",
		"github.com/spf13/viper":       "/fabric/config",
		"github.com/hashicorp/raft":    "/system/store",
	}
	for name, paths := range imports(t) {
		for _, path := range paths {
			if user, ok := users[path]; ok && !within(name, user) {
				t.Errorf("%s imports %s, which only %s may", name, path, user)
			}
		}
	}
}

func TestProgramsLinkOnlyWhatTheyNeed(t *testing.T) {
	for program, forbidden := range map[string]string{
		"dmg": "raft|purego|/testutil", "daos_server": "/testutil", "daos_agent": "raft|/testutil",
	} {
		linked := goList(t, "-deps", "./src/control/cmd/"+program)
		if found := regexp.MustCompile(forbidden).FindString(linked); found != "" {
			t.Errorf("%s links %s", program, found)
		}
	}
}
