// Package ssh reaches hosts that run no server. It logs in with the system's ssh, starts Railyard's daos_server
// there with start.sh, and speaks gRPC to it over stdin and stdout.
package ssh

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

//go:embed start.sh
var startScript string

// MaxSessions is how many logins may be held open at once. Each is a process and four descriptors here.
const MaxSessions = 2048

const (
	// copiesAtOnce keeps each copy fast on a slow link. Where hosts share a home, only so many are made at all.
	copiesAtOnce = 8
	// lookAgain is how often a host that waits for its copy looks whether another host has put it there.
	// That also tells it that dmg is still there.
	lookAgain = 5 * time.Second
	// checkedTime is the modification time that marks a cached program as checked.
	checkedTime = 1_000_000_000
)

// Options say how to log in, and what to run.
type Options struct {
	Command   string   // replaces ssh, and is run as COMMAND HOST /bin/sh
	Installed string   // the path of a daos_server on the hosts
	Program   *Program // is copied to them, unless Installed is set
	Setup     answer.Setup
	Fanout    int           // how many hosts are logged in to at once
	Timeout   time.Duration // how long a login may make no progress
	Log       logrus.FieldLogger

	// Copying is told the size of each copy that starts. What it returns is called with the bytes as they are sent.
	Copying func(size int64) (advance func(bytes int64))
}

// Route implements client.Route. Its hosts are names for ssh, such as node1 or admin@node1.
type Route struct {
	options Options
	script  string
	copies  chan struct{} // holds a token for each copy under way
}

// New returns a Route.
func New(options Options) *Route {
	var script strings.Builder
	set := func(name, value string) { fmt.Fprintf(&script, "%s=%s\n", name, text.Shell(value)) }
	// In braces, the shell reads all of the script before it runs any, and so leaves none of it on stdin.
	script.WriteString("{\n")
	set("mark", rpc.LoginMark)
	set("module", module)
	set("installed", options.Installed)
	if p := options.Program; p != nil {
		set("name", "server-"+p.digest[:32])
		set("digest", p.digest)
		set("size", fmt.Sprint(p.size))
		set("part", fmt.Sprint(partSize))
		set("platform", p.platform)
		set("checked", fmt.Sprint(checkedTime))
	}
	script.WriteString(startScript + "}\n")
	return &Route{options: options, script: script.String(), copies: make(chan struct{}, copiesAtOnce)}
}

// MaxOpen implements client.Route.
func (r *Route) MaxOpen() int { return r.options.Fanout }

// commandLine never prompts, and leaves the checking of host keys as the user has set it.
func (r *Route) commandLine(host string) []string {
	if r.options.Command != "" {
		return []string{r.options.Command, host, "/bin/sh"}
	}
	line := []string{"ssh", "-T", "-x", "-a"} // no terminal, and neither display nor agent is lent to the host
	// But for the first, these are scp's: what ssh_config sets up for interactive logins would be in the way.
	for _, option := range []string{
		"BatchMode=yes", "ClearAllForwardings=yes", "ControlMaster=no", "PermitLocalCommand=no", "RemoteCommand=none",
	} {
		line = append(line, "-o", option)
	}
	return append(line, "--", host, "/bin/sh")
}

// Connect implements client.Route.
func (r *Route) Connect(ctx context.Context, host string) (client.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l, err := startLogin(r.commandLine(host), r.options.Timeout)
	if err != nil {
		return nil, err
	}
	end := func(grace time.Duration) {
		l.stop(grace)
		r.options.Log.Debugf("the login to %s ended with %v, and printed %q", host, l.cmd.ProcessState, l.stderr.String())
	}
	keep := context.AfterFunc(ctx, l.interrupt)
	err = r.startServer(ctx, l)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		end(graceAfter(err))
		return nil, r.explain(host, l, err)
	}
	l.clearDeadlines()
	conn, err := rpc.DialPipe(rpc.Pipe(l.lines, l.stdin), errLost,
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: r.options.Timeout}))
	if err != nil {
		end(0)
		return nil, err
	}
	return session{ClientConn: conn, end: end}, nil
}

// session is a connection that ends its login when it is closed.
type session struct {
	*grpc.ClientConn
	end func(grace time.Duration)
}

// Close waits for the host's program to end, so that nothing of it remains when dmg has ended.
func (s session) Close() error {
	defer s.end(exitGrace)
	return s.ClientConn.Close()
}

// startServer is dmg's side of start.sh.
func (r *Route) startServer(ctx context.Context, l *login) error {
	// A login that has failed takes no input. What it printed says more than this error would.
	_, _ = io.WriteString(l, r.script)
	upload := upload{program: r.options.Program, begin: r.options.Copying}
	defer upload.abandon()
	hasTurn := false
	// A turn lasts until the copy is checked and in place, so that the next host of a shared home finds it.
	defer func() {
		if hasTurn {
			<-r.copies
		}
	}()
	for {
		message, err := l.nextMessage()
		if err != nil {
			return err
		}
		switch word, detail, _ := strings.Cut(message, " "); {
		case message == rpc.LoginReady:
			return rpc.WriteSetup(l, r.options.Setup)
		case word == "ready":
			return errOtherRelease
		case word == "failed":
			return r.scriptError(detail)
		case word == "starting":
			l.startedInstalled = true
		case word == "missing" && hasTurn:
			_, _ = io.WriteString(l, "c")
		case word == "missing":
			// Another host's copy may have arrived in a shared home meanwhile, so a new turn starts with a look.
			hasTurn = r.awaitTurn(ctx)
			_, _ = io.WriteString(l, "a")
		case word == "next" && upload.left() > 0:
			if err := upload.sendPart(l); errors.Is(err, os.ErrDeadlineExceeded) {
				return err
			}
		}
	}
}

func (r *Route) awaitTurn(ctx context.Context) bool {
	select {
	case r.copies <- struct{}{}:
		return true
	case <-time.After(lookAgain):
	case <-ctx.Done():
	}
	return false
}
