package endpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// Process is an endpoint as its parent sees it.
type Process struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	replies chan nettest.Outcome // closed when the process has ended
	output  head                 // complete once replies is closed
	secrets []string

	mu        sync.Mutex
	stoppedBy nettest.Failure
}

// head keeps the start of an endpoint's output. A library says what is wrong before any backtrace follows.
type head []byte

func (h *head) Write(output []byte) (int, error) {
	const most = 64 << 10
	*h = append(*h, output[:min(len(output), most-len(*h))]...)
	return len(output), nil
}

// Start runs an endpoint under env. Its first outcome says whether the provider opened.
// No message quotes the secrets.
func Start(settings Settings, env, secrets []string) (*Process, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	p := &Process{replies: make(chan nettest.Outcome, 1), secrets: secrets}
	p.cmd = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{processName}, Env: append([]string{}, env...),
		Stdout: &p.output, Stderr: &p.output, ExtraFiles: []*os.File{writer},
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true}, WaitDelay: time.Second,
	}
	if p.input, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		reader.Close()
		return nil, fmt.Errorf("start an endpoint: %w", err)
	}
	go p.readReplies(reader)
	_ = json.NewEncoder(p.input).Encode(settings) // Await tells if it has ended
	return p, nil
}

func (p *Process) readReplies(pipe *os.File) {
	defer close(p.replies)
	defer pipe.Close()
	for replies := json.NewDecoder(pipe); ; {
		var outcome nettest.Outcome
		if replies.Decode(&outcome) != nil {
			_ = p.cmd.Wait() // ProcessState has the status
			return
		}
		p.replies <- outcome // there is room, because each step has one reply and Await takes it or stops the process
	}
}

// Run has the endpoint carry out a step.
func (p *Process) Run(ctx context.Context, step nettest.Step) nettest.Outcome {
	_ = json.NewEncoder(p.input).Encode(step) // Await tells if it has ended
	return p.Await(ctx)
}

// Await returns the next outcome. If ctx ends first, so does the endpoint.
func (p *Process) Await(ctx context.Context) nettest.Outcome {
	select {
	case outcome, running := <-p.replies:
		if !running {
			return nettest.Outcome{Failure: p.whyEnded()}
		}
		outcome.Failure.Message = supervisor.Redact(outcome.Failure.Message, p.secrets)
		return outcome
	case <-ctx.Done():
		failure := nettest.Failure{Kind: nettest.NoAnswer, Message: "the library does not return"}
		p.Stop(failure)
		return nettest.Outcome{Failure: failure}
	}
}

func (p *Process) whyEnded() nettest.Failure {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stoppedBy.Failed() {
		return p.stoppedBy
	}
	message := p.cmd.ProcessState.String()
	if said := supervisor.ExplainExit(p.output, p.secrets); said != "" {
		message = strings.TrimPrefix(said, "crash: ")
	}
	return nettest.Failure{Kind: nettest.Crashed, Message: message}
}

// Stop kills the endpoint. A step that is under way fails with the given reason.
func (p *Process) Stop(reason nettest.Failure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stoppedBy.Failed() {
		p.stoppedBy = reason
		_ = p.cmd.Process.Kill() // it may have ended
	}
}

// Wait returns when a stopped endpoint has given back its ports, or ctx has ended.
func (p *Process) Wait(ctx context.Context) {
	for {
		select {
		case _, running := <-p.replies:
			if !running {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}
