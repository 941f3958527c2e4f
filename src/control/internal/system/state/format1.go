package state

import (
	"github.com/google/uuid"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
)

// format1 reports whether the commands so far were written in format 1, which had no system id. They must give
// the very record that they gave then, because one replica replays them where another reads a snapshot of that time.
func (r *Record) format1() bool { return r.ID == "" }

// format1Server finds or adds the sender of a report without an id. Such a server's id is its control address.
func (r *Record) format1Server(h Host) *server {
	if s := r.Servers[h.Server]; s != nil {
		return s
	}
	s := r.holders[h.Replica]
	if s == nil {
		s = &server{}
	}
	delete(r.Servers, s.ID)
	s.ID, s.Instance = h.Server, ""
	r.Servers[s.ID] = s
	return s
}

// Format1ID is the id that a record of format 1 gains, or empty if it never gave a rank. It follows from the first
// rank's UUID, which is random. So the replicas of one record agree on it before they speak, and no others do.
func (r *Record) Format1ID() string {
	if len(r.Members) == 0 {
		return ""
	}
	return uuid.NewSHA1(uuid.Nil, []byte("system of "+r.Members[0].UUID)).String()
}

// setID gives the system its id, once. Whatever the record holds by then is of format 1.
func (r *Record) setID(id string) {
	if r.ID != "" {
		return
	}
	r.ID = id
	r.Contract = contract.Upgrade(r.Contract)
	for _, s := range r.Servers {
		s.Contract, s.Migrated = contract.Upgrade(s.Contract), true
	}
}
