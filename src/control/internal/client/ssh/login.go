package ssh

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// exitGrace is how long ssh has to end by itself once its input is closed.
const exitGrace = 2 * time.Second

// login is one running ssh, or the program that replaces it.
type login struct {
	cmd     *exec.Cmd
	timeout time.Duration // for each read and write, until clearDeadlines
	stdin   *os.File
	stdout  *os.File
	output  *output // on stdout
	stderr  tail

	startedInstalled bool // start.sh went on to run --remote-program
	stopped          sync.Once
}

func startLogin(commandLine []string, timeout time.Duration) (*login, error) {
	l := &login{cmd: exec.Command(commandLine[0], commandLine[1:]...), timeout: timeout}
	if err := l.start(); err != nil {
		l.stdin.Close()
		l.stdout.Close()
		return nil, startError(commandLine[0], err)
	}
	return l, nil
}

func (l *login) start() error {
	childIn, stdin, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childIn.Close()
	l.stdin = stdin
	stdout, childOut, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childOut.Close()
	l.stdout, l.output = stdout, newOutput(stdout)
	l.cmd.Stdin, l.cmd.Stdout, l.cmd.Stderr = childIn, childOut, &l.stderr
	// BatchMode does not reach the ssh of a jump host. Without a terminal or a dialog, that cannot prompt either.
	l.cmd.Env = append(os.Environ(), "SSH_ASKPASS_REQUIRE=never")
	l.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
	l.cmd.WaitDelay = time.Second // a helper of ssh's may hold stderr open
	return l.cmd.Start()
}

// Write sends data to the host, within the timeout.
func (l *login) Write(data []byte) (int, error) {
	if err := l.stdin.SetWriteDeadline(time.Now().Add(l.timeout)); err != nil {
		return 0, err
	}
	return l.stdin.Write(data)
}

// nextMessage waits for the next line that is meant for dmg, within the timeout.
func (l *login) nextMessage() (message, error) {
	if err := l.stdout.SetReadDeadline(time.Now().Add(l.timeout)); err != nil {
		return message{}, err
	}
	return l.output.next()
}

func (l *login) clearDeadlines() {
	_ = l.stdin.SetWriteDeadline(time.Time{}) // these fail only on a closed pipe, which the next call reports
	_ = l.stdout.SetReadDeadline(time.Time{})
}

// interrupt ends a Write or a nextMessage that is waiting.
func (l *login) interrupt() {
	l.stdin.Close()
	l.stdout.Close()
}

// stop closes the login's input, which ends the host's side. After the grace it ends ssh and all that ssh started.
func (l *login) stop(grace time.Duration) {
	l.stopped.Do(func() {
		l.stdin.Close()
		signal := func(s syscall.Signal) func() { return func() { _ = syscall.Kill(-l.cmd.Process.Pid, s) } }
		defer time.AfterFunc(grace, signal(syscall.SIGTERM)).Stop()
		defer time.AfterFunc(grace+time.Second, signal(syscall.SIGKILL)).Stop()
		_ = l.cmd.Wait() // ProcessState has the status
		l.stdout.Close()
	})
}

// tail keeps the end of what ssh prints, which is where the cause of a failure is. Read it only after stop.
type tail struct{ kept []byte }

func (t *tail) Write(data []byte) (int, error) {
	const size = 4 << 10
	t.kept = append(t.kept, data...)
	t.kept = t.kept[max(len(t.kept)-size, 0):]
	return len(data), nil
}

func (t *tail) String() string { return string(t.kept) }

func startError(program string, err error) error {
	cause := err
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno
	}
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.EAGAIN) {
		return fmt.Errorf("cannot start %s: %w; raise `ulimit -n` and `ulimit -u` here, or ask fewer hosts", program, cause)
	}
	return fmt.Errorf("cannot start %s: %w; install OpenSSH's client, or name a program with --ssh-command",
		program, cause)
}
