package ssh

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func writeScript(t *testing.T, text string) string {
	t.Helper()
	// A child of a parallel test would inherit the open file, and the script could not be run: "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	path := testbed.WriteFile(t, "script", "#!/bin/sh\n"+text+"\n")
	if err := os.Chmod(path, 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

// smallProgram does what start.sh needs of a daos_server. Each build has a digest of its own.
func smallProgram(t *testing.T, build string) *Program {
	t.Helper()
	path := writeScript(t, fmt.Sprintf(`[ -z "$2" ] || { sha256sum <"$0" | cut -c1-64; exit; }
		echo '%s%s'; exec cat >/dev/null # %s`, rpc.LoginMark, rpc.LoginReady, build))
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	platform := strings.TrimSpace(testbed.Local(t).Must(t, "uname", "-sm"))
	p := &Program{
		file: bytes.NewReader(content), size: int64(len(content)),
		digest: fmt.Sprintf("%x", sha256.Sum256(content)), platform: platform,
	}
	p.packed = sync.OnceValues(p.pack)
	return p
}

// connect logs in to a host whose login is the script, and out again.
func connect(t *testing.T, login string, program *Program, ages cacheAges) error {
	t.Helper()
	r := New(Options{
		Command: writeScript(t, login), Program: program, Timeout: time.Minute, Log: logrus.New(),
		Copying: func(int64) func(int64) { return func(int64) {} },
	})
	r.script = script(r.options, ages)
	conn, err := r.Connect(t.Context(), "node1")
	if err == nil {
		conn.Close()
	}
	return err
}

func TestANewBuildRemovesOnlyThoseThatAreNotUsed(t *testing.T) {
	testbed.NeedTool(t, "find")
	home := t.TempDir()
	// start gives the time by which the build's age is judged.
	start := func(build string, ages cacheAges) string {
		t.Helper()
		p := smallProgram(t, build)
		if err := connect(t, "HOME="+home+` exec "$2"`, p, ages); err != nil {
			t.Fatal(err)
		}
		return testbed.Local(t).Must(t, "stat", "-c", "%i %z", home+"/.cache/railyard/server-"+p.digest[:32])
	}
	builds := func() int {
		files, _ := filepath.Glob(home + "/.cache/railyard/*")
		return len(files)
	}
	copied := start("first", defaultAges)
	if start("second", defaultAges); builds() != 2 {
		t.Error("a build that was just started was removed")
	}
	if start("first", defaultAges) != copied {
		t.Error("a recent mark was renewed, which costs a scan")
	}
	testbed.WaitFor(t, "an old mark to be renewed", func() bool {
		return start("first", cacheAges{keep: time.Hour}) != copied
	})
	if start("third", cacheAges{mark: time.Hour}); builds() != 1 {
		t.Errorf("%d builds are left, although all but the new one were past their time", builds())
	}
}

func TestALoginThatMisbehavesEndsWithItsCause(t *testing.T) {
	const say = "exec yes '" + rpc.LoginMark
	for name, c := range map[string]struct{ login, want string }{
		"asks for the program forever": {say + "missing plain'", "out of turn"},
		"asks for parts of nothing":    {say + "next'", "out of turn"},
		"starts forever":               {say + "starting'", "out of turn"},
		"says something unknown":       {say + "hello'", "out of turn"},
		"is of another release":        {say + "ready 99'", "another release"},
		"ends with a banner":           {"echo node1 is closed", "(HOST is closed)"},
		"ends in silence":              {"exit 3", "exit status 3 (it printed nothing)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testbed.Long(t) // a login that goes on printing is given time to end
			if err := connect(t, c.login, smallProgram(t, ""), defaultAges); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestOnlyALoginThatWasTurnedAwayIsTriedAgain(t *testing.T) {
	testbed.Long(t)
	for printed, succeeds := range map[string]bool{
		"kex_exchange_identification: read: Connection reset by peer": true,
		"tester@node1: Permission denied (publickey).":                false,
	} {
		login := fmt.Sprintf(`export HOME=%s
			if mkdir ~/tried 2>/dev/null; then echo '%s' >&2; exit 255; fi; exec "$2"`, t.TempDir(), printed)
		if err := connect(t, login, smallProgram(t, ""), defaultAges); (err == nil) != succeeds {
			t.Errorf("after %q: %v", printed, err)
		}
	}
}

func TestADamagedCopyIsNotKept(t *testing.T) {
	home, program := t.TempDir(), smallProgram(t, "sound")
	program.file = smallProgram(t, "wound").file
	err := connect(t, "HOME="+home+` exec "$2"`, program, defaultAges)
	left, _ := filepath.Glob(filepath.Join(home, ".cache/railyard/*"))
	if !strings.Contains(fmt.Sprint(err), "arrived damaged") || left != nil {
		t.Errorf("got %v, and the files %q", err, left)
	}
}

func TestAPlainCopyThatWasDamagedOnItsWayIsNotRun(t *testing.T) {
	home, program := t.TempDir(), smallProgram(t, "")
	const damaged = "#!/bin/sh\n:>~/ran\n"
	program.file, program.size = strings.NewReader(damaged), int64(len(damaged))
	if err := os.Symlink(testbed.NeedTool(t, "false"), home+"/zstd"); err != nil {
		t.Fatal(err)
	}
	requireDamagedAndNotRun(t, home, program)
}

// requireDamagedAndNotRun copies a program that would make the file ~/ran, to a host whose home is first on its PATH.
func requireDamagedAndNotRun(t *testing.T, home string, program *Program) {
	t.Helper()
	err := connect(t, fmt.Sprintf(`export HOME=%s PATH=%[1]s:"$PATH"; exec "$2"`, home), program, defaultAges)
	if !strings.Contains(fmt.Sprint(err), "arrived damaged") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(home + "/ran"); err == nil {
		t.Error("the damaged copy was run")
	}
}

func TestAPackedCopyThatWasDamagedOnItsWayIsNotRun(t *testing.T) {
	testbed.NeedTool(t, "zstd")
	home, program := t.TempDir(), smallProgram(t, "")
	// So short a text is stored as it is, and the change leaves it a program of the same size.
	const sound, damaged = "#!/bin/sh\n#>~/ran\n", "#!/bin/sh\n:>~/ran\n"
	program.file, program.size = strings.NewReader(sound), int64(len(sound))
	packed, err := program.pack()
	if err != nil || !bytes.Contains(packed, []byte(sound)) {
		t.Fatalf("got %q and %v", packed, err)
	}
	program.packed = func() ([]byte, error) { return bytes.Replace(packed, []byte(sound), []byte(damaged), 1), nil }
	requireDamagedAndNotRun(t, home, program)
}

// FuzzOutput holds that no banner hides a message, or costs gRPC a byte of what follows it.
func FuzzOutput(f *testing.F) {
	f.Add("Welcome\r\nno newline", "\x00\x00\x06\x04")
	f.Add(rpc.LoginMark+"failed home full\n", "")
	f.Add(rpc.LoginMark+"failed platform Linux riscv64", "")
	f.Add(strings.Repeat("x", 4096)+rpc.LoginMark+"failed noexec", rpc.LoginMark+"next\n")
	f.Fuzz(func(t *testing.T, banner, rest string) {
		head := banner + "\n" + rpc.LoginMark + "the end\n"
		if strings.Contains(banner, "the end") {
			t.Skip()
		}
		var lines []message
		for line := range strings.Lines(head) {
			if text, ok := strings.CutPrefix(strings.TrimSpace(line), rpc.LoginMark); ok {
				word, detail, _ := strings.Cut(text, " ")
				lines = append(lines, message{word, detail})
			}
		}
		o, r := newOutput(strings.NewReader(head+rest)), New(Options{Installed: "/opt/daos_server"})
		for m := (message{}); m != (message{"the", "end"}); {
			var err error
			if m, err = o.next(); err != nil || !slices.Contains(lines, m) {
				t.Fatalf("got %q and %v, which is no line of the output", m, err)
			}
			if explained := r.scriptError(m.detail).Error(); len(explained) > 1000 {
				t.Errorf("the error has %d bytes", len(explained))
			}
		}
		if got, _ := io.ReadAll(o); string(got) != rest {
			t.Errorf("gRPC gets %q, not %q", got, rest)
		}
	})
}
