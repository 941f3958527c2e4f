// Package check is the preflight: small rules that each find one kind of fault
// and its fix, on one host and across hosts. It changes nothing.
package check

import (
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Report is what one host, or several equal ones, add to a check.
type Report struct {
	Hosts     []string
	Machine   string // equal for servers that share a network stack
	Assumed   bool   // no engines are configured, so those of `config generate` were judged
	Partial   bool   // an engine failed the plan, so the rules have not judged it
	Findings  finding.List
	Traits    []Trait
	Ports     []topology.Port
	Unplanned []topology.Port // the host's other addresses
	Routing   *host.Routing   // nil if unknown
	Choice    *Choice         // nil unless the host chose its own ports

	Ignore      []finding.Code // the host's fabric.ignore_findings
	Clock       time.Time      // the host's time when it answered; zero for a capture
	ClockOffset *ClockOffset   // which the caller makes of that
}

// subject is what a rule judges: one engine among its host's others. An engine
// whose link or library failed the plan is not judged, so a cause hides its consequences.
type subject struct {
	plan.Engine
	config *config.Server
	all    []plan.Engine
	ports  []topology.Port  // of all engines
	router *topology.Router // nil if the routes are unknown
}

// rule finds one kind of fault. A new one needs its code, a row in the manual and an entry in one of these lists.
type rule func(subject) finding.List

var rules = slices.Concat(pcieRules, linkRules, railRules, rdmaRules, placementRules, subnetRules, limitRules)

// Run judges the engines of a plan. The plan's own findings come first.
func Run(cfg *config.Server, p plan.Plan) Report {
	report := Report{Findings: slices.Clone(p.Findings), Partial: len(p.Engines) < len(cfg.Engines)}
	report.Ports = topology.Ports(p)
	if len(p.Engines) > 0 {
		report.Routing = p.Engines[0].Host.Routing
		report.Unplanned = unplannedAddresses(p.Engines[0].Host.Facts, report.Ports)
	}
	router := topology.NewRouter(report.Routing)
	for _, engine := range p.Engines {
		for _, judge := range rules {
			report.Findings.Add(judge(subject{engine, cfg, p.Engines, report.Ports, router})...)
		}
	}
	report.Traits = traitsOf(p, report.Ports, report.Findings)
	return report
}

// codeOutdated is engines that run on a plan which the host would no longer give.
const codeOutdated finding.Code = "plan-outdated"

// Outdated compares the plan that is running with one made now. A link that is down has its own finding.
func Outdated(running, now plan.Plan) finding.List {
	if now.Findings.Err() != nil || now.Waiting() {
		return nil
	}
	for i, e := range now.Engines {
		before := running.Engines[i]
		outdated := func(was, is string) finding.List {
			return finding.List{finding.New(finding.Warning, codeOutdated,
				"engine %d runs with %s, but the host has changed and now gives %s", i, was, is).
				WithFix("systemctl restart railyard")}
		}
		devices := []plan.Variable{{Name: "UCX_NET_DEVICES"}} // first, as other variables change with it
		for _, v := range slices.Concat(devices, e.Env, before.Env) {
			if was, is := before.Lookup(v.Name), e.Lookup(v.Name); was != is {
				return outdated(v.Name+"="+was, v.Name+"="+is)
			}
		}
		if was, is := before.Fabric.Address.Addr(), e.Fabric.Address.Addr(); was.IsValid() && is.IsValid() && was != is {
			return outdated("the address "+was.String(), is.String())
		}
	}
	return nil
}
