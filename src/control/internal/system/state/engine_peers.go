package state

// EnginePeer is what engines are told of a rank.
type EnginePeer struct {
	Rank      Rank   `json:"rank"`
	Host      string `json:"host"`
	State     State  `json:"state"`
	URI       string `json:"uri"`
	RunNumber uint64 `json:"-"` // the engine's own number for this run, if it has one
}

// PeersUpdate brings a server's list of peers up to a version. Versions grow, with gaps,
// and one version is the same list on every server.
type PeersUpdate struct {
	Version uint64
	Full    bool // the server forgets its list first
	Changed []EnginePeer
	Removed []Rank
}

// EnginePeers lists all ranks in order.
func (r *Record) EnginePeers() []EnginePeer {
	peers := make([]EnginePeer, 0, len(r.Members))
	for _, stored := range r.Members {
		m := r.Member(stored.Rank)
		peers = append(peers, EnginePeer{m.Rank, m.Hostname, m.State, m.URI, m.RunNumber})
	}
	return peers
}
