package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
)

// Record is the state on which the replicas agree. Only Apply and SetReplicas change it.
type Record struct {
	stored
	replicas    []Replica          // as raft has them, so without addresses
	configIndex uint64             // the log entry that set them
	holders     map[string]*server // by replica id, once that replica has joined
	byAddress   map[string]*server // the last server that joined from each control address
	active      int                // members whose engines may be on the fabric
}

type stored struct {
	ID       string             `json:"id,omitempty"` // of the system; empty until the first leader commits it
	Version  uint64             `json:"version"`      // commands applied
	Contract contract.Contract  `json:"contract"`
	Servers  map[string]*server `json:"servers"`             // by id
	Members  []*Member          `json:"members"`             // in the order of their ranks
	NextRank Rank               `json:"next_rank,omitempty"` // never falls, so no rank is given twice
	Removed  RankSet            `json:"removed,omitempty"`
}

type server struct {
	Host
	Ranks     []Rank `json:"ranks"`   // by engine index; NoRank where one was removed
	Engines   int    `json:"engines"` // configured now; any further ranks are retired
	Silent    bool   `json:"silent,omitempty"`
	Displaced bool   `json:"displaced,omitempty"` // another server has joined from its address since
	Migrated  bool   `json:"migrated,omitempty"`  // it has not joined since the record had format 1
}

// New returns an empty record.
func New() *Record {
	return &Record{
		stored:  stored{Servers: map[string]*server{}},
		holders: map[string]*server{}, byAddress: map[string]*server{},
	}
}

// Apply carries out c. It reports whether servers may have new orders, apart from one that sent c as its report.
// A report takes constant time, unless it changes the contract.
func (r *Record) Apply(c Command) (newOrders bool) {
	r.Version++
	var reporter *server
	var restarted *restart
	switch c.Kind {
	case KindIdentify:
		r.setID(c.SystemID)
	case KindReport:
		reporter, restarted = r.report(c.Report, c.Time)
	case KindUnresponsive:
		for _, id := range c.Servers {
			if s := r.Servers[id]; s != nil {
				s.Silent = true
			}
		}
	case KindRemove:
		r.remove(c.Ranks)
	default:
		for _, m := range r.members(c.Ranks) {
			r.act(c, m)
		}
	}
	if next := r.nextContract(restarted); next != nil {
		r.changeContract(next, restarted != nil, c.Time)
		return true
	}
	if reporter != nil {
		r.launchQueued(reporter, c.Time)
	}
	return reporter == nil
}

// act carries out an administrator's command on one member.
func (r *Record) act(c Command, m *Member) {
	switch s := r.Servers[m.ServerID]; c.Kind {
	case KindStart:
		if !s.Silent && m.Index < s.Engines && !m.State.runs() && m.State != AdminExcluded {
			m.Queued = true
			r.launchQueued(s, c.Time)
		}
	case KindStop:
		m.Queued, m.Forced = false, m.Forced || c.Force
		if m.State.runs() {
			r.set(m, Stopping, "", c.Time)
		} else if m.State == Errored {
			r.set(m, Stopped, "", c.Time)
		}
	case KindExclude, KindClearExclude:
		r.setExcluded(m, c.Kind == KindExclude, later(m.Decided, c.Time), c.Time)
	}
}

func (r *Record) setExcluded(m *Member, excluded bool, decided uint64, now time.Time) {
	if !r.format1() {
		m.Decided = decided
		m.StopUnconfirmed = m.StopUnconfirmed || excluded && m.State.active()
	}
	if excluded {
		m.Queued = false
		r.set(m, AdminExcluded, "", now)
	} else if m.State == AdminExcluded {
		r.set(m, Excluded, "", now)
	}
}

// later gives a number above previous. Being a time, it is also above those of a record that was lost.
func later(previous uint64, now time.Time) uint64 { return max(previous+1, uint64(now.UnixMicro())) }

// remove forgets those of the ranks that may not run, and the servers that are then of no further use.
func (r *Record) remove(ranks []Rank) {
	var removed []Rank
	owners := map[*server]bool{}
	for _, m := range r.members(ranks) {
		if m.State.active() {
			continue
		}
		s := r.Servers[m.ServerID]
		s.Ranks[m.Index], owners[s] = NoRank, true
		removed = append(removed, m.Rank)
	}
	r.Removed = r.Removed.With(removed...)
	r.Members = slices.DeleteFunc(r.Members, func(m *Member) bool { return r.Removed.has(m.Rank) })
	for s := range owners {
		if s.Silent && s.Replica == "" && len(r.members(s.Ranks)) == 0 {
			r.releaseAddress(s)
			delete(r.Servers, s.ID)
		}
	}
}

// launchQueued orders the server's queued engines to start, if it shares the system's contract.
// Nothing else allows an engine to run.
func (r *Record) launchQueued(s *server, now time.Time) {
	if s.Silent || !r.agrees(s) {
		return
	}
	for _, m := range r.members(s.Ranks) {
		if m.Queued {
			m.Launch = later(m.Launch, now)
			m.Queued, m.Forced, m.StopUnconfirmed, m.Restarts = false, false, false, 0
			m.Incarnation++
			r.set(m, Starting, "", now)
		}
	}
}

// set changes a member's state.
func (r *Record) set(m *Member, state State, reason string, now time.Time) {
	if m.State.active() {
		r.active--
	}
	if state.active() {
		r.active++
	}
	if m.State != state {
		m.Updated = now
	}
	m.State, m.Reason = state, reason
	if !state.active() {
		m.RunNumber = 0
	}
}

// position gives the place that a rank has in Members, or would have.
func (r *Record) position(rank Rank) (index int, found bool) {
	return slices.BinarySearchFunc(r.Members, rank, func(m *Member, rank Rank) int { return cmp.Compare(m.Rank, rank) })
}

// member gives nil for a rank that does not exist.
func (r *Record) member(rank Rank) *Member {
	if index, found := r.position(rank); found {
		return r.Members[index]
	}
	return nil
}

// members passes over ranks that do not exist.
func (r *Record) members(ranks []Rank) []*Member {
	found := make([]*Member, 0, len(ranks))
	for _, rank := range ranks {
		if m := r.member(rank); m != nil {
			found = append(found, m)
		}
	}
	return found
}

// configured gives the members whose engines the server's config has now.
func (r *Record) configured(s *server) []*Member { return r.members(s.Ranks[:s.Engines]) }
