package member

import (
	"context"
	"errors"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

var errLateReplica = errors.New("this host has only now got the address that mgmt_svc_replicas lists for it: " +
	"start the server again, so that it runs as a replica")

// joiner is what a server remembers from one session to the next.
type joiner struct {
	*Member
	location location
	retry    retrier
	logged   string // the last problem
}

// joinLoop keeps a session with the leader open, until it has told the leader that this server leaves.
func (m *Member) joinLoop(ctx context.Context) error {
	j := &joiner{Member: m, location: m.location, retry: newRetrier(m.cfg.Timeouts.Heartbeat), logged: "not joined yet"}
	for {
		err := j.join(ctx)
		if err == nil || errors.Is(err, errLateReplica) {
			return err
		}
		if ctx.Err() == nil {
			m.standing.Store(&state.Standing{NoSession: cause(err)})
			j.logOnce("not in touch with the system, trying again: " + cause(err))
		}
		if !j.retry.wait(ctx) {
			return nil
		}
	}
}

// cause is an error's message without a fix.
func cause(err error) string {
	err = rpc.Decode(err)
	if f, ok := errors.AsType[finding.Finding](err); ok {
		return f.Message
	}
	return err.Error()
}

// logOnce logs a problem when it appears, and its end.
func (j *joiner) logOnce(problem string) {
	switch problem {
	case j.logged:
	case "":
		j.cfg.Log.WithField("address", j.location.addr).Infof("joined the system %s", j.cfg.System)
	default:
		j.cfg.Log.Warn(problem)
	}
	j.logged = problem
}

func (j *joiner) join(ctx context.Context) error {
	client, _, err := j.peers.findLeader(ctx)
	if !j.joined.Load() && j.location.name == "" {
		// At boot, names and addresses may have come since the server started.
		now, err := locate(ctx, j.cfg)
		j.location = now
		switch {
		case err != nil:
			return err
		case now.name != "":
			return errLateReplica
		case now.lost != nil:
			return now.lost
		}
	}
	if err != nil {
		return err
	}
	return j.runSession(ctx, client)
}
