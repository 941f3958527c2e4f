package generate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// DAOS's customary first port, and room for an engine's range.
const firstPort, portStep = 31416, 200

type file struct{ strings.Builder }

// line writes text, and why it is there. A host's names stay inside the comment.
func (f *file) line(text, why string) {
	if why != "" {
		text = fmt.Sprintf("%-30s # %s", text, escaped(why))
	}
	f.WriteString(text + "\n")
}

func escaped(comment string) string {
	quoted := strconv.Quote(comment)
	return quoted[1 : len(quoted)-1]
}

// write gives the file. Only Railyard derives the transport settings, so for stock DAOS they are spelt out.
func (c *choice) write(forStock bool) string {
	var f file
	if c.hosts[0].Inferred {
		f.line("# Providers are inferred from the drivers: no library was asked.", "")
	}
	f.line("name: "+config.DefaultSystem, "")
	if c.Port != 0 && c.Port != config.DefaultPort {
		f.line(fmt.Sprint("port: ", c.Port), "as the servers were asked on")
	}
	if c.Replicas != nil {
		f.line("mgmt_svc_replicas:", "they keep the system record; the same list on every host")
		for _, replica := range c.Replicas {
			f.line("  - "+strconv.Quote(replica), "")
		}
	}
	f.line("provider: "+c.provider.Name, c.whyProvider())
	if forStock {
		f.line("# Add each engine's storage and targets.", "")
	}
	for _, note := range c.unused {
		f.line("# Note: "+escaped(note.Message)+";", "")
		f.line("# "+escaped(note.Fix)+".", "")
	}
	f.line("engines:", "")
	for i, e := range c.engines {
		f.line("  - fabric_iface: "+text.YAML(e.Link.Name), c.why(e))
		f.line(fmt.Sprint("    fabric_iface_port: ", firstPort+i*portStep), "an engine may use the ports that follow")
		if e.node != nil && !slices.ContainsFunc(c.hosts, func(h *provider.Host) bool { return !h.HasCPUs(e.node) }) {
			f.line(fmt.Sprint("    pinned_numa_node: ", *e.node), "next to the card")
		}
		var env []plan.Variable
		for _, variable := range c.libraryPaths() {
			name, value, _ := strings.Cut(variable, "=")
			env = append(env, plan.Variable{Name: name, Value: value, Reason: "picks the library that was scanned"})
		}
		if forStock {
			settings, notes := c.stockSettings(i)
			env = append(env, settings...)
			for _, note := range notes {
				f.line("    # "+note, "")
			}
		}
		if env != nil {
			f.line("    env_vars:", "")
		}
		for _, v := range env {
			f.line("      - "+strconv.Quote(v.Name+"="+v.Value), v.Reason)
		}
	}
	return f.String()
}

func (c *choice) whyProvider() string {
	first := c.engines[0]
	switch {
	case c.replacesProvider():
		return "in place of the one asked for, with which stock DAOS does not start"
	case c.Provider != "":
		return "as asked"
	case first.Component == provider.IB:
		return "RDMA over " + string(first.LinkLayer()) + ", the best that every host has"
	case c.omniPathGbps > 0 && c.provider.Library() == provider.Libfabric:
		return "libfabric's tcp, which DAOS's guide has for Omni-Path 100"
	case slices.ContainsFunc(c.passedOver, func(causes finding.List) bool { return causes != nil }):
		return "tcp, only because RDMA does not work on every host: `network check` says why"
	case c.provider.Library() == provider.Builtin:
		return "not every host has UCX or libfabric; only the built-in engine speaks this"
	}
	return "tcp: there is no RDMA fabric that all hosts can use"
}

func (c *choice) why(e candidate) string {
	why := "the fastest interface"
	switch {
	case c.Interfaces != nil:
		why = "as asked"
	case e.makeshift > 0 && e.Link.Kind == provider.BarePort:
		why = "an RDMA port: none has an IP interface"
	case e.makeshift > 0:
		why = "it is virtual or has a self-assigned address, but there is no better one"
	case e.node != nil:
		why += fmt.Sprint(" of NUMA node ", *e.node)
	}
	if e.gbps > 0 {
		why += fmt.Sprintf(", %g Gb/s", e.gbps)
	}
	return why
}
