package nettest

import (
	"net/netip"
	"time"
)

// The coordinator sends each host a heartbeat. A host that hears none for the time of a lease ends its endpoints, and
// either side gives the other up after the session's timeout.
const (
	HeartbeatInterval = 500 * time.Millisecond
	Lease             = 1750 * time.Millisecond
	SessionTimeout    = 10 * time.Second
)

// Role is what an endpoint is started for.
type Role string

// The roles.
const (
	Exchange Role = "exchange" // payloads with one peer
	Listen   Role = "listen"   // on the engine's port
	Knock    Role = "knock"    // at another engine's port
)

// CPUShare divides the CPUs between two endpoints of one machine, which would otherwise take turns on one of them.
type CPUShare int

// The shares.
const (
	AllCPUs CPUShare = iota
	FirstHalf
	SecondHalf
)

// Start asks a host for an endpoint.
type Start struct {
	Role    Role
	End     End    // without Host
	Seed    uint64 // equal for both ends; it marks their messages and makes their payloads
	Size    int
	Timeout time.Duration
	Ports   PortRange
	CPUs    CPUShare
}

// Step is one thing for an endpoint to do. Its peer gets the matching step at the same time.
type Step struct {
	// Connect to Peer, or knock at Target, or move payloads with Operation.
	Peer      []byte
	PeerKey   []byte
	Target    netip.AddrPort
	Operation Operation

	Leads    bool // this end starts each exchange and keeps the time
	Duration time.Duration
}

// Outcome is an endpoint's answer to a Start or a Step.
type Outcome struct {
	Failure Failure

	// After a Start.
	FullAddress, NetAddress, Key []byte
	OneSided                     bool
	Listener                     Listener
	ListenPort                   uint16

	// After a Step. Only the leading end has the first two.
	LatencyUS float64
	Speed     Speed
	Lanes     []string
	Sockets   Sockets
	Devices   []Device // added by the host
}

// MaxProbes is the most packets of one Probe. They all fit in the receiver's socket.
const MaxProbes = 64

// MaxPacket is the largest probe, headers included.
const MaxPacket = 65535

// Probe asks a host to send plain UDP packets from a port. One without packets looks up the route.
type Probe struct {
	Target netip.AddrPort
	Small  int           // so many small packets,
	Sizes  []int         // and a few of each of these sizes, headers included
	TCP    time.Duration // if set, also connect to Target within this time
}

// Arrivals is the probes that have reached a port since it was last asked.
type Arrivals struct {
	Small     int
	Largest   int
	Interface string
}
