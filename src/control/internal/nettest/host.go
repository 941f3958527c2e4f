package nettest

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// MaxPorts is the most ports, and the most engines, that one host can have in a test.
const MaxPorts = 256

// Host is what a host says of itself when a test begins.
type Host struct {
	Name string
	// Machine is equal for hosts that share their CPUs, such as containers. Stack is equal if they share addresses too.
	Machine, Stack string
	Ports          []Port
	Engines        []Engine
	DownLinks      []Port // that were passed over when the host chose its engines without a config
	IsolatedRails  bool   // fabric.isolated_rails
	NetOnly        bool   // fabric.net_only_addresses
	Findings       finding.List

	Error string // why it took no part, or dropped out
}

// HasInterface tells whether an interface belongs to one of the host's ports.
func (h *Host) HasInterface(name string) bool {
	return slices.ContainsFunc(h.Ports, func(p Port) bool { return p.Interface == name })
}

// Fault is the error that kept a port out of the host's plan, or nil.
func (h *Host) Fault(p *Port) *finding.Finding {
	for i, f := range h.Findings {
		if f.Severity == finding.Error && f.Interface == p.Name() {
			return &h.Findings[i]
		}
	}
	return nil
}

// Port is one wire that a host's engines use.
type Port struct {
	topology.Port
	Device    string // the library's name for it
	Provider  string
	LinkLayer host.LinkLayer
	Emulated  bool    // Soft-RoCE
	RateMBs   float64 // 0 if unknown
	MTU       int
	MAC       string
	Down      string // such as "no carrier"
	// StrictPath is set if rp_filter drops packets whose answer would leave by another interface.
	StrictPath bool
	// Rival is the MAC address of another machine that answers for the port's IP address. Not every user can ask.
	Rival string

	Rail   int
	Errors counters.Change // over the whole test
}

// Name is the port as an admin knows it.
func (p *Port) Name() string { return cmp.Or(p.Interface, p.Device) }

// IP is invalid for a port without an address.
func (p *Port) IP() netip.Addr { return p.Address.Addr() }

// IsRDMA tells whether the traffic passes the kernel's IP stack by.
func (p *Port) IsRDMA() bool { return p.RDMA.Device != "" }

// Engine is one planned engine, whether it runs or not.
type Engine struct {
	Index      int   // in its host's config
	Ports      []int // indexes of the host's Ports: its own, then its other rails
	ListenPort int   // fabric_iface_port; 0 if it has none
	Spreads    bool  // its library can spread puts and gets over rails
	OneDevice  bool  // it opens only one of its ports, because D_DOMAIN is set

	Rank     state.Rank
	Selected bool // it takes part
}

// Record is all that a test observed. The result is a pure function of it.
type Record struct {
	Options      Options
	Hosts        []Host
	Absent       []Rank // that take no part
	Unjoined     []string
	Measurements []Measurement
	Interrupted  bool // the user ended the test early
}

// Port is the port that e names.
func (r *Record) Port(e End) *Port { return &r.Hosts[e.Host].Ports[e.Port] }

// Engine is the engine that e names.
func (r *Record) Engine(e End) *Engine { return &r.Hosts[e.Host].Engines[e.Engine] }

// Local tells whether traffic between two ends stays within one host.
func (r *Record) Local(ends [2]End) bool {
	a, b := &r.Hosts[ends[0].Host], &r.Hosts[ends[1].Host]
	return a == b || a.Stack != "" && a.Stack == b.Stack
}

// EngineEnd is an engine as planned, with all its rails.
func (r *Record) EngineEnd(host, engine int) End {
	ports := r.Hosts[host].Engines[engine].Ports
	return End{Host: host, Engine: engine, Port: ports[0], Multirail: len(ports) > 1}
}

// PortEnd is a port alone, under the settings of an engine that uses it. It is false if no such engine takes part.
func (r *Record) PortEnd(host, port int) (End, bool) {
	end, found := End{Host: host, Port: port}, false
	for i, e := range r.Hosts[host].Engines {
		for place, used := range e.Ports {
			switch {
			case used != port || !e.Selected:
			case place == 0:
				return End{Host: host, Engine: i, Port: port}, true
			case !found:
				end.Engine, found = i, true
			}
		}
	}
	return end, found
}

// RailsIsolated tells whether the flag or a config says that rails are not meant to reach each other.
func (r *Record) RailsIsolated() bool {
	for i := range r.Hosts {
		if r.Hosts[i].IsolatedRails {
			return true
		}
	}
	return r.Options.IsolatedRails
}
