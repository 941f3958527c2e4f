// Package attach holds what a system tells its clients.
package attach

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// Info is a system's answer. The JSON names are stock DAOS's, up to Build.
type Info struct {
	System       string   `json:"sys"`
	Ranks        []Rank   `json:"rank_uris"` // the joined ones, in order
	ReplicaRanks []uint32 `json:"ms_ranks"`
	Hint         Hint     `json:"client_net_hint"`
	Build        Build    `json:"build_info"`

	// Stock servers send none of these.
	Contract  contract.Contract `json:"contract,omitempty"`
	FabricIPs []string          `json:"fabric_ips,omitempty"` // with prefix lengths; those of stopped engines too

	LibraryVersions []string `json:"library_versions,omitempty"` // of the engines' UCX or libfabric
	ControlPorts    []uint32 `json:"control_ports,omitempty"`    // of the engines' servers

	// From is the address of the server that answered.
	From netip.Addr `json:"answered_by,omitzero"`
}

// Rank is where one engine listens.
type Rank struct {
	Rank     uint32 `json:"rank"`
	URI      string `json:"uri"`
	Contexts uint32 `json:"num_ctxs"`
}

// Hint is the settings that stock DAOS's clients know of.
type Hint struct {
	Provider string     `json:"provider"`
	Timeout  uint32     `json:"crt_timeout"`
	Class    host.Class `json:"net_dev_class"`
	SRX      int32      `json:"srv_srx_set"` // -1 if unset
	Env      []string   `json:"env_vars"`    // NAME=value
}

// Build is the release of the server.
type Build struct {
	Major uint32 `json:"major"`
	Minor uint32 `json:"minor"`
	Patch uint32 `json:"patch"`
	Tag   string `json:"tag,omitempty"`
}

var linkLayers = map[host.Class]host.LinkLayer{
	host.ClassEthernet: host.Ethernet, host.ClassInfiniBand: host.InfiniBand, host.ClassLoopback: host.Loopback,
}

// Known returns the system's contract, and whether that is all of it. A stock server tells only what its hint holds.
func (i Info) Known() (c contract.Contract, whole bool) {
	if len(i.Contract) > 0 {
		return i.Contract, true
	}
	c = contract.Contract{contract.Provider: i.Hint.Provider, contract.Timeout: fmt.Sprint(i.Hint.Timeout)}
	if layer, ok := linkLayers[i.Hint.Class]; ok {
		c[contract.LinkLayer] = string(layer)
	}
	if i.Hint.SRX >= 0 {
		c[contract.SRX] = fmt.Sprint(i.Hint.SRX)
	}
	return c, false
}

// Engines lists the engines' IP addresses in order, each once. One whose netmask is unknown has the longest prefix.
func (i Info) Engines() []netip.Prefix {
	var engines []netip.Prefix
	for _, written := range i.FabricIPs {
		if address, err := netip.ParsePrefix(written); err == nil {
			engines = append(engines, address)
		}
	}
	if len(engines) == 0 {
		for _, rank := range i.Ranks {
			if addr, ok := addressIn(rank.URI); ok {
				engines = append(engines, netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
	}
	slices.SortStableFunc(engines, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	return slices.CompactFunc(engines, func(a, b netip.Prefix) bool { return a.Addr() == b.Addr() })
}

// RunsAt reports whether a joined rank listens on the address.
func (i Info) RunsAt(addr netip.Addr) bool {
	return slices.ContainsFunc(i.Ranks, func(rank Rank) bool {
		own, ok := addressIn(rank.URI)
		return ok && own == addr
	})
}

// addressIn reads a URI of Mercury's, such as ofi+tcp;ofi_rxm://10.0.0.1:31416, which is no valid URL.
func addressIn(uri string) (netip.Addr, bool) {
	where, err := netip.ParseAddrPort(uri[strings.LastIndexByte(uri, '/')+1:])
	addr := where.Addr().Unmap().WithZone("")
	return addr, err == nil && !addr.IsUnspecified()
}
