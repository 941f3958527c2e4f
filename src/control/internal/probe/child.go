package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/native"
	"github.com/railyard-hpc/railyard/src/control/internal/native/ofi"
	"github.com/railyard-hpc/railyard/src/control/internal/native/ucx"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const (
	childName = "railyard-probe"
	// deadline is below dmg's default timeout, so that a hung library costs only its own providers.
	deadline = 8 * time.Second
	// replyFD carries the reply, since the libraries write to stdout.
	replyFD = 3
)

// question is what one child is asked.
type question struct {
	Library  provider.Library
	Env      []string
	Settings bool
}

// reply is a child's answer, with the files that it had loaded to give it.
type reply struct {
	Library host.Library
	Loaded  []string
}

// AnswerIfAsked does the child's work and exits, if this process is one. Call it first in main.
func AnswerIfAsked() {
	if len(os.Args) != 3 || os.Args[0] != childName {
		return
	}
	syscall.CloseOnExec(replyFD)
	time.AfterFunc(deadline+time.Second, func() { os.Exit(1) }) // in case the parent is gone
	ask := ofi.Probe
	if provider.Library(os.Args[1]) == provider.UCX {
		ask = ucx.Probe
	}
	library := ask(os.Args[2] == "true")
	library.NoRDMACM = lacksRDMACM(library)
	if json.NewEncoder(os.NewFile(replyFD, "reply")).Encode(reply{library, native.LoadedFiles()}) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// lacksRDMACM goes by UCX's variables, since it lists those of each module that it could load.
func lacksRDMACM(library host.Library) bool {
	ofModule := func(name string) bool { return strings.HasPrefix(name, "UCX_RDMA_CM_") }
	hasIB := slices.Contains(library.Components, "ib")
	return hasIB && len(library.Variables) > 0 && !slices.ContainsFunc(library.Variables, ofModule)
}

// ask runs a child to its end. One that crashes or hangs gives a Failure.
func ask(ctx context.Context, q question) reply {
	failed := func(format string, args ...any) reply {
		return reply{Library: host.Library{Failure: text.Valid(fmt.Sprintf(format, args...))}}
	}
	replies, childEnd, err := os.Pipe()
	if err != nil {
		return failed("%v", err)
	}
	defer replies.Close()
	var output firstBytes
	child := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{childName, string(q.Library), strconv.FormatBool(q.Settings)},
		Env:    append([]string{}, q.Env...), // never nil, which would inherit ours
		Dir:    "/",                          // as for an engine: UCX reads a ucx.conf there
		Stdout: &output, Stderr: &output, ExtraFiles: []*os.File{childEnd},
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true}, WaitDelay: time.Second,
	}
	err = child.Start()
	childEnd.Close()
	if err != nil {
		return failed("its probe did not start: %v", err)
	}
	ended := make(chan reply, 1)
	go func() { // may outlive ask: a process that hangs in the kernel cannot be killed
		var r reply
		unread := json.NewDecoder(io.LimitReader(replies, 16<<20)).Decode(&r)
		if status := child.Wait(); unread != nil {
			r = failed("it crashed (%v)%s", cmp.Or(status, unread), output.firstLine())
		}
		ended <- r
	}()
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	select {
	case r := <-ended:
		return r
	case <-ctx.Done():
		_ = syscall.Kill(-child.Process.Pid, syscall.SIGKILL)
	}
	select { // so that the next child does not start beside this one
	case <-ended:
	case <-time.After(time.Second):
	}
	return failed("it hung for %s", deadline)
}

// firstBytes keeps the start of a child's output, where the cause of a crash is.
type firstBytes struct{ kept []byte }

func (b *firstBytes) Write(p []byte) (int, error) {
	b.kept = append(b.kept, p[:min(len(p), 200-len(b.kept))]...)
	return len(p), nil
}

func (b *firstBytes) firstLine() string {
	if line, _, _ := strings.Cut(strings.TrimSpace(string(b.kept)), "\n"); line != "" {
		return ": " + line
	}
	return ""
}
