package nettest

import "github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"

// End is one side of a pair. Its fields are indexes into a Record.
type End struct {
	Host, Engine, Port int
	// Multirail opens all of the engine's rails, of which Port is the engine's own. Otherwise Port alone is opened.
	Multirail bool
}

// Purpose is what a pair is meant to show.
type Purpose int

// The purposes.
const (
	TestPorts    Purpose = iota // that two ports of one rail carry traffic, and how fast
	TestEngines                 // that two engines work together as planned
	TestListener                // that the first end can connect to the engine's port of the second
)

// Pair is one piece of work for two hosts.
type Pair struct {
	Purpose Purpose
	Ends    [2]End
	Alone   bool // no other pair runs meanwhile
}

// Measurement is what was observed of a pair. Arrays have one entry for each end.
type Measurement struct {
	Pair
	Failure Failure
	Flows   [2]Flow // from that end to the other
	Paths   [2]Path // from that end to the other

	// These are for TestListener.
	Listener   Listener
	ListenPort int
}

// FailureKind says what ended a pair. The zero value is none.
type FailureKind string

// The kinds of failure.
const (
	WouldNotOpen FailureKind = "would-not-open"
	Crashed      FailureKind = "crashed"
	NoAnswer     FailureKind = "no-answer"
	Refused      FailureKind = "refused" // the library gave an error
	Corrupted    FailureKind = "corrupted"
	HostLost     FailureKind = "host-lost"   // its control connection failed
	Interrupted  FailureKind = "interrupted" // its host heard nothing from dmg for too long
	NotTried     FailureKind = "not-tried"   // a port of it was already known to be broken
)

// Failure is why a pair did not finish.
type Failure struct {
	Kind      FailureKind
	Side      int // the end that reported it
	Message   string
	Connected bool // small messages had passed both ways
}

// Failed is false for the zero value.
func (f Failure) Failed() bool { return f.Kind != "" }

// Operation is how payloads move.
type Operation string

// A provider without puts and gets uses messages.
const (
	Put     Operation = "put"
	Get     Operation = "get"
	Message Operation = "message"
)

// Flow is the traffic in one direction.
type Flow struct {
	LatencyUS float64
	Transfers []Transfer
	// These describe the sender's endpoint.
	Lanes        []string
	NetOnly      bool // it got the receiver's net-only address
	AddressBytes int
	Sockets      Sockets
}

// Transfer is a run of payloads that one operation moved.
type Transfer struct {
	Operation Operation
	Speed
	Sender, Receiver []Device // what each host's counters saw meanwhile
}

// Speed is how fast a Transfer went.
type Speed struct {
	Bytes   uint64
	Seconds float64 // from start to end, with the time for checking payloads
	MBs     float64 // the median of its bursts
	// UnhinderedMBs is MBs without the time that either endpoint waited for a CPU. The link is no faster than this.
	UnhinderedMBs float64
}

// Device is an interface or RDMA port, and what it carried for all programs together.
type Device struct {
	Name string
	counters.Traffic
}

// Sockets sums up an endpoint's own TCP connections, which other traffic cannot disturb.
type Sockets struct {
	Interface            string // that the busiest one leaves by
	Packets, Retransmits uint64
}

// Path is what the kernel and the probes say of the way from one port to another. It explains a pair's result.
type Path struct {
	Route
	// Sent small UDP packets, of which Received arrived, on the interface Arrival.
	Sent, Received int
	Arrival        string
	// MTU is the largest packet that both ports send, and Largest the largest that arrived.
	MTU, Largest int
	TCP          bool // a plain TCP connection was made; only tried for a pair that failed
}

// Route is the sender's side of a Path.
type Route struct {
	Known     bool
	Interface string // empty if there is no route
	Gateway   string
	NextMAC   string // of the peer or the gateway; empty if it has not answered
}

// Listener says who listened on an engine's port.
type Listener string

// Only the first two are connected to.
const (
	ByEndpoint  Listener = "endpoint"
	ByEngine    Listener = "engine" // the built-in one
	HeldByOther Listener = "held"   // another program holds the port
	LeftToStock Listener = "stock"  // a stock daos_server runs, and may want the port
	NoListener  Listener = "none"   // the provider or the engine has no such port
)

// Answered tells whether a TestListener pair connected.
func (m *Measurement) Answered() bool {
	return !m.Failure.Failed() && (m.Listener == ByEndpoint || m.Listener == ByEngine)
}

// Best is the faster of the flow's operations, since a provider may only emulate one of them.
func (f *Flow) Best() *Transfer {
	var best *Transfer
	for i := range f.Transfers {
		if best == nil || f.Transfers[i].MBs > best.MBs {
			best = &f.Transfers[i]
		}
	}
	return best
}
