package supervisor

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// The test binary also stands in for a server, which supervises its arguments.
func TestMain(m *testing.M) {
	KeepIfAsked()
	if os.Getenv("CRASH") != "" {
		crash(os.Getenv("CRASH"))
	}
	if os.Getenv("BE_A_SERVER") == "" {
		m.Run()
		return
	}
	program := Program{Command: os.Args[1:], ID: os.Getenv("BE_A_SERVER"), Log: logrus.NewEntry(logrus.New())}
	logrus.Fatal(Run(context.Background(), program, func(Status) {}))
}

// supervised is a call of Run in the background.
type supervised struct {
	stop     func()
	statuses chan Status
	result   chan error
	log      *logtest.Hook
}

func supervise(t testing.TB, p Program) *supervised {
	ctx, stop := context.WithCancel(context.Background())
	logger, hook := logtest.NewNullLogger()
	p.Log = logrus.NewEntry(logger)
	s := &supervised{stop: stop, statuses: make(chan Status, 100), result: make(chan error, 1), log: hook}
	go func() {
		s.result <- Run(ctx, p, func(status Status) { s.statuses <- status })
		close(s.statuses)
	}()
	t.Cleanup(func() {
		stop()
		for range s.statuses {
		}
	})
	return s
}

// expect takes the next states, and returns the last of them.
func (s *supervised) expect(t testing.TB, states ...State) (last Status) {
	t.Helper()
	for _, want := range states {
		if last = <-s.statuses; last.State != want {
			t.Fatalf("got %+v, want %s; output: %s", last, want, s.output())
		}
	}
	return last
}

func (s *supervised) output() string {
	var lines []string
	for _, entry := range s.log.AllEntries() {
		lines = append(lines, entry.Message)
	}
	return strings.Join(lines, "\n")
}

func (s *supervised) waitForOutput(t *testing.T, text string) {
	t.Helper()
	testbed.WaitFor(t, text, func() bool { return strings.Contains(s.output(), text) })
}

func shell(script string) []string { return []string{"sh", "-c", script} }

var sleeper = []string{"sleep", "1000"}

func readProc(t *testing.T, pid int, name string) string {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func signalProcess(t *testing.T, pid int, sig syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, sig); err != nil {
		t.Fatal(err)
	}
}

func TestProgramGetsExactlyWhatWasAsked(t *testing.T) {
	for _, env := range [][]string{nil, {"B=two words", "A=\xff\n", "EMPTY="}} {
		s := supervise(t, Program{Env: env, Command: shell("ls /proc/$$/fd; pwd; cat; echo done; sleep 1000; :")})
		pid := s.expect(t, Starting, Ready).PID
		s.waitForOutput(t, "done")
		if got := s.output(); got != "0\n1\n2\n/\ndone" {
			t.Errorf("descriptors, folder and input: %q", got)
		}
		got := strings.FieldsFunc(readProc(t, pid, "environ"), func(r rune) bool { return r == 0 })
		if !slices.Equal(got, env) {
			t.Errorf("environment %q, want %q", got, env)
		}
	}
}

func TestBinding(t *testing.T) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}

	t.Run("within the allowed CPUs", func(t *testing.T) {
		pid := supervise(t, Program{Command: sleeper, CPUs: []int{cpu, maxCPUs - 1}}).expect(t, Starting, Ready).PID
		status := readProc(t, pid, "status")
		if !strings.Contains(status, fmt.Sprintf("Cpus_allowed_list:\t%d\n", cpu)) {
			t.Errorf("not bound to CPU %d:\n%s", cpu, status)
		}
	})
	t.Run("memory", func(t *testing.T) {
		if err := unix.SetMemPolicy(unix.MPOL_DEFAULT, nil); err != nil {
			testbed.Skip(t, "needs NUMA memory policies: %v", err)
		}
		pid := supervise(t, Program{Command: sleeper, NUMANode: new(0)}).expect(t, Starting, Ready).PID
		if maps := readProc(t, pid, "numa_maps"); !strings.Contains(maps, " prefer:0") {
			t.Errorf("node 0 is not preferred:\n%s", maps)
		}
	})
	t.Run("impossible", func(t *testing.T) {
		s := supervise(t, Program{Command: sleeper, CPUs: []int{maxCPUs - 1}, NUMANode: new(maxNodes - 2)})
		s.expect(t, Starting, Ready)
		s.waitForOutput(t, "not bound to its NUMA node's CPUs")
		s.waitForOutput(t, "not bound to its NUMA node's memory")
	})
}

func TestReadiness(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	s := supervise(t, Program{
		Command: shell("echo $NOTIFY_SOCKET; exec sleep 1000"), Env: []string{"NOTIFY_SOCKET=stale"}, NotifySocket: socket,
	})
	s.expect(t, Starting)
	s.waitForOutput(t, socket)
	conn, err := net.Dial("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	chatter := func() {
		for range 2000 { // more than the socket holds, so most have been read on return
			fmt.Fprint(conn, "STATUS=READY=1\nREADY=10")
		}
	}
	fmt.Fprint(conn, "URI=tcp://10.0.0.1:7\n")
	chatter()
	if len(s.statuses) > 0 {
		t.Fatalf("%+v before READY=1", <-s.statuses)
	}
	fmt.Fprint(conn, "STATUS=up\nREADY=1")
	if got := s.expect(t, Ready).Address; got.URI != "tcp://10.0.0.1:7" {
		t.Errorf("the address is %+v", got)
	}
	chatter()
	s.stop()
	s.expect(t, Stopped)
	if _, err := os.Stat(socket); err == nil {
		t.Error("the socket was left behind")
	}
}

func TestReasons(t *testing.T) {
	notProgram := testbed.WriteFile(t, "text", "no interpreter line")
	if err := os.Chmod(notProgram, 0o700); err != nil {
		t.Fatal(err)
	}
	for want, program := range map[string]Program{
		"exit status 0": {Command: []string{"true"}},
		"exit status 3; last output: 2 | 3 | key [redacted]": {
			Command: shell("seq 3; printf 'key 7:42' >&2; exit 3"), Secrets: []string{"7:42"},
		},
		`"no-[redacted]-engine"`:      {Command: []string{"no-such-engine"}, Secrets: []string{"such"}},
		"killed by signal 9 (killed)": {Command: shell("kill -9 $$")},
		"executable file not found":   {Command: []string{"no-such-engine"}},
		"exec format error":           {Command: []string{notProgram}},
		"no READY=1 to NOTIFY_SOCKET within 10ms": {
			Command: sleeper, NotifySocket: filepath.Join(t.TempDir(), "s"), ReadyTimeout: 10 * time.Millisecond,
		},
		"choose a shorter socket_dir": {Command: sleeper, NotifySocket: "/" + strings.Repeat("x", 107)},
	} {
		t.Run(want, func(t *testing.T) {
			s := supervise(t, program)
			status := <-s.statuses
			for status.State != Restarting {
				status = <-s.statuses
			}
			if !strings.Contains(status.Reason, want) {
				t.Errorf("the reason is %q", status.Reason)
			}
		})
	}
}

func TestCrashLoop(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	s := supervise(t, Program{Command: shell("echo no device; exit 7")})
	for range maxCrashes - 1 {
		s.expect(t, Starting, Ready, Restarting)
	}
	const want = "gave up after 5 failures in a row: exit status 7; last output: no device"
	if got := s.expect(t, Starting, Ready, Failed); got.Reason != want || got.Restarts != 4 {
		t.Errorf("got %+v, want %s", got, want)
	}
	if err := <-s.result; err == nil || err.Error() != want {
		t.Errorf("Run returned %v", err)
	}
}

func TestStop(t *testing.T) {
	const loop = "echo up; while :; do sleep 1000 & wait; done"
	t.Run("by signal, though suspended", func(t *testing.T) {
		s := supervise(t, Program{Command: shell("trap 'echo bye; exit' TERM; " + loop), Grace: time.Hour})
		pid := s.expect(t, Starting, Ready).PID
		s.waitForOutput(t, "up")
		signalProcess(t, pid, syscall.SIGSTOP)
		s.stop()
		s.expect(t, Stopped)
		if err := <-s.result; err != nil || !strings.Contains(s.output(), "bye") {
			t.Errorf("Run returned %v after %q", err, s.output())
		}
	})
	for name, wrapper := range map[string]string{
		"behind a wrapper":        `sh -c "$0"; exit`,
		"in a session of its own": `setsid sh -c "$0" & wait`,
		"as an orphan":            `(setsid sh -c "$0" &); exec sleep 1000`,
	} {
		t.Run("with grace "+name, func(t *testing.T) {
			const engine = "trap 'sleep .2 && echo flushed; exit' TERM; echo up; while :; do sleep .05; done"
			s := supervise(t, Program{Command: append(shell(wrapper), engine), Grace: time.Hour})
			s.expect(t, Starting, Ready)
			s.waitForOutput(t, "up")
			s.stop()
			s.expect(t, Stopped)
			if got := strings.Count(s.output(), "flushed"); got != 1 {
				t.Errorf("it flushed %d times: %s", got, s.output())
			}
		})
	}
	t.Run("after the grace period", func(t *testing.T) {
		s := supervise(t, Program{Command: shell("trap '' TERM; " + loop), Grace: 10 * time.Millisecond})
		s.expect(t, Starting, Ready)
		s.waitForOutput(t, "up")
		s.stop()
		s.expect(t, Stopped)
		s.waitForOutput(t, "killing it")
	})
	t.Run("at once in the grace period", func(t *testing.T) {
		kill := make(chan struct{})
		s := supervise(t, Program{Command: shell("trap 'echo no' TERM; " + loop), Grace: time.Hour, Kill: kill})
		s.expect(t, Starting, Ready)
		s.waitForOutput(t, "up")
		s.stop()
		s.waitForOutput(t, "no")
		close(kill)
		s.expect(t, Stopped)
	})
}

func BenchmarkStartAndStop(b *testing.B) {
	for b.Loop() {
		s := supervise(b, Program{Command: sleeper})
		s.expect(b, Starting, Ready)
		s.stop()
		s.expect(b, Stopped)
	}
}
