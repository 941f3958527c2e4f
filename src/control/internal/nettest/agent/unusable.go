package agent

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// This file keeps the ports that a plan had to leave out in the test. Without them a host's other ports could be taken
// for other rails, and a dead cable would be named differently with a running server and without one.

// withUnusable also lists the engines whose interface cannot be used, in their places. Their findings name it.
func withUnusable(p plan.Plan) plan.Plan {
	usable := p.Engines
	p.Engines, p.Findings = slices.Clone(usable), slices.Clone(p.Findings)
	for _, u := range p.Unusable {
		name := u.Fabric.Link.Name
		if slices.ContainsFunc(usable, func(e plan.Engine) bool { return e.Fabric.Link.Name == name }) {
			continue
		}
		p.Engines = append(p.Engines, u.Engine)
		for i, f := range p.Findings {
			if f.Code == u.Problem.Code && f.Message == u.Problem.Message {
				p.Findings[i] = aboutPort(f, name)
			}
		}
	}
	slices.SortFunc(p.Engines, func(a, b plan.Engine) int { return cmp.Compare(a.Index, b.Index) })
	return p
}

func aboutPort(f finding.Finding, name string) finding.Finding {
	f.Interface = name
	switch f.Code {
	case provider.CodeLinkDown, provider.CodeNoCarrier, provider.CodePortDown, provider.CodeNoSubnetManager:
		f.Code, f.Position = nettest.CodeUnreachable, finding.Position{}
	}
	return f
}

// downLinks are the interfaces that might have got an engine if they were up. There are none if a config decides.
func downLinks(p plan.Plan, now *host.Facts) (ports []nettest.Port) {
	if !p.Findings.Has(check.CodeChosen) {
		return nil
	}
	for _, link := range now.Interfaces {
		isDown := link.State == host.LinkDown || link.State == host.LinkNoCarrier
		address := provider.ChooseAddress(link, false)
		if isDown && address.IsValid() && len(ports) < nettest.MaxPorts {
			port := nettest.Port{Device: link.Name, Down: string(link.State)}
			port.Interface, port.Address = link.Name, address
			ports = append(ports, port)
		}
	}
	return ports
}
