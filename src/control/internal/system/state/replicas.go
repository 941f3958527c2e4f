package state

import (
	"cmp"
	"slices"
	"strings"
)

// OnlyReplica is the id of a replica that began a system alone. It is no
// address, since the config of such a server need not say how others reach it.
const OnlyReplica = "sole"

// Replica is one holder of the record.
type Replica struct {
	// ID is its name in raft, which stays when its address changes. For the
	// replicas that began the system, that is their entry of mgmt_svc_replicas.
	ID      string `json:"id"`
	Address string `json:"address"`
	Voter   bool   `json:"voter"` // false while it is being added
}

// AddedReplicaID is the id under which a server becomes a replica of a running system.
func AddedReplicaID(serverID string) string { return addedPrefix + serverID }

const addedPrefix = "server-"

// Voters gives the addresses of the replicas that vote, as far as they are known.
func Voters(replicas []Replica) []string {
	var addresses []string
	for _, replica := range replicas {
		if replica.Voter && replica.Address != "" {
			addresses = append(addresses, replica.Address)
		}
	}
	return addresses
}

// Epoch orders the sets of replicas that a system has had. A server never follows a leader of an earlier one.
type Epoch struct {
	Recovery uint64 `json:"recovery,omitempty"` // the time of the last `ms recover`
	Config   uint64 `json:"config"`             // the log entry that set the replicas
}

// Before reports whether e is the earlier one.
func (e Epoch) Before(other Epoch) bool {
	return cmp.Or(cmp.Compare(e.Recovery, other.Recovery), cmp.Compare(e.Config, other.Config)) < 0
}

// First reports whether the system still has the replicas that it began with.
func (e Epoch) First() bool { return e.Recovery == 0 && e.Config <= 1 }

// SetReplicas takes in the replicas that raft has committed in the given log entry.
func (r *Record) SetReplicas(replicas []Replica, index uint64) {
	r.replicas, r.configIndex = replicas, index
	for id, s := range r.holders {
		if !r.isReplica(id) {
			r.setReplica(s, "")
		}
	}
	for _, replica := range replicas {
		serverID, added := strings.CutPrefix(replica.ID, addedPrefix)
		if s := r.Servers[serverID]; added && s != nil && s.Replica == "" && r.holders[replica.ID] == nil {
			r.setReplica(s, replica.ID)
		}
	}
}

// setReplica makes s the holder of a replica, or of none if the system has no such replica.
func (r *Record) setReplica(s *server, id string) {
	delete(r.holders, s.Replica)
	s.Replica = ""
	if !r.isReplica(id) {
		return
	}
	if former := r.holders[id]; former != nil {
		former.Replica = ""
	}
	r.holders[id], s.Replica = s, id
}

func (r *Record) isReplica(id string) bool {
	return slices.ContainsFunc(r.replicas, func(replica Replica) bool { return replica.ID == id })
}

// ConfigIndex is the log entry that set the replicas.
func (r *Record) ConfigIndex() uint64 { return r.configIndex }

// Replicas lists the replicas in the order of their addresses.
// One whose id is no address has none until it has joined.
func (r *Record) Replicas() []Replica {
	replicas := slices.Clone(r.replicas)
	for i, replica := range replicas {
		s := r.holders[replica.ID]
		switch {
		case s != nil && s.Endpoint != "":
			replicas[i].Address = s.Endpoint
		case s != nil && replica.ID == OnlyReplica:
			replicas[i].Address = s.Server
		case replica.ID != OnlyReplica && !strings.HasPrefix(replica.ID, addedPrefix):
			replicas[i].Address = replica.ID
		}
	}
	slices.SortFunc(replicas, func(a, b Replica) int { return strings.Compare(a.Address, b.Address) })
	return replicas
}

// Unjoined lists the replicas that have never joined.
func (r *Record) Unjoined() []string {
	if len(r.replicas) == 1 { // it is the one that asks
		return nil
	}
	_, unjoined := r.contractVoters()
	return unjoined
}
