package member

import (
	"context"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// systemChanged is the fault of a server that finds another system where it looks for its own.
func (m *Member) systemChanged(found foundLeader) error {
	return finding.New(finding.Error, state.CodeSystemChanged,
		"this server belongs to the system %s, but finds only another one, %s, with the replicas %s. "+
			"It keeps its running engines and starts no others",
		m.replica.status().SystemID, found.SystemID, replicaList(found.Replicas)).
		WithFix("if the record of its system is only out of reach, as on a disk that is not mounted, bring it back. "+
			"Otherwise run `dmg -l %s system adopt`", found.addr)
}

// awaitAdoption tells the leader of another system of this server. If an administrator
// has allowed it, the server leaves its own system, and the result is nil.
func (j *joiner) awaitAdoption(ctx context.Context, found foundLeader) error {
	ctx, cancel := context.WithTimeout(ctx, j.cfg.Timeouts.Session)
	defer cancel()
	outsider := j.describeAsOutsider()
	reply, err := found.client.Announce(ctx, rpc.OutsiderToProto(outsider))
	if err != nil || !reply.Adopted {
		return j.systemChanged(found)
	}
	j.stopEngines()
	aside, err := j.replica.leave(state.Membership{SystemID: found.SystemID, Replicas: found.Replicas})
	if err != nil {
		return err
	}
	fields := logrus.Fields{"old_system_id": outsider.SystemID, "system_id": found.SystemID, "old_state": aside}
	j.cfg.Log.WithFields(fields).Warn("an administrator has moved this server to another system")
	return nil
}

func (j *joiner) describeAsOutsider() state.Outsider {
	membership := j.self.membership()
	return state.Outsider{
		Server: j.self.location().addr, Hostname: j.cfg.Hostname, SystemID: j.replica.status().SystemID,
		Ranks: membership.Ranks().String(), Excluded: membership.ExcludedRanks().String(),
	}
}
