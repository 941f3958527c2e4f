package supervisor

import (
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A killed process cannot clean up, so each program runs under a keeper: a
// copy of this binary that adopts the program's orphans, and kills them all
// when the program ends or the supervisor's pipe closes. If it is the keeper
// that is killed, the supervisor adopts and kills them in its place.
//
// The keeper's stdin carries one order, then a byte to ask for SIGTERM. Its
// stdout carries events, and its stderr the program's output.

// keeperName is the keeper's argv[0] and name. It differs from the server's,
// so that killing the server by name spares it.
const keeperName = "railyard-keeper"

// stuckAfter bounds the wait for a keeper to exit and for its output to end.
const stuckAfter = 2 * time.Second

// order is what a keeper is to run.
type order struct {
	Path         string
	Command, Env []string
	CPUs         []int
	NUMANodes    []int // none or one; gob would take a pointer to 0 for nil
}

// event is a keeper's report. One field is set.
type event struct {
	Warning string
	PID     int    // the program has started
	Ended   string // how it ended, or why it could not start
}

// keeper is the supervisor's handle on a keeper process.
type keeper struct {
	cmd       *exec.Cmd
	orders    io.WriteCloser
	events    chan event // closed when the keeper is gone
	output    *os.File
	lastLines chan []string
}

// liveKeepers tells the keepers from the orphans of a killed one.
var liveKeepers = struct {
	sync.Mutex
	pids map[int]bool
}{pids: map[int]bool{}}

func startKeeper(p Program) (*keeper, error) {
	o, err := p.order()
	if err != nil {
		return nil, err
	}
	if err := adoptOrphans(); err != nil {
		return nil, err
	}
	k := &keeper{events: make(chan event), lastLines: make(chan []string, 1)}
	events, err := k.spawn()
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", keeperName, err)
	}
	go func() { k.lastLines <- logOutput(k.output, p.Log, p.Secret) }()
	go func() {
		defer close(k.events)
		for decoder := gob.NewDecoder(events); ; {
			var e event
			if decoder.Decode(&e) != nil {
				return
			}
			k.events <- e
		}
	}()
	_ = gob.NewEncoder(k.orders).Encode(o) // a keeper that died shows in events
	return k, nil
}

func (p Program) order() (order, error) {
	o := order{Command: p.Command, Env: p.Env, CPUs: p.CPUs}
	if p.NUMANode != nil {
		o.NUMANodes = []int{*p.NUMANode}
	}
	path, err := exec.LookPath(p.Command[0])
	if err == nil {
		o.Path, err = filepath.Abs(path)
	}
	return o, err
}

func (k *keeper) spawn() (events io.Reader, err error) {
	k.cmd = &exec.Cmd{
		Path: "/proc/self/exe", // still this binary after an upgrade has replaced the file
		Args: []string{keeperName},
		Env:  []string{"GOMAXPROCS=1"},
		Dir:  "/",
		// A session of its own keeps the terminal's signals away and marks its descendants.
		// SIGCONT wakes a keeper that was stopped when the supervisor died.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGCONT},
	}
	if k.orders, err = k.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if events, err = k.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	output, outputEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer outputEnd.Close()
	k.output, k.cmd.Stderr = output, outputEnd

	liveKeepers.Lock()
	defer liveKeepers.Unlock()
	if err := k.cmd.Start(); err != nil {
		output.Close()
		return nil, err
	}
	liveKeepers.pids[k.cmd.Process.Pid] = true
	return events, nil
}

// terminate has SIGTERM sent to the program's process group.
func (k *keeper) terminate() {
	_, _ = k.orders.Write([]byte{0}) // a keeper that died shows in events
}

// finish kills whatever is left of the program, and returns its last lines of output.
func (k *keeper) finish() []string {
	k.orders.Close()
	defer time.AfterFunc(stuckAfter, func() { _ = k.cmd.Process.Kill() }).Stop()
	for range k.events { // Wait would close the pipe under its reader
	}
	killed := k.cmd.Wait() != nil

	liveKeepers.Lock()
	delete(liveKeepers.pids, k.cmd.Process.Pid)
	if killed {
		ownSession, _ := unix.Getsid(0) // cannot fail for the caller
		killChildren(func(c child) bool { return c.session != ownSession && !liveKeepers.pids[c.pid] })
	}
	liveKeepers.Unlock()

	defer k.output.Close()
	_ = k.output.SetReadDeadline(time.Now().Add(stuckAfter)) // the program may have handed the pipe to a stranger
	return <-k.lastLines
}
