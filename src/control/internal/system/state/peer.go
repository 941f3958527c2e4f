package state

// Limits on a report, which every replica has to store.
const (
	MaxText   = 2 << 10
	MaxReport = 1 << 20
)

// Orders is the leader's answer to a report.
type Orders struct {
	Instance string  // of the report that this answers
	Engines  []Order // by engine index
	Refusal  string  // why no engine may start
	Holders  string  // the replicas, in words that tell this system from others of its name
}

// PeerStatus is what a replica says of itself to a server that looks for the leader.
type PeerStatus struct {
	Leading  bool
	Leader   string // empty if it knows of none
	Replicas []string
}

// Standing is what a server knows of its place in the system. It is empty until its first try to join has ended.
type Standing struct {
	Holders   string   // as in Orders
	NoSession string   // why it has no session with a leader
	Unjoined  []string // replicas that have never joined, which only the leader knows of
}
