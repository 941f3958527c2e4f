package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Interfaces that work, but at less than they could.
const (
	codeBondDegraded finding.Code = "bond-degraded"
	codeBondOnePath  finding.Code = "bond-one-path"
	codeSelfAssigned finding.Code = "address-self-assigned"
)

var linkRules = []rule{bondDegraded, bondOnePath, selfAssigned}

func bondDegraded(s subject) (found finding.List) {
	for _, bond := range s.Host.Stack(s.Fabric.Link) {
		for _, name := range bond.Lower {
			state := s.Host.Interface(name).State
			if bond.Kind != "bond" || state == host.LinkUp || state == "" {
				continue
			}
			fix := "ethtool %s"
			if state == host.LinkDown {
				fix = "ip link set dev %s up"
			}
			found.Add(finding.New(finding.Warning, codeBondDegraded, "%s (mode %s, members %s) runs without %s: %s",
				bond.Name, cmp.Or(bond.BondMode, "unknown"), strings.Join(bond.Lower, ", "), name, state).
				WithFix(fix, text.Shell(name)))
		}
	}
	return found
}

func bondOnePath(s subject) (found finding.List) {
	notUp := func(name string) bool { return s.Host.Interface(name).State != host.LinkUp }
	for _, bond := range s.Host.Stack(s.Fabric.Link) {
		if bond.BondMode == "active-backup" && len(bond.Lower) > 1 && !slices.ContainsFunc(bond.Lower, notUp) {
			found.Add(finding.New(finding.Info, codeBondOnePath,
				"%s is in mode active-backup, so one of %s carries all traffic; 802.3ad would use them all",
				bond.Name, strings.Join(bond.Lower, ", ")).
				WithFix("cat %s", text.Shell("/proc/net/bonding/"+bond.Name)))
		}
	}
	return found
}

func selfAssigned(s subject) finding.List {
	f := s.Fabric
	if !f.Address.Addr().IsLinkLocalUnicast() {
		return nil
	}
	return finding.List{finding.New(finding.Warning, codeSelfAssigned,
		"%s has an address in 169.254/16, as after a failed DHCP request: it is not routed, "+
			"and UCX's tcp passes over it from 1.21 on", f.Link.Name).
		WithFix("%s", s.Host.ReplaceAddressFix(f.Link, f.Address))}
}
