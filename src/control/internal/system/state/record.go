package state

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
)

// Record is the state on which the replicas agree. Only Apply changes it.
type Record struct {
	stored
	replicas []string
	voters   map[string]*server // by replica name, once it has joined
	active   int                // members whose engines may be on the fabric
}

type stored struct {
	Version  uint64             `json:"version"` // commands applied
	Contract contract.Contract  `json:"contract"`
	Servers  map[string]*server `json:"servers"` // by control address
	Members  []*Member          `json:"members"` // by rank; never shrinks, so no rank is given twice
}

type server struct {
	Host
	Ranks   []Rank `json:"ranks"`   // by engine index
	Engines int    `json:"engines"` // configured now; any further ranks are retired
	Silent  bool   `json:"silent,omitempty"`
}

// New returns the empty record of a system with the named replicas.
func New(replicas []string) *Record {
	return &Record{stored: stored{Servers: map[string]*server{}}, replicas: replicas, voters: map[string]*server{}}
}

// Apply carries out c. It reports whether servers may have new orders, apart from one that sent c as its report.
// A report takes constant time, unless it changes the contract.
func (r *Record) Apply(c Command) (newOrders bool) {
	r.Version++
	var restarted *restart
	switch c.Kind {
	case KindReport:
		restarted = r.report(c.Report, c.Time)
	case KindUnresponsive:
		for _, addr := range c.Servers {
			if s := r.Servers[addr]; s != nil {
				s.Silent = true
			}
		}
	default:
		for _, m := range r.members(c.Ranks) {
			r.act(c, m)
		}
	}
	if next := r.nextContract(restarted); next != nil {
		r.changeContract(next, restarted != nil, c.Time)
		return true
	}
	if c.Kind == KindReport {
		r.launchQueued(r.Servers[c.Report.Server], c.Time)
	}
	return c.Kind != KindReport
}

// report takes in a server's state. It returns a restart if the server is new or has been restarted.
func (r *Record) report(rep *Report, now time.Time) *restart {
	s := r.serverOf(rep.Host)
	var restarted *restart
	if s.Instance != rep.Instance {
		restarted = &restart{before: s.Contract, asks: rep.Contract}
		r.join(s, rep, now)
	}
	s.Silent = rep.Leaving
	for i, m := range r.membersOf(s) {
		switch {
		case rep.Leaving:
			m.Queued = false
			if m.State.active() {
				r.set(m, Stopped, "", now)
			}
		case i < len(rep.Engines):
			r.observe(m, rep.Engines[i], now)
		}
	}
	return restarted
}

// serverOf finds or adds the server. A replica keeps its ranks when its address changes.
func (r *Record) serverOf(h Host) *server {
	if s := r.Servers[h.Server]; s != nil {
		return s
	}
	s := r.voters[h.Replica]
	if s == nil {
		s = &server{}
	}
	delete(r.Servers, s.Server)
	r.Servers[h.Server] = s
	s.Instance = ""
	return s
}

// join starts a new run of a server. No engine outlives its server, so all of its ranks have stopped.
func (r *Record) join(s *server, rep *Report, now time.Time) {
	delete(r.voters, s.Replica)
	s.Host, s.Engines = rep.Host, len(rep.Engines)
	if !slices.Contains(r.replicas, s.Replica) {
		s.Replica = ""
	} else {
		if former := r.voters[s.Replica]; former != nil {
			former.Replica = ""
		}
		r.voters[s.Replica] = s
	}
	for i := len(s.Ranks); i < s.Engines; i++ {
		rank := Rank(len(r.Members))
		id := uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s/%d", s.Instance, rank))
		r.Members = append(r.Members, &Member{Rank: rank, UUID: id.String(), Index: i})
		s.Ranks = append(s.Ranks, rank)
	}
	for i, m := range r.membersOf(s) {
		m.Server, m.Hostname = s.Server, s.Hostname
		if i < s.Engines {
			m.Interface, m.FabricIP = rep.Engines[i].Interface, rep.Engines[i].FabricIP
		}
		if m.State != AdminExcluded {
			m.Queued = i < s.Engines
			r.set(m, Stopped, "", now)
		}
	}
}

// observe takes in the status of a member's engine.
func (r *Record) observe(m *Member, e Engine, now time.Time) {
	if e.Launch != m.Launch || !m.State.active() {
		return
	}
	if m.State == Stopping {
		if !e.State.active() {
			r.set(m, Stopped, "", now)
		}
		return
	}
	if e.Restarts > m.Restarts {
		m.Incarnation += uint64(e.Restarts - m.Restarts)
		m.Restarts, m.Updated = e.Restarts, now
	}
	r.set(m, e.State, e.Reason, now)
	if e.State == Joined {
		m.URI, m.Address, m.FabricIP = e.URI, e.Address, e.FabricIP
	}
}

// act carries out an administrator's command on one member.
func (r *Record) act(c Command, m *Member) {
	switch s := r.Servers[m.Server]; c.Kind {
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
	case KindExclude:
		m.Queued = false
		r.set(m, AdminExcluded, "", c.Time)
	case KindClearExclude:
		if m.State == AdminExcluded {
			r.set(m, Excluded, "", c.Time)
		}
	}
}

// launchQueued orders the server's queued engines to start, if it shares the system's contract.
// Nothing else allows an engine to run.
func (r *Record) launchQueued(s *server, now time.Time) {
	if s.Silent || !r.agrees(s) {
		return
	}
	for _, m := range r.membersOf(s) {
		if m.Queued {
			// The time keeps launches apart even from those of a record that was thrown away.
			m.Launch = max(m.Launch+1, uint64(now.UnixMicro()))
			m.Queued, m.Forced, m.Restarts = false, false, 0
			m.Incarnation++
			r.set(m, Starting, "", now)
		}
	}
}

// set changes a member's state and forgets its address, which only a joined engine has.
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
	m.State, m.Reason, m.Address = state, reason, nil
}

func (r *Record) membersOf(s *server) []*Member { return r.members(s.Ranks) }

// members passes over ranks that do not exist.
func (r *Record) members(ranks []Rank) []*Member {
	found := make([]*Member, 0, len(ranks))
	for _, rank := range ranks {
		if int(rank) < len(r.Members) {
			found = append(found, r.Members[rank])
		}
	}
	return found
}

// Encode gives the whole record, for Decode.
func (r *Record) Encode() ([]byte, error) { return json.Marshal(r.stored) }

// Decode reads what Encode wrote, and refuses a record whose servers and ranks do not fit together.
func Decode(data []byte, replicas []string) (*Record, error) {
	r := New(replicas)
	if err := json.Unmarshal(data, &r.stored); err != nil {
		return nil, err
	}
	owned := 0
	for addr, s := range r.Servers {
		if s == nil || addr == "" || s.Server != addr || s.Engines < 0 || s.Engines > len(s.Ranks) {
			return nil, fmt.Errorf("the entry of server %q is malformed", addr)
		}
		for i, rank := range s.Ranks {
			if int(rank) >= len(r.Members) {
				return nil, fmt.Errorf("rank %d of server %q is missing", rank, addr)
			}
			m := r.Members[rank]
			if m == nil || m.Rank != rank || m.Server != addr || m.Index != i {
				return nil, fmt.Errorf("rank %d does not belong to server %q", rank, addr)
			}
			if m.State.active() {
				r.active++
			}
		}
		owned += len(s.Ranks)
		if s.Replica != "" {
			r.voters[s.Replica] = s
		}
	}
	if r.Servers == nil || owned != len(r.Members) {
		return nil, fmt.Errorf("servers hold %d of %d ranks", owned, len(r.Members))
	}
	return r, nil
}
