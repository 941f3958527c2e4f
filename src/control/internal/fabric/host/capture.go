package host

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const flagUp = 0x1 // IFF_UP

// ipLink is one entry of `ip -j addr`.
type ipLink struct {
	Name string `json:"ifname"`
	Info struct {
		Kind string `json:"info_kind"`
	} `json:"linkinfo"` // with ip -d
	Addresses []struct {
		Local     netip.Addr `json:"local"`
		Bits      int        `json:"prefixlen"`
		Label     string     `json:"label"`
		DADFailed bool       `json:"dadfailed"`
	} `json:"addr_info"`
}

// treeLinks learns from a captured tree what netlink tells of a live host.
func treeLinks(root dir) (links []Interface, addressesKnown bool, err error) {
	var listed []ipLink
	if err := readIPAddr(root.fsys, &listed); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, fmt.Errorf("ip-addr.json: %w; write it again with: ip -j addr", err)
	}
	ip := map[string]ipLink{}
	for _, link := range listed {
		ip[link.Name] = link
	}
	class := root.sub("sys/class/net")
	var indexes, parents []int
	for _, name := range class.names() {
		if d := class.follow(name); d.exists() { // not bonding_masters, nor a dangling link
			links = append(links, treeLink(d, text.Valid(name), ip[name]))
			indexes = append(indexes, d.numberOrZero("ifindex"))
			parents = append(parents, d.numberOrZero("iflink"))
		}
	}
	// A pkey child has no lower_* link, nor has a VLAN in old kernels, so iflink must name the parent.
	// Other kinds are left out because a veth's iflink names its peer.
	for i := range links {
		stacked := links[i].Kind == "vlan" || links[i].Class == ClassInfiniBand
		if stacked && links[i].Lower == nil && parents[i] != 0 && parents[i] != indexes[i] {
			if parent := slices.Index(indexes, parents[i]); parent >= 0 {
				links[i].Lower = []string{links[parent].Name}
			}
		}
	}
	return links, listed != nil, nil
}

func readIPAddr(fsys fs.FS, links *[]ipLink) error {
	f, err := fsys.Open("ip-addr.json")
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := readDocument(f)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, links)
}

func treeLink(d dir, name string, ip ipLink) Interface {
	link := Interface{
		Name:   name,
		Class:  Class(d.numberOrZero("type")),
		Kind:   cmp.Or(ip.Info.Kind, d.uevent("DEVTYPE")),
		State:  treeState(d),
		MTU:    d.numberOrZero("mtu"),
		Master: d.linkName("master"),
	}
	for _, entry := range d.names() {
		if lower, ok := strings.CutPrefix(entry, "lower_"); ok {
			link.Lower = append(link.Lower, text.Valid(lower))
		} else if entry == "bridge" {
			link.Kind = "bridge"
		} else if entry == "bonding" {
			link.Kind = "bond"
		}
	}
	if link.Lower == nil && link.Kind == "bond" {
		link.Lower = strings.Fields(d.text("bonding/slaves"))
	}
	for _, a := range ip.Addresses {
		if prefix := netip.PrefixFrom(a.Local, a.Bits); prefix.IsValid() && !a.DADFailed {
			link.AddAddress(prefix, a.Label)
		}
	}
	return link
}

// AddAddress adds an address under the kernel's label for it.
func (i *Interface) AddAddress(prefix netip.Prefix, label string) {
	label = text.Valid(label)
	if label == i.Name {
		label = ""
	}
	i.Addresses = append(i.Addresses, Address{prefix, label})
}

func treeState(d dir) LinkState {
	if flags, ok := d.number("flags"); ok && flags&flagUp == 0 {
		return LinkDown
	}
	switch operstate, carrier := d.text("operstate"), d.text("carrier"); {
	case operstate == "up", operstate == "unknown" && carrier != "0":
		return LinkUp
	case operstate != "", carrier == "0":
		return LinkNoCarrier
	}
	return ""
}
