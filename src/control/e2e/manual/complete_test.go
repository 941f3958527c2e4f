package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

var followedPages = append([]string{
	"accept-hardware.md", "find-a-fault.md", "live-daos.md", "reference/system.md",
}, systemPages...)

// otherPages have commands that this package does not run, each with what does.
var otherPages = map[string]string{
	"reference/security.md":    "TestCertificatesAreRenewedWithNoOutage",
	"reference/daos-engine.md": "TestTheRealDAOSEngine",
	"testing.md":               "developers",
	"performance.md":           "developers",
}

func TestEveryPageWithCommandsIsFollowed(t *testing.T) {
	err := fs.WalkDir(os.DirFS(testbed.Root(t)), "docs", func(name string, _ fs.DirEntry, err error) error {
		page := strings.TrimPrefix(name, "docs/")
		followed := slices.Contains(followedPages, page) || otherPages[page] != ""
		if path.Ext(name) == ".md" && !followed && stepsOf(testbed.Page(t, name)) != nil {
			t.Errorf("no test runs the commands of %s", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// So whatever command a sentence of the manual names, some page has run it.
func TestEveryCommandIsOnAFollowedPage(t *testing.T) {
	var lines []string
	for _, page := range followedPages {
		for _, step := range stepsOf(testbed.Page(t, "docs/"+page)) {
			lines = append(lines, step.command)
		}
	}
	// The unit starts the server, and the others do nothing to a fabric.
	exempt := []string{"daos_server start", "help", "completion", "version"}
	var visit func(program string, words ...string)
	visit = func(program string, words ...string) {
		help := testbed.Local(t).Must(t, slices.Concat([]string{program}, words, []string{"--help"})...)
		_, list, isGroup := strings.Cut(help, "Available Commands:\n")
		command := strings.Join(words, " ")
		inLine := regexp.MustCompile(path.Base(program) + ` (.* )?` + command + `\b`)
		switch {
		case slices.Contains(exempt, command), slices.Contains(exempt, path.Base(program)+" "+command):
		case isGroup:
			list, _, _ = strings.Cut(list, "\n\n")
			for line := range strings.Lines(list) {
				visit(program, append(slices.Clip(words), strings.Fields(line)[0])...)
			}
		case !slices.ContainsFunc(lines, inLine.MatchString):
			t.Errorf("no page runs %s %s", path.Base(program), command)
		}
	}
	for _, program := range []string{testbed.Server(t), testbed.Dmg(t), testbed.Agent(t)} {
		visit(program)
	}
}
