package state

import "github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"

// AttachInfo tells a client where the joined ranks are and which settings to reach them with.
type AttachInfo struct {
	System        string
	Version       uint64 // of the record
	ServerVersion string // of the leader's program
	Contract      contract.Contract
	ClientEnv     []string // the leader's client_env_vars, less the shared settings
	Members       []Member
	FabricIPs     []string // of every engine that runs or may be started, each once
	ReplicaRanks  []Rank   // the joined ranks whose servers are replicas
}
