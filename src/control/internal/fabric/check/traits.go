package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// What hosts can differ in, or wrongly share.
const (
	CodeContract  finding.Code = "contract-differs"
	CodeMTU       finding.Code = "mtu-differs"
	CodeRate      finding.Code = "rate-differs"
	CodeFirmware  finding.Code = "firmware-differs"
	CodeLibrary   finding.Code = "library-differs"
	CodeRails     finding.Code = "rail-missing"
	CodeSubnet    finding.Code = "subnet-differs"
	CodeDuplicate finding.Code = "address-duplicate"
)

// Trait is a value by which hosts are compared.
type Trait struct {
	Code        finding.Code
	Name, Value string
	Subject     string // the interface or device, if it is about one
}

// ContractTraits compares hosts by a contract, given as Contract.Show gives its values.
func ContractTraits(shown map[string]string) []Trait {
	var traits []Trait
	for field, value := range shown {
		traits = append(traits, Trait{Code: CodeContract, Name: field, Value: value})
	}
	slices.SortFunc(traits, func(a, b Trait) int { return strings.Compare(a.Name, b.Name) })
	return traits
}

func traitsOf(p plan.Plan) []Trait {
	traits := ContractTraits(p.Contract.Shown())
	add := func(code finding.Code, name, value, subject string) {
		if t := (Trait{code, name, value, subject}); value != "" && value != "0" && !slices.Contains(traits, t) {
			traits = append(traits, t)
		}
	}
	// A rail that is known to be down has been reported with its cause.
	railsExplained := slices.ContainsFunc(p.Findings, func(f finding.Finding) bool { return provider.Transient(f.Code) || f.Code == plan.CodeRailNotReady })
	var subnets []string
	for _, e := range p.Engines {
		f := e.Fabric
		if port := e.Host.Port(f.Link.Port); port != nil && port.Subnet().Prefix.IsValid() {
			subnets = append(subnets, fmt.Sprint(port.Subnet().Prefix, " under LID ", port.SubnetManager))
		}
		add(CodeMTU, "MTU", fmt.Sprint(f.Link.MTU), f.Link.Name)
		add(CodeRate, "link rate in Gb/s", fmt.Sprint(f.RateGbps()), f.Link.Name)
		if library := f.Provider.Library(); library != provider.Builtin {
			add(CodeLibrary, library.Title()+" version", e.Host.Library(library).Version, "")
		}
		if f.Multirail() && !railsExplained {
			add(CodeRails, "number of rails", fmt.Sprint(len(f.Devices)), f.Link.Name)
		}
		for _, port := range f.Ports {
			add(CodeFirmware, fmt.Sprintf("firmware of card %04x:%04x", port.Hardware.Vendor, port.Hardware.Model), port.Firmware, port.ID.Device)
		}
		if f.Address.IsValid() {
			add(CodeDuplicate, "address", f.Address.String(), f.Link.Name)
		}
	}
	// As one value, so that a site with several planes on every host has no odd one.
	if len(p.Engines) > 0 && p.Findings.Err() == nil {
		add(CodeSubnet, "InfiniBand subnet", strings.Join(distinct(subnets), " and "), "")
	}
	return traits
}
