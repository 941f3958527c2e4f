package testbed

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"
)

// Guest is a virtual machine with a real RDMA stack, wired as utils/testbed/network shows.
// It sees this machine's files at their own paths, and may write to temporary
// folders. Its own are /run, the place for sockets and state, and /var/lib.
type Guest struct {
	*Host
	work  string
	qemu  *Process
	shell net.Conn // to a shell in the guest

	mu      sync.Mutex
	replies []chan int // for each command, its process id and then its exit status
}

// Guests boots one guest or two cabled ones, or skips the test. Booting takes
// seconds, so let subtests share them.
func Guests(t testing.TB, count int) []*Guest {
	t.Helper()
	Long(t)
	for _, tool := range []string{"qemu-system-x86_64", "busybox", "ip", "rdma"} {
		NeedTool(t, tool)
	}
	cache, _ := os.UserCacheDir() // without one there is no kernel either
	kernel := filepath.Join(cache, "railyard", "kernel")
	if _, err := os.Stat(filepath.Join(kernel, "vmlinuz")); err != nil {
		Skip(t, "needs the guest's kernel: run make testbed-kernel")
	}

	work := t.TempDir()
	var guests []*Guest
	var listeners []*net.UnixListener
	for i := range count {
		number := strconv.Itoa(i + 1)
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(work, number)})
		check(t, err)
		defer listener.Close()
		g := &Guest{work: work}
		g.Host = newHost(t, "guest"+number, g.launch).With("HOME=/run")
		g.qemu = Local(t).With("TMPDIR="+os.TempDir()).Start(t, filepath.Join(Root(t), "utils/testbed/guest"), kernel, work,
			number, number)
		guests, listeners = append(guests, g), append(listeners, listener)
	}
	for i, g := range guests {
		g.connect(t, listeners[i])
	}
	return guests
}

func (g *Guest) connect(t testing.TB, listener *net.UnixListener) {
	t.Helper()
	check(t, listener.SetDeadline(time.Now().Add(patience)))
	var err error
	g.shell, err = listener.Accept()
	check(t, err)
	t.Cleanup(func() { g.shell.Close() })
	go g.readReplies()
	g.Sh(t, "mkdir /run/root; mount --bind / /run/root")
	if programsDir != "" {
		// Programs start faster from the cached, read-only view of their folder.
		g.Must(t, "mount", "--bind", "/run/root"+programsDir, programsDir)
	}
}

func (g *Guest) readReplies() {
	for lines := bufio.NewReader(g.shell); ; {
		var command, value int
		if _, err := fmt.Fscanln(lines, &command, &value); err != nil {
			return
		}
		g.mu.Lock()
		g.replies[command] <- value
		g.mu.Unlock()
	}
}

func (g *Guest) launch(t testing.TB, p *Process) {
	t.Helper()
	replies := make(chan int, 2)
	g.mu.Lock()
	id := strconv.Itoa(len(g.replies))
	g.replies = append(g.replies, replies)
	g.mu.Unlock()

	// A shell's background jobs ignore SIGINT, which env undoes.
	command := slices.Concat(
		[]string{"setsid", "sh", "-c", `echo "$0 $$"; exec "$@" >stdout 2>stderr 3>&-`, id},
		slices.Insert(p.argv, 1, "--default-signal"))
	_, err := fmt.Fprintf(g.shell, "(cd %s; %s; echo %s $?) 2>/dev/null &\n", shellescape.Quote(p.dir),
		shellescape.QuoteCommand(command), id)
	check(t, err)
	select {
	case p.PID = <-replies:
	case <-g.qemu.done:
		t.Fatalf("%v: the guest has stopped", p)
	case <-time.After(patience):
		t.Fatalf("%v: the guest does not answer", p)
	}
	p.kill = func(pid int, sig syscall.Signal) error {
		_, err := fmt.Fprintf(g.shell, "kill -%d %d\n", sig, pid)
		return err
	}
	go func() {
		defer close(p.done)
		select {
		case p.status = <-replies:
		case <-g.qemu.done:
			p.status = 128 + int(syscall.SIGKILL)
		}
	}()
}

// SentPackets returns how many packets a Soft-RoCE device such as "rxe0" has sent.
func (g *Guest) SentPackets(t testing.TB, device string) int {
	t.Helper()
	// The kernel serves a reading again for 10 ms, which is less than starting cat takes here.
	text := g.Must(t, "cat", "/sys/class/infiniband/"+device+"/ports/1/hw_counters/sent_pkts")
	count, err := strconv.Atoi(strings.TrimSpace(text))
	check(t, err)
	return count
}
