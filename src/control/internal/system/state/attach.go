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
	ReplicaRanks  []Rank // the joined ranks whose servers are replicas

	// These are of the engines that run or may be started, each value once.
	FabricIPs       []string
	LibraryVersions []string
	ControlPorts    []uint32 // of their servers
}
