package answer

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// AllProviders asks a scan for every provider.
const AllProviders = "all"

// ScanRequest says what a scan lists.
type ScanRequest struct {
	Provider string   // a name, AllProviders, or empty for the config's
	Exclude  []string // interfaces
	Verbose  bool     // also list the devices, and why anything was left out
	Rescan   bool     // ask the libraries afresh
}

// Scan is each provider on each interface of one host.
type Scan struct {
	Offers       []Offer
	NUMANodes    int
	CoresPerNode int
	Inferred     bool // the providers follow from the drivers; no library was asked
	Devices      []Device
	Omissions    []Omission
}

// Offer is one provider on one interface.
type Offer struct {
	Provider   string
	Interface  string
	NUMANode   *int   // nil if unknown
	Priority   uint32 // the lowest wins
	Class      host.Class
	Domain     string // the device name that the provider opens
	Transports []string
}

// Device is an interface and the hardware behind it. What is unknown is empty.
type Device struct {
	Interface string   `json:"interface,omitempty"`
	RDMAPort  string   `json:"rdma_port,omitempty"`
	LinkLayer string   `json:"link_layer,omitempty"`
	State     string   `json:"state,omitempty"`
	RateGbps  float64  `json:"rate_gbps,omitempty"`
	MTU       int      `json:"mtu,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	NUMANode  *int     `json:"numa_node,omitempty"`
	Driver    string   `json:"driver,omitempty"`
}

// Omission is a device, rail or provider that the scan left out.
type Omission struct {
	Subject string `json:"subject,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

// Normalize sorts the offers by NUMA node and drops repeats, so that equal hosts give equal scans.
// A stock server's order changes from call to call.
func (s *Scan) Normalize() {
	slices.SortFunc(s.Offers, func(a, b Offer) int {
		if order := cmp.Or(cmp.Compare(a.nodeOrder(), b.nodeOrder()), strings.Compare(a.Provider, b.Provider)); order != 0 {
			return order
		}
		return cmp.Or(text.CompareNames(a.Interface, b.Interface), cmp.Compare(a.Priority, b.Priority))
	})
	s.Offers = slices.CompactFunc(s.Offers, func(a, b Offer) bool {
		return a.Provider == b.Provider && a.Interface == b.Interface
	})
}

// ByNode cuts the offers of a normalized scan into one list for each NUMA node.
func (s *Scan) ByNode() [][]Offer {
	var nodes [][]Offer
	start := 0
	for i := range s.Offers {
		if i+1 == len(s.Offers) || s.Offers[i+1].nodeOrder() != s.Offers[i].nodeOrder() {
			nodes = append(nodes, s.Offers[start:i+1])
			start = i + 1
		}
	}
	return nodes
}

// nodeOrder puts an unknown node last.
func (o Offer) nodeOrder() int {
	if o.NUMANode == nil {
		return math.MaxInt
	}
	return *o.NUMANode
}
