package generate

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// narrowRails lists the rails to name in the file, if the plan would draw in a port that the engines are to keep off.
func (c *choice) narrowRails() []string {
	var first []string
	dropped, agree := false, true
	for _, p := range c.plans {
		for _, e := range p.Engines {
			if !e.Fabric.Multirail() {
				return nil
			}
			var kept []string
			for _, port := range e.Fabric.Ports {
				if name, ok := c.railName(e.Host, port); ok {
					kept = append(kept, name)
				} else {
					dropped = true
				}
			}
			slices.SortFunc(kept, text.CompareNames)
			if first == nil {
				first = kept
			}
			agree = agree && slices.Equal(kept, first)
		}
	}
	switch {
	case !dropped:
		return nil
	case !agree: // one list cannot serve engines on different fabrics
		return first[:1]
	}
	return first
}

// railName gives the name by which the file may have a port as a rail, if it may.
func (c *choice) railName(h *provider.Host, port *host.Port) (name string, allowed bool) {
	for _, e := range c.engines {
		if h.Interface(e.Link.Name).Port == port.ID {
			return e.Link.Name, true
		}
	}
	for _, link := range h.Candidates {
		if link.Port == port.ID && c.selected() && c.allows(link) {
			return link.Name, true
		}
	}
	link, found := h.InterfaceOf(port)
	if !found {
		return port.ID.String(), !c.selected()
	}
	// RDMA on InfiniBand does not use the IP network, whatever else runs on it.
	return link.Name, !c.selected() && (port.LinkLayer != host.Ethernet || !c.isManagement(h, link))
}

// fabricSection is the part of the file that holds c.rails.
func (c *choice) fabricSection() string {
	if c.rails == nil {
		return ""
	}
	why := "keeps traffic off the management network"
	if c.selected() {
		why = "keeps traffic on the interfaces that were asked for"
	}
	var names []string
	for _, rail := range c.rails {
		names = append(names, text.YAML(rail))
	}
	var f file
	f.line("fabric:", "")
	if len(names) == 1 {
		f.line("  multirail: false", why)
	} else {
		f.line("  rails: ["+strings.Join(names, ", ")+"]", why)
	}
	return f.String()
}
