package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
)

const orInstall = "install Railyard there and name its daos_server with --remote-program"

var (
	errLost = rpc.Errorf(rpc.CodeConnectionLost,
		"the login ended before the answer came; check the network to the host, or run with -d to see what ssh printed")
	errTurnedAway = errors.New(
		"sshd closed the connection before the login; see its log, and behind a jump host lower --fanout")
	errOtherRelease = errors.New(
		"the program of --remote-program is from another release; upgrade it, or drop the flag to have this one copied")
)

// scriptError explains a "failed" message of start.sh.
func (r *Route) scriptError(message string) error {
	switch cause, detail, _ := strings.Cut(message, " "); cause {
	case "platform":
		return fmt.Errorf("the host's architecture is %.40s, and this daos_server is for %s; %s",
			detail, cmp.Or(r.options.Program, &Program{}).platform, orInstall)
	case "home":
		return fmt.Errorf("cannot copy the program to ~/.cache/railyard: %.100s; make room and allow writing there, or %s",
			cmp.Or(detail, "the copy stalled"), orInstall)
	case "noexec":
		return fmt.Errorf("the home folder does not allow programs to run (noexec); %s", orInstall)
	case "unsafe":
		return errors.New("~/.cache/railyard belongs to another user or others can write to it, so nothing in it was run; " +
			"remove that folder")
	case "modes":
		return fmt.Errorf("the home folder does not keep a file's owner, mode and time, so the copy is not trusted; %s",
			orInstall)
	case "damaged":
		return errors.New("the copy of the program arrived damaged; " +
			"try again, and check that the login passes stdin on unchanged, without a terminal")
	case "unusable":
		return fmt.Errorf("the copied program does not run on the host, which needs glibc; -d shows what it printed, or %s",
			orInstall)
	case "absent":
		return fmt.Errorf("the host has no program at %s; correct --remote-program, or drop it to have one copied",
			r.options.Installed)
	case "foreign":
		return fmt.Errorf("%s is not Railyard's daos_server, so it was not run; correct --remote-program, or drop it",
			r.options.Installed)
	}
	return fmt.Errorf("the login failed: %.200s", message)
}

// sshFailures are OpenSSH's messages, which are all that it tells of a cause. The first that matches counts.
var sshFailures = []struct{ words, explanation string }{
	{"REMOTE HOST IDENTIFICATION HAS CHANGED", "the host key is not the one that ssh knows; " +
		"find out why, and if the host was reinstalled, remove the old key with `ssh-keygen -R HOST`"},
	{"Host key verification failed", "ssh does not know the host key; " +
		"log in once with ssh to check and accept it, or add it to ~/.ssh/known_hosts"},
	{"Permission denied (", "the host refused your ssh key (permission denied); " +
		"load the key with ssh-add, install it with ssh-copy-id, or name another user as user@host"},
	{"Too many authentication failures", "the host refused your ssh keys after too many tries; " +
		"name the right one with IdentityFile and IdentitiesOnly in ~/.ssh/config"},
	{"Could not resolve hostname", "the name does not resolve; check the host list"},
	{"Name or service not known", "the name does not resolve on the jump host; check the host list"},
	{"Connection refused", "the host refused the ssh connection; check that sshd runs there"},
	{"No route to host", "ssh finds no route to the host; check that it is up"},
	{"Network is unreachable", "ssh finds no route to the host; check that it is up"},
	{"timed out", "the ssh connection timed out; check the host and its firewall"},
}

// sshFailed is the exit status of ssh's own errors.
const sshFailed = 255

// hasEnded reports whether err says that the login's own process is ending.
func hasEnded(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) }

// graceAfter is how long a failed login gets to end by itself, and so to remove what it has half written.
func graceAfter(err error) time.Duration {
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.Canceled) {
		return 0
	}
	return exitGrace
}

// explain gives the cause of a login that has failed and has been stopped. The words do not name the host.
func (r *Route) explain(host string, l *login, err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("the login gave no answer within %s; "+
			"check that `ssh HOST true` returns, or raise --timeout", r.options.Timeout)
	}
	if !hasEnded(err) {
		return err
	}
	printed := strings.TrimSpace(l.stderr.String())
	if l.cmd.ProcessState.ExitCode() == sshFailed {
		for _, failure := range sshFailures {
			if strings.Contains(printed, failure.words) {
				return errors.New(failure.explanation)
			}
		}
		if strings.Contains(printed, "kex_exchange_identification") {
			return errTurnedAway
		}
	}
	last := cmp.Or(strings.TrimSpace(printed[strings.LastIndexByte(printed, '\n')+1:]), l.output.lastLine,
		"it printed nothing")
	last = withoutHost(last, host)
	if l.startedInstalled {
		return fmt.Errorf("%s did not start to serve (%.200s); it may be from an older release: "+
			"upgrade it, or drop --remote-program", r.options.Installed, last)
	}
	return fmt.Errorf("the login ended with %v (%.200s); check that `ssh HOST /bin/sh` gives a shell",
		l.cmd.ProcessState, last)
}

// withoutHost takes the host's name and address out of a message, so that equal errors fold.
func withoutHost(message, host string) string {
	name := hostlist.LoginHost(host)
	return regexp.MustCompile(`\b`+regexp.QuoteMeta(name)+`\b|\S+ port \d+`).ReplaceAllString(message, "HOST")
}
