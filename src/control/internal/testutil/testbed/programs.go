package testbed

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// programsDir is made and removed by Main.
var programsDir string

// Main is the TestMain of a package that calls Server, Dmg or Agent.
func Main(m *testing.M) {
	var err error
	if programsDir, err = os.MkdirTemp("", "railyard-bin"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programsDir)
	m.Run()
}

// Server returns the path of daos_server, built from this checkout.
func Server(t testing.TB) string { return program(t, "daos_server") }

// Dmg returns the path of dmg, built from this checkout.
func Dmg(t testing.TB) string { return program(t, "dmg") }

// Agent returns the path of daos_agent, built from this checkout.
func Agent(t testing.TB) string { return program(t, "daos_agent") }

// Root returns the top folder of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	root, err := findRoot()
	check(t, err)
	return root
}

func program(t testing.TB, name string) string {
	t.Helper()
	Long(t)
	if installed := os.Getenv("RAILYARD_TEST_PROGRAMS"); installed != "" {
		return filepath.Join(installed, name)
	}
	if programsDir == "" {
		t.Fatal("this package's TestMain must call testbed.Main")
	}
	check(t, buildPrograms())
	return filepath.Join(programsDir, name)
}

var findRoot = sync.OnceValues(func() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(goMod))), err
})

var buildPrograms = sync.OnceValue(func() error {
	root, err := findRoot()
	if err != nil {
		return err
	}
	// go test reuses a result until a file that the test itself looked at changes.
	look := func(_ string, _ fs.DirEntry, err error) error { return err }
	if err := fs.WalkDir(os.DirFS(root), "src", look); err != nil {
		return err
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", programsDir, "./src/control/cmd/...")
	build.Dir = root
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the programs: %w\n%s", err, out)
	}
	return os.Chmod(programsDir, 0o755) // some tests run them as another user
})
