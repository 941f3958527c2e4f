// Package ssh reaches hosts that run no server. It logs in with the system's ssh, starts Railyard's daos_server
// there with start.sh, and speaks gRPC to it over stdin and stdout.
package ssh

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
)

const (
	// maxSessions is how many logins may be held open at once.
	maxSessions = 2048
	// filesPerLogin are the three pipes of ssh, and the handle of its process.
	filesPerLogin = 4
	// tasksPerLogin are ssh, and the thread that waits for its end. `ulimit -u` counts both.
	tasksPerLogin = 2
	spareTasks    = 64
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
	return &Route{
		options: options,
		script:  script(options, defaultAges),
		copies:  make(chan struct{}, copiesAtOnce),
	}
}

// MaxOpen implements client.Route.
func (r *Route) MaxOpen() int {
	return min(r.options.Fanout, client.RoomForFiles(filesPerLogin+client.ConnectingFiles))
}

// CheckSessions implements client.Route.
func (r *Route) CheckSessions(hosts int) error {
	if hosts > maxSessions {
		return fmt.Errorf("a test over ssh has a limit of %d hosts; split the list into parts that overlap", maxSessions)
	}
	var limit unix.Rlimit
	needed := uint64(hosts*tasksPerLogin + spareTasks)
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) == nil && limit.Cur < needed && os.Getuid() != 0 {
		return fmt.Errorf("logins to %d hosts at once need %d processes and threads, but the limit here is %d; "+
			"raise `ulimit -u`, or name fewer hosts", hosts, needed, limit.Cur)
	}
	return client.CheckFiles(hosts, filesPerLogin)
}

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

// Connect implements client.Route. By default an sshd turns callers away at random once ten are logging in, as they
// are on a jump host. Those try again. No other failure is repeated, since a refused key may lock an account.
func (r *Route) Connect(ctx context.Context, host string) (client.Conn, error) {
	const tries = 6 // in about 13 s
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval = time.Second
	return backoff.Retry(ctx, func() (client.Conn, error) {
		conn, err := r.logIn(ctx, host)
		if err != nil && !errors.Is(err, errTurnedAway) {
			err = backoff.Permanent(err)
		}
		return conn, err
	}, backoff.WithBackOff(delays), backoff.WithMaxTries(tries), backoff.WithMaxElapsedTime(r.options.Timeout))
}

func (r *Route) logIn(ctx context.Context, host string) (client.Conn, error) {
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
	conn, err := rpc.DialPipe(rpc.Pipe(l.output, l.stdin), errLost,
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
