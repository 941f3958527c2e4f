package state

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Limits on a report, which every replica has to store.
const (
	MaxText   = 2 << 10
	MaxReport = 1 << 20
)

// Orders is the leader's answer to a report.
type Orders struct {
	Instance   string  // of the report that this answers
	Engines    []Order // by engine index
	Refusal    string  // why no engine may start
	Membership Membership
	Applied    uint64 // the leader's last applied log entry, which a new copy of the record must reach before it votes
}

// Membership is what a server remembers of its system, in its state folder.
type Membership struct {
	SystemID string    `json:"system_id"`
	ServerID string    `json:"server_id"`
	Address  string    `json:"address"`           // the control address under which it last joined
	Replica  string    `json:"replica,omitempty"` // its replica id, if it is one
	Epoch    Epoch     `json:"epoch"`
	Replicas []Replica `json:"replicas"`
	Claims   []Claim   `json:"ranks"` // by engine index
	NextRank Rank      `json:"next_rank"`

	Place string `json:"place,omitempty"` // the host and folder that it was stored in; the leader does not send it
}

// Established reports whether the system has anything to lose. Until then it leaves no trace on its servers.
func (m Membership) Established() bool { return m.NextRank > 0 || !m.Epoch.First() }

// Ranks are the server's own.
func (m Membership) Ranks() RankSet { return m.ranks(func(Claim) bool { return true }) }

// ExcludedRanks are those of them that are excluded.
func (m Membership) ExcludedRanks() RankSet { return m.ranks(func(c Claim) bool { return c.Excluded }) }

func (m Membership) ranks(wanted func(Claim) bool) RankSet {
	claims := slices.DeleteFunc(slices.Clone(m.Claims), func(c Claim) bool { return c.Rank == NoRank || !wanted(c) })
	return RanksOf(claims, func(c Claim) Rank { return c.Rank })
}

// Claim is what a server remembers of a rank. It repairs a record that was restored from an older copy.
type Claim struct {
	Rank     Rank   `json:"rank"`
	Excluded bool   `json:"excluded,omitempty"`
	Decided  uint64 `json:"decided,omitempty"` // see Member
}

// PeerStatus is what a server says of itself to another.
type PeerStatus struct {
	SystemID    string // of its record or its membership; empty if it has neither
	Established bool   // it holds or has held something of a system that has anything to lose
	Epoch       Epoch
	ServerID    string
	Process     string   // differs for each run of the server
	Listed      []string // its mgmt_svc_replicas, in order
	Entry       string   // the one of them that names it

	Replica   string // the id of the replica that it runs, if any
	Problem   string // why its record is not in use, or cannot be written
	LastIndex uint64 // of its log
	Leading   bool
	Leader    string // the address of the replica that it follows
	Replicas  []Replica
}

// Outsider is a server that belongs to another system, and finds this one where it looks for its own.
type Outsider struct {
	Server   string `json:"addr"`
	Hostname string `json:"hostname"`
	SystemID string `json:"system_id"`
	Ranks    string `json:"ranks"`          // in its own system
	Excluded string `json:"excluded_ranks"` // those of them that are excluded there
}

// JoinStatus is what a server knows of its place in the system. It is empty until its first try to join has ended.
type JoinStatus struct {
	Holders   string       // the replicas, in words that tell this system from others of its name
	NoSession string       // why it has no session with a leader, unless Findings says so
	Unjoined  []string     // replicas that have never joined, which only the leader knows of
	Findings  finding.List // whatever else is wrong
}

// FolderStatus is what a state folder holds.
type FolderStatus struct {
	Dir        string
	InUse      bool // by a running server
	Held       bool // it has had a record, whether or not it has one now
	Membership Membership
	Record     *RecordStatus // nil without one
}

// RecordStatus is one replica's copy of the record, with every entry of its log applied.
type RecordStatus struct {
	Format    int
	System    string
	SystemID  string
	Self      string // a replica id
	Replicas  []Replica
	Term      uint64
	LastIndex uint64
	Members   []Member
}

// SystemID is that of the system that the folder belongs to, or empty.
func (f FolderStatus) SystemID() string {
	if f.Record != nil {
		return cmp.Or(f.Record.SystemID, f.Membership.SystemID)
	}
	return f.Membership.SystemID
}

// Address is that of the replica whose copy this is.
func (r RecordStatus) Address() string {
	for _, replica := range r.Replicas {
		if replica.ID == r.Self {
			return replica.Address
		}
	}
	return ""
}
