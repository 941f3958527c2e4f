package supervisor

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// family is a program whose descendants hide in every way that they can.
type family struct{ pidFile string }

func newFamily(t *testing.T) family { return family{testbed.WriteFile(t, "pids", "")} }

func (f family) command() []string {
	return []string{"sh", "-c", `
		echo $PPID >>$0; echo $$ >>$0
		stay="trap '' TERM HUP; echo \$\$ >>$0; exec sleep 1000"
		sh -c "$stay" &
		(setsid env -i sh -c "setsid sh -c '$1' & $stay" &)
		exec sleep 1000`, f.pidFile, "echo $$ >>" + f.pidFile + "; exec sleep 1000"}
}

// pids waits for the keeper, the program and its three descendants, and returns them in that order.
func (f family) pids(t *testing.T) (pids []int) {
	testbed.WaitFor(t, "the family to start", func() bool {
		text, _ := os.ReadFile(f.pidFile)
		pids = nil
		for field := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(field)
			pids = append(pids, pid)
		}
		return len(pids) == 5
	})
	return pids
}

// alive does not count a zombie, which the first process of a container may never reap.
func alive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !strings.Contains(string(status), "(zombie)")
}

func TestNothingIsLeft(t *testing.T) {
	t.Parallel()
	const keeper, program = 0, 1
	for _, tc := range []struct {
		name   string
		target int
		signal syscall.Signal
		want   State
	}{
		{"program is stopped", program, 0, Stopped},
		{"program is killed", program, syscall.SIGKILL, Restarting},
		{"keeper is killed", keeper, syscall.SIGKILL, Restarting},
		{"keeper is suspended", keeper, syscall.SIGSTOP, Stopped},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if tc.signal == syscall.SIGSTOP {
				testbed.Long(t)
			}
			bystander := supervise(t, Program{Command: sleeper}).expect(t, Starting, Ready).PID
			otherChild := testbed.Local(t).Start(t, sleeper...)
			f := newFamily(t)
			s := supervise(t, Program{Command: f.command(), Grace: 100 * time.Millisecond})
			s.expect(t, Starting, Ready)
			pids := f.pids(t)
			signalProcess(t, pids[tc.target], tc.signal)
			if tc.want == Stopped {
				s.stop()
			}
			s.expect(t, tc.want)
			if slices.ContainsFunc(pids, alive) {
				t.Errorf("some of %v are alive", pids)
			}
			if !alive(bystander) || !alive(otherChild.PID) {
				t.Error("another child was killed too")
			}
		})
	}
}

func TestNothingOutlivesTheServer(t *testing.T) {
	// A service manager sends SIGTERM to everything before it kills the server.
	for _, sig := range []syscall.Signal{0, syscall.SIGTERM, syscall.SIGSTOP} {
		f := newFamily(t)
		server := f.startServer(t)
		pids := f.pids(t)
		signalProcess(t, pids[0], sig)
		server.Signal(t, syscall.SIGKILL)
		testbed.WaitFor(t, "the family to end", func() bool { return !slices.ContainsFunc(pids[1:], alive) })
	}
}

// startServer supervises the family from another process, with the name of its file as the ID.
func (f family) startServer(t *testing.T) *testbed.Process {
	return testbed.Local(t).With("BE_A_SERVER="+f.pidFile).Start(t, append([]string{os.Args[0]}, f.command()...)...)
}

func TestAStartKillsWhatOutlivedServerAndKeeper(t *testing.T) {
	f, other := newFamily(t), newFamily(t)
	server := f.startServer(t)
	other.startServer(t)
	pids, bystanders := f.pids(t), other.pids(t)
	server.Signal(t, syscall.SIGSTOP)
	signalProcess(t, pids[0], syscall.SIGSTOP)
	signalProcess(t, pids[0], syscall.SIGKILL)
	server.Signal(t, syscall.SIGKILL)
	server.Wait(t)
	if !slices.ContainsFunc(pids[2:], alive) {
		t.Fatal("nothing was left, so this test shows nothing")
	}

	supervise(t, Program{Command: sleeper, ID: f.pidFile}).expect(t, Starting, Ready)
	if slices.ContainsFunc(pids, alive) {
		t.Errorf("some of %v run beside the new program", pids)
	}
	if slices.ContainsFunc(bystanders, func(pid int) bool { return !alive(pid) }) {
		t.Error("a process of another program was killed")
	}
}

// holdAtExit makes a process outlast SIGKILL, as one in a driver does: a tracer stops it on its way out.
func holdAtExit(t *testing.T, pid int) (release func()) {
	attached, released := make(chan syscall.Errno), make(chan struct{})
	go func() {
		runtime.LockOSThread() // the thread is the tracer
		defer runtime.UnlockOSThread()
		_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(pid), 0, unix.PTRACE_O_TRACEEXIT, 0, 0)
		attached <- errno
		<-released
		_ = unix.PtraceDetach(pid)
	}()
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	if errno := <-attached; errno != 0 {
		testbed.Skip(t, "needs ptrace: %v", errno)
	}
	return release
}

func TestAStuckProcessHoldsUpOnlyItsOwnProgram(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	program := Program{Command: sleeper, ID: t.TempDir(), Grace: time.Millisecond, KillTimeout: time.Hour}
	waiting := supervise(t, program)
	pid := waiting.expect(t, Starting, Ready).PID
	stuck, _ := readProcess(pid)
	release := holdAtExit(t, pid)
	waiting.stop()
	testbed.WaitFor(t, "the supervisor to take over from the keeper", func() bool { return !alive(stuck.parent) })

	other := supervise(t, Program{Command: sleeper})
	other.expect(t, Starting, Ready)
	other.stop()
	other.expect(t, Stopped)

	program.KillTimeout = 10 * time.Millisecond
	want := fmt.Sprintf(`its previous run has not ended: a process is stuck: %d ("sleep")`, pid)
	if got := supervise(t, program).expect(t, Starting, Failed).Reason; !strings.Contains(got, want) {
		t.Errorf("a start beside it fails with %q", got)
	}
	release()
	waiting.expect(t, Stopped)
}

func TestAStopThatLeavesAProcessFails(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	s := supervise(t, Program{Command: sleeper, Grace: time.Millisecond, KillTimeout: 500 * time.Millisecond})
	pid := s.expect(t, Starting, Ready).PID
	holdAtExit(t, pid)
	s.stop()
	if got := s.expect(t, Failed).Reason; !strings.Contains(got, fmt.Sprint("stuck: ", pid)) {
		t.Errorf("the reason is %q", got)
	}
}

func FuzzParseStat(f *testing.F) {
	f.Add("x) S 1 1 1 (\n")
	f.Fuzz(func(t *testing.T, name string) {
		_, _ = parseStat([]byte(name))
		got, err := parseStat([]byte("40 (" + name + ") S 30 20 10 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 777 0"))
		if want := (process{pid: 40, parent: 30, group: 20, name: name, started: 777}); got != want || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
