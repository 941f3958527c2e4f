package check

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// What can be wrong with the set of rails.
const (
	CodeRailSlow          finding.Code = "rail-slow"
	CodeRailLost          finding.Code = "rail-lost"
	CodeRailPlanes        finding.Code = "rail-planes"
	codeRailManagement    finding.Code = "rail-on-management"
	codeRailWithoutEngine finding.Code = "rail-without-engine"
)

var railRules = []rule{lostRails, railPlanes, railsWithoutEngine}

// hasEngine reports whether the config puts an engine on the port, whether or not that engine could be planned.
func (s subject) hasEngine(port *host.Port) bool {
	for _, e := range s.config.Engines {
		if s.Host.Interface(e.Iface.V).Port == port.ID {
			return true
		}
	}
	return false
}

// lostRails lets no rail go missing without a word, since that costs its share of the bandwidth.
func lostRails(s subject) (found finding.List) {
	if s.Fabric.RailsNamed() {
		return nil
	}
	for _, rail := range s.Host.LostRails(s.Fabric) {
		planned := slices.ContainsFunc(s.all, func(e plan.Engine) bool { return e.Fabric.Link.Port == rail.Port.ID })
		idle := slices.ContainsFunc(wires(s.Engine), func(w wire) bool {
			link, idle := s.idleFunction(w)
			return idle && link.Port == rail.Port.ID
		})
		code := CodeRailLost
		if rail.Misfit == provider.MisfitRate {
			code = CodeRailSlow
		}
		// An engine's own port has its own finding: the error that stops that engine, or the engines' differing rates.
		if idle || s.hasEngine(rail.Port) && (!planned || code == CodeRailSlow) {
			continue
		}
		severity := finding.Warning
		if rail.Uncertain {
			severity = finding.Info
		}
		found.Add(finding.New(severity, code, "%s", rail.Message).WithFix("%s", rail.Fix))
	}
	return found
}

// railPlanes finds named rails on separate InfiniBand fabrics with one prefix, which is all that UCX goes by.
func railPlanes(s subject) finding.List {
	ports := slices.SortedFunc(slices.Values(s.Fabric.Ports), func(a, b *host.Port) int {
		return text.CompareNames(a.ID.String(), b.ID.String())
	})
	for i, a := range ports {
		for _, b := range ports[i+1:] {
			prefix := a.Subnet().Prefix
			managersKnown := a.SubnetManager != 0 && b.SubnetManager != 0
			if prefix.IsValid() && prefix == b.Subnet().Prefix && managersKnown && a.SubnetManager != b.SubnetManager {
				return finding.List{finding.New(finding.Warning, CodeRailPlanes,
					"the rails %s and %s have different subnet managers but the same subnet prefix %s, "+
						"so UCX may pair ports across the two fabrics and time out", a.ID, b.ID, prefix).
					WithFix("give each fabric its own subnet_prefix in opensm.conf, or replace fabric.rails by multirail: false")}
			}
		}
	}
	return nil
}

// railsWithoutEngine names the ports that are rails only because they look like the engine's own. One host cannot
// see whether they are on the same fabric.
func railsWithoutEngine(s subject) (found finding.List) {
	if !s.Fabric.Multirail() || s.Fabric.RailsNamed() {
		return nil
	}
	var unconfirmed, rails, withoutManagement []string
	var management []host.Interface
	for _, port := range s.Fabric.Ports {
		link, _ := s.Host.InterfaceOf(port)
		name := text.YAML(port.ID.String())
		switch {
		case s.hasEngine(port) || port == s.otherFunction(s.Fabric.Ports[0]):
			rails = append(rails, name)
		case s.Fabric.RoCE() && s.Host.HasDefaultRoute(link):
			management = append(management, link)
			continue
		default:
			unconfirmed = append(unconfirmed, port.ID.String())
		}
		withoutManagement = append(withoutManagement, name)
	}
	for _, link := range management {
		found.Add(finding.New(finding.Warning, codeRailManagement,
			"%s is used as a rail, but %s has the default route, so it looks like the management network",
			link.Port, link.Name).
			WithFix("%s", railsKey(withoutManagement)))
	}
	if unconfirmed != nil {
		slices.SortFunc(unconfirmed, text.CompareNames)
		found.Add(finding.New(finding.Info, codeRailWithoutEngine,
			"the rails include %s, which no engine names; if that is another fabric, leave it out",
			list(unconfirmed)).
			WithFix("%s", railsKey(rails)))
	}
	return found
}

// railsKey is the line of the config that allows only these rails.
func railsKey(names []string) string {
	if len(names) < 2 {
		return "fabric: {multirail: false}"
	}
	slices.SortFunc(names, text.CompareNames)
	return "fabric: {rails: [" + strings.Join(names, ", ") + "]}"
}
