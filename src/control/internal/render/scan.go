package render

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
)

const inferredNote = "Providers are inferred from the drivers: no library was asked."

// Scan is the result of `network scan`, in stock DAOS's layout and JSON.
type Scan client.Replies[*ctl.NetworkScanResp]

// TidyScan sorts a reply and drops repeats: a stock server's order changes from call to call.
func TidyScan(reply *ctl.NetworkScanResp) error {
	slices.SortFunc(reply.Interfaces, func(a, b *ctl.FabricInterface) int {
		if c := cmp.Or(cmp.Compare(nodeOrder(a), nodeOrder(b)), strings.Compare(a.GetProvider(), b.GetProvider())); c != 0 {
			return c
		}
		return cmp.Or(text.CompareNames(a.GetDevice(), b.GetDevice()), cmp.Compare(a.GetPriority(), b.GetPriority()))
	})
	reply.Interfaces = slices.CompactFunc(reply.Interfaces, func(a, b *ctl.FabricInterface) bool {
		return a.GetProvider() == b.GetProvider() && a.GetDevice() == b.GetDevice()
	})
	return nil
}

func nodeOrder(i *ctl.FabricInterface) uint64 {
	if i.GetNumaUnknown() {
		return 1 << 32
	}
	return uint64(i.GetNumanode())
}

// Text gives one block for each group of equal hosts.
func (s Scan) Text(p *Page) {
	for _, group := range s.Groups {
		p.Heading(hostlist.FoldHosts(group.Hosts))
		scanText(p.Indented(), group.Reply)
	}
	HostErrors(s.Errors).Text(p)
}

func scanText(p *Page, reply *ctl.NetworkScanResp) {
	interfaces := reply.GetInterfaces()
	if len(interfaces) == 0 {
		p.Line("No fabric interface was found; -v says why.")
		p.Blank()
	}
	for len(interfaces) > 0 {
		first, rows := interfaces[0], [][]string(nil)
		for ; len(interfaces) > 0 && nodeOrder(interfaces[0]) == nodeOrder(first); interfaces = interfaces[1:] {
			i := interfaces[0]
			rows = append(rows, []string{i.GetProvider(), i.GetDevice(), i.GetDomain(), strings.Join(i.GetTransports(), ",")})
		}
		if first.GetNumaUnknown() {
			p.Heading("NUMA Socket unknown")
		} else {
			p.Heading(fmt.Sprint("NUMA Socket ", first.GetNumanode()))
		}
		p.Indented().Table([]string{"Provider", "Interfaces", "Devices", "Transports"}, rows)
		p.Blank()
	}
	if len(reply.GetDevices()) > 0 {
		deviceTable(p, reply.GetDevices())
	}
	if len(reply.GetOmissions()) > 0 {
		p.Line("Left out:")
		for _, o := range reply.GetOmissions() {
			p.Indented().Line("%s", o.GetSubject())
			p.Indented().Indented().Line("%s", o.GetReason())
		}
		p.Blank()
	}
	if reply.GetInferred() {
		p.Line(inferredNote)
		p.Blank()
	}
}

func deviceTable(p *Page, devices []*ctl.Device) {
	var rows [][]string
	for _, d := range devices {
		var rate, mtu, node string
		if d.GetRateGbps() > 0 {
			rate = fmt.Sprintf("%g Gb/s", d.GetRateGbps())
		}
		if d.GetMtu() > 0 {
			mtu = fmt.Sprint(d.GetMtu())
		}
		if d.NumaNode != nil {
			node = fmt.Sprint(d.GetNumaNode())
		}
		rows = append(rows, []string{d.GetInterface(), d.GetRdmaPort(), d.GetLinkLayer(), d.GetState(), rate, mtu, strings.Join(d.GetAddresses(), ","), node, d.GetDriver()})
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
		NumaCount    int32
		CoresPerNuma int32
		Inferred     bool            `json:",omitempty"`
		Devices      []*ctl.Device   `json:",omitempty"`
		Omissions    []*ctl.Omission `json:",omitempty"`
	}
	interfaceJSON struct {
		Provider, Device                string
		NumaNode, Priority, NetDevClass uint32
		Domain                          string
		Transports                      []string
		NumaUnknown                     bool `json:",omitempty"`
	}
)

// MarshalJSON gives stock dmg's document, with our additions.
func (s Scan) MarshalJSON() ([]byte, error) {
	doc := scanJSON{HostErrors(s.Errors).Folded(), map[string]fabricSetJSON{}}
	for _, group := range s.Groups {
		r := group.Reply
		fabric := fabricJSON{[]interfaceJSON{}, []string{}, r.GetNumacount(), r.GetCorespernuma(), r.GetInferred(), r.GetDevices(), r.GetOmissions()}
		for _, i := range r.GetInterfaces() {
			fabric.Providers = append(fabric.Providers, i.GetProvider())
			fabric.Interfaces = append(fabric.Interfaces, interfaceJSON{
				i.GetProvider(), i.GetDevice(), i.GetNumanode(), i.GetPriority(), i.GetNetdevclass(),
				i.GetDomain(), append([]string{}, i.GetTransports()...), i.GetNumaUnknown(),
			})
		}
		slices.Sort(fabric.Providers)
		fabric.Providers = slices.Compact(fabric.Providers)
		content, err := proto.MarshalOptions{Deterministic: true}.Marshal(r)
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(content) // a weaker hash would let one host replace another's group
		doc.HostFabrics[strconv.FormatUint(binary.BigEndian.Uint64(sum[:]), 10)] = fabricSetJSON{fabric, hostlist.Fold(group.Hosts)}
	}
	return json.Marshal(doc)
}
