package supervisor

import (
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// A killed process cannot clean up, so each program runs under a keeper: a
// copy of this binary that adopts the program's orphans, and kills them all
// when the program ends or the supervisor's pipe closes. If it is the keeper
// that is killed, the supervisor finds them by their mark.
//
// The keeper's stdin carries one job, then a byte to ask for SIGTERM. Its
// stdout carries events, and its stderr the program's output.
// This file is the supervisor's side, and keeper_main.go is the keeper's.

// keeperName is the keeper's argv[0] and name. It differs from the server's,
// so that killing the server by name spares it.
const keeperName = "railyard-keeper"

// keeperTimeout bounds the wait for a keeper to exit, and for its output to end.
const keeperTimeout = 2 * time.Second

// job is what a keeper is to run.
type job struct {
	Path         string
	Command, Env []string
	Mark         mark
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
	cmd     *exec.Cmd
	mark    mark
	input   io.WriteCloser
	events  chan event // closed when the keeper is gone
	output  *os.File
	summary chan string // of the output, once that has ended
}

func startKeeper(p Program, m mark) (*keeper, error) {
	path, err := exec.LookPath(p.Command[0])
	if err != nil {
		return nil, err
	}
	j := job{Command: p.Command, Env: p.Environ(), Mark: m, CPUs: p.CPUs}
	if j.Path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if p.NUMANode != nil {
		j.NUMANodes = []int{*p.NUMANode}
	}
	k := &keeper{mark: m, events: make(chan event), summary: make(chan string, 1)}
	events, err := k.spawn()
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", keeperName, err)
	}
	go func() { k.summary <- logOutput(k.output, p.Log, newRedactor(p.Secrets)) }()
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
	_ = gob.NewEncoder(k.input).Encode(j) // a keeper that died shows in events
	return k, nil
}

func (k *keeper) spawn() (events io.Reader, err error) {
	k.cmd = &exec.Cmd{
		Path: "/proc/self/exe", // still this binary after an upgrade has replaced the file
		Args: []string{keeperName},
		Env:  []string{"GOMAXPROCS=1"},
		Dir:  "/",
		// A session of its own keeps the terminal's signals away.
		// SIGCONT wakes a keeper that was suspended when the supervisor died.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGCONT},
	}
	if k.input, err = k.cmd.StdinPipe(); err != nil {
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
	if err := k.cmd.Start(); err != nil {
		output.Close()
		return nil, err
	}
	return events, nil
}

// terminate has SIGTERM sent to every process of the program.
func (k *keeper) terminate() {
	_, _ = k.input.Write([]byte{0}) // a keeper that died shows in events
}

// killAll kills whatever is left of the program. It fails if a process is still there after the timeout.
func (k *keeper) killAll(timeout time.Duration) error {
	k.input.Close()
	exited := make(chan error, 1)
	go func() {
		for range k.events { // Wait would close the pipe under its reader
		}
		exited <- k.cmd.Wait()
	}()
	select {
	case err := <-exited:
		if err == nil {
			return nil
		}
	case <-time.After(min(keeperTimeout, timeout)):
	}
	// The keeper was killed or suspended, or waits for a process that is slow to end.
	_, err := killMarked(timeout, k.mark)
	_ = k.cmd.Process.Kill() // in case it has no mark
	return err
}

// outputSummary waits for the program's output to end, and gives the lines that best explain its exit.
func (k *keeper) outputSummary() string {
	defer k.output.Close()
	// A stuck process, or a stranger that was handed the pipe, may hold it open.
	_ = k.output.SetReadDeadline(time.Now().Add(keeperTimeout))
	return <-k.summary
}
