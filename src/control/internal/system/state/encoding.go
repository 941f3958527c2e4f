package state

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Encode gives the whole record but for its replicas, which raft stores.
func (r *Record) Encode() ([]byte, error) { return json.Marshal(r.stored) }

// Decode reads what Encode wrote in any format, and refuses a record whose servers and ranks do not fit together.
// The caller then calls SetReplicas.
func Decode(data []byte) (*Record, error) {
	r := New()
	if err := json.Unmarshal(data, &r.stored); err != nil {
		return nil, err
	}
	if r.Servers == nil {
		return nil, errors.New("it has no list of servers")
	}
	for i, m := range r.Members {
		if m == nil || m.Rank > MaxRank || i > 0 && m.Rank <= r.Members[i-1].Rank || r.Removed.has(m.Rank) {
			return nil, fmt.Errorf("member %d is malformed or out of order", i)
		}
		r.NextRank = max(r.NextRank, m.Rank+1)
		if m.State.active() {
			r.active++
		}
	}
	owned := 0
	for id, s := range r.Servers {
		if err := r.index(id, s); err != nil {
			return nil, err
		}
		owned += len(r.members(s.Ranks))
	}
	if owned != len(r.Members) {
		return nil, fmt.Errorf("servers hold %d of %d ranks", owned, len(r.Members))
	}
	return r, nil
}

// index checks a server that was read, and enters it in the tables that are not stored.
func (r *Record) index(id string, s *server) error {
	if s == nil || id == "" || s.Engines < 0 || s.Engines > len(s.Ranks) {
		return fmt.Errorf("the entry of server %q is malformed", id)
	}
	s.ID = id
	for i, rank := range s.Ranks {
		if rank == NoRank {
			continue
		}
		m := r.member(rank)
		if m == nil || m.ServerID != "" || m.Server != s.Server || m.Index != i {
			return fmt.Errorf("rank %d does not belong to server %q", rank, id)
		}
		m.ServerID = id
	}
	if s.Replica != "" {
		r.holders[s.Replica] = s
	}
	if !s.Displaced {
		r.byAddress[s.Server] = s
	}
	return nil
}
