// Package state is the system record as a pure state machine: the contract
// that all hosts share, the servers, and the rank and state of each engine.
//
// The JSON names of its types are the format of the record on disk.
package state

import (
	"net"
	"strconv"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
)

// State is where a rank is in its life, under stock DAOS's name for it.
type State string

// Unresponsive is only ever shown: the record keeps the last state that the server reported.
const (
	Starting      State = "starting"
	Joined        State = "joined"
	Stopping      State = "stopping"
	Stopped       State = "stopped"
	Excluded      State = "excluded" // no longer AdminExcluded, and not started since
	Errored       State = "errored"
	Unresponsive  State = "unresponsive"
	AdminExcluded State = "adminexcluded"
)

// Mask is the state's bit in stock DAOS's state mask, or 0 for an unknown state.
func (s State) Mask() uint32 { return masks[s] }

var masks = map[State]uint32{
	Starting: 0x2, Joined: 0x8, Stopping: 0x10, Stopped: 0x20,
	Excluded: 0x40, Errored: 0x80, Unresponsive: 0x100, AdminExcluded: 0x200,
}

// runs reports whether the engine is allowed to run.
func (s State) runs() bool { return s == Starting || s == Joined }

// active reports whether the engine may be on the fabric.
func (s State) active() bool { return s.runs() || s == Stopping }

// Engine is what a server knows of one of its engines.
type Engine struct {
	Interface string `json:"interface,omitempty"`
	FabricIP  string `json:"fabric_ip,omitempty"` // the planned address with its prefix length, if it has one
	State     State  `json:"state"`
	Reason    string `json:"reason,omitempty"`
	Restarts  uint32 `json:"restarts,omitempty"` // since the launch
	URI       string `json:"uri,omitempty"`

	// LibraryVersion is that of the UCX or libfabric that its plan was made with.
	LibraryVersion string `json:"library_version,omitempty"`

	// Stuck says why a process of its last run has not ended. It outlasts any order to stop.
	Stuck string `json:"stuck,omitempty"`

	// RunNumber is the engine's own number for this run, if its peers need one: daos_engine's incarnation.
	// Such an engine's address is recorded while it is still starting.
	RunNumber uint64 `json:"run_number,omitempty"`

	// Launch names the order to start that this status follows from, so that
	// a late report cannot be taken for news of a later launch.
	Launch uint64 `json:"launch,omitempty"`
}

// Member is an engine with its place in the system.
type Member struct {
	Engine
	Rank        Rank      `json:"rank"`
	UUID        string    `json:"uuid"`
	Incarnation uint64    `json:"incarnation"` // how often the engine was started
	Server      string    `json:"server"`      // control address and port
	Hostname    string    `json:"hostname"`
	Index       int       `json:"index"` // in the server's list of engines
	Updated     time.Time `json:"updated"`
	Queued      bool      `json:"queued,omitempty"` // starts as soon as its server's contract is the system's
	Forced      bool      `json:"forced,omitempty"` // this launch is to end without a grace period

	// Decided grows each time that an administrator excludes the rank or clears that.
	Decided         uint64 `json:"decided,omitempty"`
	StopUnconfirmed bool   `json:"stop_unconfirmed,omitempty"` // the engine may run although its state says not
	ServerID        string `json:"-"`

	// Record.Member fills in the rest.
	MayRun        bool   `json:"-"` // by the last report, the engine may be on the fabric
	Retired       bool   `json:"-"` // the engine was taken out of its server's config
	OnReplica     bool   `json:"-"`
	ServerDown    bool   `json:"-"`
	ServerVersion string `json:"-"`
}

// IP is the host's part of the control address. Unlike the hostname, two hosts cannot share it.
func (m Member) IP() string {
	ip, _, _ := net.SplitHostPort(m.Server)
	return ip
}

// Port is the other part of the control address.
func (m Member) Port() uint32 {
	_, text, _ := net.SplitHostPort(m.Server)
	port, _ := strconv.ParseUint(text, 10, 16)
	return uint32(port)
}

// Host is what a server says of itself.
type Host struct {
	ID       string            `json:"id,omitempty"` // stays when its address changes; see Record.Identify
	Server   string            `json:"server"`       // control address and port
	Hostname string            `json:"hostname"`
	Replica  string            `json:"replica,omitempty"`  // its replica id, if it is one
	Endpoint string            `json:"endpoint,omitempty"` // how it is or would be listed as a replica
	Version  string            `json:"version,omitempty"`  // of its program
	Instance string            `json:"instance"`           // differs for each run of the server
	Contract contract.Contract `json:"contract,omitempty"` // empty without engines
}

// Report is a server's whole state. Its first report is its join.
type Report struct {
	Host
	Engines []Engine `json:"engines,omitempty"`
	Leaving bool     `json:"leaving,omitempty"` // the server has stopped its engines and is about to exit

	// From the server's Membership.
	Claims   []Claim `json:"claims,omitempty"`
	NextRank Rank    `json:"next_rank,omitempty"`
}

// Order is what a server must do with one engine.
type Order struct {
	Rank   Rank
	Launch uint64
	Run    bool
	Kill   bool
}
