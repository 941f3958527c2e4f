package member

import (
	"context"
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// joiner is what a server remembers from one session to the next.
type joiner struct {
	*Member
	retry     retrier
	logged    string // the last problem
	inSession bool   // the leader has answered in the session that is open or has just ended
}

// joinLoop keeps a session with the leader open, until it has told the leader that this server leaves.
func (m *Member) joinLoop(ctx context.Context) {
	j := &joiner{Member: m, retry: newRetrier(m.cfg.Timeouts.Heartbeat), logged: "not joined yet"}
	for {
		err := j.join(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		j.noteFailure(err)
		m.replica.wake()
		if !j.retry.wait(ctx) {
			return
		}
	}
}

func (j *joiner) join(ctx context.Context) error {
	// At boot, names and addresses may have come since the server started.
	if before := j.self.location(); !j.self.joined.Load() || before.addr == "" || !stillLocal(before.addr) {
		if err := j.self.relocate(ctx); err != nil {
			return err
		}
		if !stillLocal(before.addr) {
			_ = j.peers.close() // connections from the old address would only time out
		}
	}
	if err := j.self.location().lost; err != nil {
		return err
	}
	found, err := j.findLeader(ctx)
	if err != nil {
		return err
	}
	if found.foreign {
		if err := j.awaitAdoption(ctx, found); err != nil {
			return err
		}
	}
	return j.runSession(ctx, found)
}

// noteFailure shows why this server has no session, in its log and in its checks.
func (j *joiner) noteFailure(err error) {
	f, _ := errors.AsType[finding.Finding](rpc.Decode(err))
	if f.Code == state.CodeClone {
		j.replica.setClone(true) // until a leader accepts this server
		j.stopEngines()          // the other server has their ranks
	}
	if f.Code == state.CodeClone || f.Code == state.CodeSystemChanged {
		j.joinStatus.Store(&state.JoinStatus{Findings: finding.List{f}})
		j.logOnce(fmt.Sprintf("%s: %v", f.Code, f))
		return
	}
	// Leaders change and restart in a healthy system. It is a problem only if the next try fails too.
	if j.inSession {
		j.inSession, j.logged = false, "the session has ended"
		j.cfg.Log.WithField("cause", cause(err)).Debug("the session with the leader has ended")
		return
	}
	j.joinStatus.Store(&state.JoinStatus{NoSession: cause(err)})
	j.logOnce("not in touch with the system, trying again: " + cause(err))
}

func (j *joiner) stopEngines() {
	report := j.cfg.Engines.Report()
	var orders []state.Order
	for _, engine := range report.Engines {
		orders = append(orders, state.Order{Launch: engine.Launch})
	}
	j.cfg.Engines.ApplyOrders(report.Instance, orders)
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
		j.cfg.Log.WithFields(logrus.Fields{"address": j.self.location().addr, "system_id": j.replica.status().SystemID}).
			Infof("joined the system %s", j.cfg.System)
	default:
		j.cfg.Log.Warn(problem)
	}
	j.logged = problem
}
