// Package provider knows what each provider name means and which devices of a host serve it.
package provider

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// Library is the code that moves a provider's bytes.
type Library string

// Each is also the part of a provider's name before the plus.
const (
	UCX       Library = "ucx"
	Libfabric Library = "ofi"
	Builtin   Library = "builtin"
)

// Component is one of the two kinds of network that Railyard scans.
type Component string

// IB is everything reached through verbs: InfiniBand, RoCE, EFA and Omni-Path.
const (
	IB  Component = "ib"
	TCP Component = "tcp"
)

// Provider is a way to use the fabric, under its one canonical name.
type Provider struct {
	Name      string
	Component Component // empty for ucx+all, where the interface decides
	// Priority is only reported, in the scan's reply, as stock DAOS does. The order of the table decides choices.
	Priority uint32
	EFAOnly  bool // it runs on no other device
	// NotInStock is set if stock DAOS does not have the provider.
	NotInStock bool

	// generated says which kinds of generated config may get the provider unasked.
	generated target

	// uses holds the library's transports that may carry data; nil is any.
	// Of several, as in ucx+rc,ud, each needs one of its own on the device.
	uses [][]string
	// helpers only set up connections. UCX adds them to an alias, but not to a transport's own name.
	helpers []string
}

// target is a set of the programs that a config can be generated for.
type target uint8

const (
	forRailyard target = 1 << iota
	forStock
	forBoth = forRailyard | forStock
)

func anyOf(transports ...string) [][]string { return [][]string{transports} }

var (
	udMlx5  = []string{"ud_mlx5"}
	udVerbs = []string{"ud_verbs"}
	udAny   = []string{"ud_mlx5", "ud_verbs"}
)

// table serves the scan, the config and the start. Its order is the one order of preference.
var table = []Provider{
	{Name: "ofi+efa", Component: IB, Priority: 1, EFAOnly: true, NotInStock: true, generated: forRailyard,
		uses: anyOf("efa")},
	{Name: "ucx+all", Priority: 99, generated: forRailyard}, // stock DAOS's scan finds nothing for it
	{Name: "ucx+ib", Component: IB},
	{Name: "ucx+dc", Component: IB, uses: anyOf("dc_mlx5"), helpers: udMlx5},
	{Name: "ucx+dc_x", Component: IB, generated: forStock, uses: anyOf("dc_mlx5"), helpers: udMlx5},
	{Name: "ucx+dc_mlx5", Component: IB, uses: anyOf("dc_mlx5"), helpers: udMlx5},
	{Name: "ucx+rc", Component: IB, generated: forStock, uses: anyOf("rc_mlx5", "rc_verbs"), helpers: udAny},
	{Name: "ucx+rc_v", Component: IB, uses: anyOf("rc_verbs"), helpers: udVerbs},
	{Name: "ucx+rc_verbs", Component: IB, uses: anyOf("rc_verbs"), helpers: udVerbs},
	{Name: "ucx+rc_x", Component: IB, uses: anyOf("rc_mlx5"), helpers: udMlx5},
	{Name: "ucx+rc_mlx5", Component: IB, uses: anyOf("rc_mlx5"), helpers: udMlx5},
	{Name: "ucx+ud", Component: IB, generated: forStock, uses: anyOf("ud_mlx5", "ud_verbs")},
	{Name: "ucx+ud_v", Component: IB, uses: anyOf("ud_verbs")},
	{Name: "ucx+ud_verbs", Component: IB, uses: anyOf("ud_verbs")},
	{Name: "ucx+ud_x", Component: IB, uses: anyOf("ud_mlx5")},
	{Name: "ucx+ud_mlx5", Component: IB, uses: anyOf("ud_mlx5")},
	{Name: "ucx+srd", Component: IB, EFAOnly: true, uses: anyOf("srd")},
	{Name: "ofi+verbs;ofi_rxm", Component: IB, Priority: 1, generated: forBoth, uses: anyOf("verbs;ofi_rxm")},
	{Name: "ucx+tcp", Component: TCP, Priority: 25, generated: forBoth, uses: anyOf("tcp")},
	{Name: "ofi+tcp", Component: TCP, Priority: 26, generated: forBoth, uses: anyOf("tcp")},
	{Name: "ofi+tcp;ofi_rxm", Component: TCP, Priority: 27, generated: forBoth, uses: anyOf("tcp;ofi_rxm")},
	{Name: "builtin+tcp", Component: TCP, Priority: 100, NotInStock: true, generated: forRailyard, uses: anyOf("tcp")},
}

// synonyms are other spellings of a row of the table, as in DAOS.
var synonyms = map[string]string{"ucx": "ucx+ud_x", "ofi+verbs": "ofi+verbs;ofi_rxm"}

var retired = []string{"ofi+sockets", "ofi+socket", "ofi+psm2", "ofi+gni"}

// foreign providers are real, but neither ib nor tcp.
var foreign = []string{
	"sm", "na+sm", "ofi+cxi", "ofi+opx", "ofi+shm", "ofi+psm3", "ofi+udp",
	"ucx+self", "ucx+sm", "ucx+shm", "ucx+mm", "ucx+posix", "ucx+sysv", "ucx+cma", "ucx+knem", "ucx+xpmem",
	"ucx+cuda", "ucx+cuda_copy", "ucx+cuda_ipc", "ucx+gdr_copy",
	"ucx+rocm", "ucx+rocm_copy", "ucx+rocm_ipc", "ucx+ze", "ucx+ugni",
}

// All lists every provider, best first.
func All() []Provider { return slices.Clone(table) }

// Preferred lists the providers that `config generate` tries, best first.
func Preferred(stock bool) []Provider {
	if !stock {
		return slices.DeleteFunc(All(), func(p Provider) bool { return p.generated&forRailyard == 0 })
	}
	providers := slices.DeleteFunc(All(), func(p Provider) bool { return p.generated&forStock == 0 })
	// DAOS's guide has libfabric for tcp, so UCX's comes last there.
	i := slices.IndexFunc(providers, func(p Provider) bool { return p.Component == TCP && p.Library() == UCX })
	return slices.Concat(providers[:i], providers[i+1:], providers[i:i+1])
}

// Suits reports whether DAOS's guide has p for the port, which may be nil. On Omni-Path it has only libfabric: tcp on
// Intel's cards, and verbs as well on the later ones by Cornelis.
func (p Provider) Suits(port *host.Port) bool {
	if port == nil || !port.OmniPath() {
		return true
	}
	return p.Library() != UCX && (p.Component == TCP || port.Hardware.Vendor != host.VendorIntel)
}

// Library is the library that p needs.
func (p Provider) Library() Library {
	library, _, _ := strings.Cut(p.Name, "+")
	return Library(library)
}

// AnyTransport reports whether p leaves the choice of transports to its library, as ucx+all and ucx+ib do.
func (p Provider) AnyTransport() bool { return p.uses == nil }

// RXM reports whether p runs under libfabric's reliable-datagram layer.
func (p Provider) RXM() bool { return strings.HasSuffix(p.Name, ";ofi_rxm") }

// Selector is the value of UCX_TLS or FI_PROVIDER that selects p.
func (p Provider) Selector() string {
	_, selector, _ := strings.Cut(p.Name, "+")
	words := strings.Split(selector, ",")
	for _, word := range words { // as they were: range does not see the appended ones
		row, _ := lookup("ucx+" + word)
		if len(row.helpers) > 0 && slices.Contains(row.uses[0], word) && !slices.Contains(words, row.helpers[0]) {
			words = append(words, row.helpers[0])
		}
	}
	return strings.Join(words, ",")
}

// pick returns those of a device's transports that p would use, or nil if they are not enough.
func (p Provider) pick(offered []string) []string {
	if p.uses == nil {
		return offered
	}
	for _, choice := range p.uses {
		if !overlap(choice, offered) {
			return nil
		}
	}
	usesRC := overlap(slices.Concat(p.uses...), []string{"rc_mlx5", "rc_verbs"})
	if usesRC && !overlap(p.helpers, offered) {
		return nil // RC cannot connect without UD
	}
	wanted := append(slices.Concat(p.uses...), p.helpers...)
	return slices.DeleteFunc(slices.Clone(offered), func(t string) bool { return !slices.Contains(wanted, t) })
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}

func lookup(name string) (Provider, bool) {
	i := slices.IndexFunc(table, func(p Provider) bool { return p.Name == name })
	if i < 0 {
		return Provider{}, false
	}
	return table[i], true
}
