package render

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
)

const inferredNote = "Providers are inferred from the drivers: no library was asked."

// Scan is the result of `network scan`, in stock DAOS's layout and JSON.
type Scan answer.Set[answer.Scan]

// Text gives one block for each group of equal hosts.
func (s Scan) Text(p *Page) {
	for _, group := range s.Groups {
		p.Heading(hostlist.FoldHosts(group.Hosts))
		scanText(p.Indented(), group.Answer)
	}
	HostErrors(s.Errors).Text(p)
}

func scanText(p *Page, scan answer.Scan) {
	if len(scan.Offers) == 0 {
		p.Line("No fabric interface was found; -v says why.")
		p.Blank()
	}
	for _, offers := range scan.ByNode() {
		var rows [][]string
		for _, o := range offers {
			rows = append(rows, []string{o.Provider, o.Interface, o.Domain, strings.Join(o.Transports, ",")})
		}
		if node := offers[0].NUMANode; node == nil {
			p.Heading("NUMA Socket unknown")
		} else {
			p.Heading(fmt.Sprint("NUMA Socket ", *node))
		}
		p.Indented().Table([]string{"Provider", "Interfaces", "Devices", "Transports"}, rows)
		p.Blank()
	}
	if len(scan.Devices) > 0 {
		deviceTable(p, scan.Devices)
	}
	if len(scan.Omissions) > 0 {
		p.Line("Left out:")
		for _, o := range scan.Omissions {
			p.Indented().Line("%s", o.Subject)
			p.Indented().Indented().Line("%s", o.Reason)
		}
		p.Blank()
	}
	if scan.Inferred {
		p.Line(inferredNote)
		p.Blank()
	}
}

func deviceTable(p *Page, devices []answer.Device) {
	var rows [][]string
	for _, d := range devices {
		var rate, mtu, node string
		if d.RateGbps > 0 {
			rate = fmt.Sprintf("%g Gb/s", d.RateGbps)
		}
		if d.MTU > 0 {
			mtu = fmt.Sprint(d.MTU)
		}
		if d.NUMANode != nil {
			node = fmt.Sprint(*d.NUMANode)
		}
		addresses := strings.Join(d.Addresses, ",")
		rows = append(rows, []string{d.Interface, d.RDMAPort, d.LinkLayer, d.State, rate, mtu, addresses, node, d.Driver})
	}
	p.Table([]string{"Interface", "RDMA Port", "Link Layer", "State", "Rate", "MTU", "Address", "NUMA", "Driver"}, rows)
	p.Blank()
}

// The names of these fields are stock dmg's.
type (
	scanJSON struct {
		HostErrors  map[string]string `json:"host_errors"`
		HostFabrics map[string]fabricSetJSON
	}
	fabricSetJSON struct {
		HostFabric fabricJSON
		HostSet    string
	}
	fabricJSON struct {
		Interfaces   []interfaceJSON
		Providers    []string
		NumaCount    int
		CoresPerNuma int
		Inferred     bool              `json:",omitempty"`
		Devices      []answer.Device   `json:",omitempty"`
		Omissions    []answer.Omission `json:",omitempty"`
	}
	interfaceJSON struct {
		Provider    string
		Device      string
		NumaNode    int
		Priority    uint32
		NetDevClass host.Class
		Domain      string
		Transports  []string
		NumaUnknown bool `json:",omitempty"`
	}
)

// MarshalJSON gives stock dmg's document, with our additions.
func (s Scan) MarshalJSON() ([]byte, error) {
	doc := scanJSON{HostErrors: HostErrors(s.Errors).Folded(), HostFabrics: map[string]fabricSetJSON{}}
	for _, group := range s.Groups {
		fabric := newFabricJSON(group.Answer)
		content, err := json.Marshal(fabric)
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(content) // a weaker hash would let one host replace another's group
		key := strconv.FormatUint(binary.BigEndian.Uint64(sum[:]), 10)
		doc.HostFabrics[key] = fabricSetJSON{HostFabric: fabric, HostSet: hostlist.Fold(group.Hosts)}
	}
	return json.Marshal(doc)
}

func newFabricJSON(scan answer.Scan) fabricJSON {
	fabric := fabricJSON{
		Interfaces:   []interfaceJSON{},
		Providers:    []string{},
		NumaCount:    scan.NUMANodes,
		CoresPerNuma: scan.CoresPerNode,
		Inferred:     scan.Inferred,
		Devices:      scan.Devices,
		Omissions:    scan.Omissions,
	}
	for _, o := range scan.Offers {
		entry := interfaceJSON{
			Provider:    o.Provider,
			Device:      o.Interface,
			Priority:    o.Priority,
			NetDevClass: o.Class,
			Domain:      o.Domain,
			Transports:  append([]string{}, o.Transports...),
			NumaUnknown: o.NUMANode == nil,
		}
		if o.NUMANode != nil {
			entry.NumaNode = *o.NUMANode
		}
		fabric.Interfaces = append(fabric.Interfaces, entry)
		fabric.Providers = append(fabric.Providers, o.Provider)
	}
	slices.Sort(fabric.Providers)
	fabric.Providers = slices.Compact(fabric.Providers)
	return fabric
}
