package state

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
)

// restart is what a server asked for in its last run, and what it asks for in the one just begun.
type restart struct{ before, asks contract.Contract }

func (r *Record) agrees(s *server) bool {
	return len(r.Contract) > 0 && maps.Equal(s.Contract, r.Contract)
}

// excluded reports whether an administrator has excluded all engines of the server.
func (r *Record) excluded(s *server) bool {
	return !slices.ContainsFunc(r.configured(s), func(m *Member) bool { return m.State != AdminExcluded })
}

// contractVoters gives the replicas with engines, and the ids of those that have never joined and so may have some.
// A silent replica has no say if it is excluded, or if what it asks for is known only from release 0.1.0.
func (r *Record) contractVoters() (voters []*server, unjoined []string) {
	for _, replica := range r.replicas {
		switch s := r.holders[replica.ID]; {
		case !replica.Voter:
		case s == nil:
			unjoined = append(unjoined, replica.ID)
		case s.Silent && (s.Migrated || r.excluded(s)):
		case s.Engines > 0:
			voters = append(voters, s)
		}
	}
	return voters, unjoined
}

// nextContract gives the contract that the system should change to now, or nil.
func (r *Record) nextContract(restarted *restart) contract.Contract {
	if r.active > 0 {
		return nil
	}
	var next contract.Contract
	switch voters, unjoined := r.contractVoters(); {
	case len(voters)+len(unjoined) > 0:
		next = majority(voters, len(voters)+len(unjoined))
	case len(r.Contract) == 0:
		next = r.firstJoin()
	case restarted != nil && (maps.Equal(restarted.before, r.Contract) || r.abandoned()):
		// With no replica to decide, a host that was refused must not overrule those that were not.
		next = restarted.asks
	}
	if len(next) == 0 || maps.Equal(next, r.Contract) {
		return nil
	}
	return next
}

func majority(voters []*server, seats int) contract.Contract {
	for _, candidate := range voters {
		votes := 0
		for _, s := range voters {
			if maps.Equal(s.Contract, candidate.Contract) {
				votes++
			}
		}
		if 2*votes > seats {
			return candidate.Contract
		}
	}
	return nil
}

func (r *Record) firstJoin() contract.Contract {
	for _, m := range r.Members {
		if s := r.Servers[m.ServerID]; !r.excluded(s) {
			return s.Contract
		}
	}
	return nil
}

// abandoned reports whether only excluded servers still ask for the system's contract.
func (r *Record) abandoned() bool {
	return !slices.ContainsFunc(r.Members, func(m *Member) bool {
		return m.State != AdminExcluded && r.agrees(r.Servers[m.ServerID])
	})
}

// changeContract changes the contract. When a server's restart brought that about, the
// system is being brought up, and the hosts that were refused start with it.
func (r *Record) changeContract(next contract.Contract, byRestart bool, now time.Time) {
	wake := byRestart && len(r.Contract) > 0
	r.Contract = next
	for _, s := range r.Servers {
		if wake && !s.Silent && r.agrees(s) {
			for _, m := range r.configured(s) {
				m.Queued = m.State != AdminExcluded
			}
		}
		r.launchQueued(s, now)
	}
}

// refusal says why the server may start no engine, and in which state that leaves its ranks.
// The reason is empty if nothing is in the way.
func (r *Record) refusal(s *server) (State, string) {
	if s.Engines == 0 || r.agrees(s) {
		return "", ""
	}
	voters, unjoined := r.contractVoters()
	if len(r.Contract) > 0 {
		fix := "correct this host's config and restart its server or, to change the system, " +
			"restart the replicas with it"
		if maps.Equal(majority(voters, len(voters)+len(unjoined)), s.Contract) {
			fix = "the replicas ask for this change, which takes effect once every rank is stopped or excluded"
		}
		found := differences(s.Contract, r.Contract, "in the system")
		return Errored, fmt.Sprintf("contract differs: %s (%s)", found, fix)
	}
	if slices.Equal(unjoined, []string{OnlyReplica}) {
		return Starting, "waiting for the replica's own server to join and settle the contract"
	}
	if len(unjoined) > 0 {
		return Starting, "waiting for more replicas to settle the contract: " + strings.Join(unjoined, ", ") +
			" never joined (start it once, or use dmg system replicas remove)"
	}
	var disputes []string
	for _, other := range voters {
		if !maps.Equal(s.Contract, other.Contract) {
			disputes = append(disputes, differences(s.Contract, other.Contract, "on "+other.Server))
		}
	}
	return Errored, "no contract has a majority of the replicas: " + strings.Join(disputes, "; ") +
		" (make their configs agree and restart them)"
}

func differences(ours, theirs contract.Contract, where string) string {
	var parts []string
	for _, d := range ours.Diff(theirs) {
		parts = append(parts, fmt.Sprintf("%s is %s here and %s %s", d.Field, d.Ours, d.Theirs, where))
	}
	return strings.Join(parts, "; ")
}
