package member

import (
	"slices"

	"github.com/google/uuid"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
)

// founders gives the replica ids of a system that began with this config, and this server's if it is among them.
func (r *replica) founders() (ids []string, own string) {
	entry := r.self.location().entry
	switch {
	case len(r.cfg.Replicas) > 1:
		return r.cfg.Replicas, entry
	case len(r.cfg.Replicas) == 1 && entry == "":
		return []string{state.OnlyReplica}, ""
	}
	return []string{state.OnlyReplica}, state.OnlyReplica
}

// mayFound reports whether this server is a listed replica that has never had anything to lose.
func (r *replica) mayFound() bool {
	_, own := r.founders()
	return own != "" && r.onDisk() == nil && r.self.membership().SystemID == "" && !store.Held(r.cfg.StateDir)
}

// found gives a server for which mayFound holds its first record, if the other listed replicas' answers allow that.
func (r *replica) found(answers []answer) error {
	ids, own := r.founders()
	systemID := chooseSystem(ids, own, answers)
	if systemID == "" {
		return nil
	}
	return r.create(store.Identity{SystemID: systemID, Self: own}, ids)
}

// chooseSystem gives the id of the new system that a server without any state becomes a replica of, or "" to wait.
// Only a leader can make it a replica of an established one: it may have been wiped, and no follower can tell.
func chooseSystem(ids []string, own string, answers []answer) string {
	var forming *answer // a system of these replicas that has nothing to lose yet
	first, up := true, 1
	for _, a := range answers {
		switch {
		case a.Established || rpc.CodeOf(a.err) == rpc.CodeWrongRelease:
			return ""
		case a.err != nil || a.Entry != a.addr || !slices.Equal(a.Listed, ids):
		case a.SystemID == "":
			up, first = up+1, first && own < a.addr
		case forming == nil || takesPrecedence(a.PeerStatus, forming.PeerStatus):
			forming = &a
		}
	}
	switch {
	case forming != nil:
		return forming.SystemID
	case first && 2*up > len(ids): // one of them draws the id, and the others take it from that one
		return uuid.NewString()
	}
	return ""
}

// takesPrecedence decides between two systems without ranks that the same replicas began at the same time.
func takesPrecedence(a, b state.PeerStatus) bool {
	const firstEntry = 1 // the list of replicas, which a log has before any election
	if elected := a.LastIndex > firstEntry; elected != (b.LastIndex > firstEntry) {
		return elected
	}
	return a.SystemID < b.SystemID
}

// isSuperseded reports whether this replica's system has nothing to lose, and a listed replica has a better one.
func (r *replica) isSuperseded(answers []answer) bool {
	own := r.status()
	return !own.Established && slices.ContainsFunc(answers, func(a answer) bool {
		rival := slices.Contains(r.cfg.Replicas, a.addr) && a.LastIndex > 0 && a.SystemID != own.SystemID
		return rival && (a.Established || slices.Equal(a.Listed, own.Listed) && takesPrecedence(a.PeerStatus, own))
	})
}

// discardUnfit drops a record that holds nothing and does not fit the config, or that is only the start of a copy.
func (r *replica) discardUnfit() error {
	record := r.record
	if record == nil {
		return nil
	}
	ids, own := r.founders()
	var recorded []string
	for _, replica := range record.Record.Replicas() {
		recorded = append(recorded, replica.ID)
	}
	slices.Sort(recorded)
	fits := record.System == r.cfg.System && record.Self == own && slices.Equal(recorded, ids)
	switch belongs := r.self.membership().SystemID; {
	case record.LastIndex < record.CatchUpTo:
	case record.Established():
		return nil
	case record.Format == 1:
		// Release 0.1.0 marked every replica. It said so in the record if there had been another before.
		if err := store.SetHeld(r.cfg.StateDir, record.Emptied); err != nil {
			return err
		}
	case belongs == record.SystemID, belongs == "" && fits:
		return nil
	}
	return r.discard()
}

func (r *replica) discard() error {
	if err := store.Discard(r.cfg.StateDir); err != nil {
		return err
	}
	return r.reread()
}
