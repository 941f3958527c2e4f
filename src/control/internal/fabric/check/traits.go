package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// What hosts can differ in.
const (
	CodeContract finding.Code = "contract-differs"
	CodeMTU      finding.Code = "mtu-differs"
	CodeRate     finding.Code = "rate-differs"
	codeFirmware finding.Code = "firmware-differs"
	codeLibrary  finding.Code = "library-differs"
	CodeRails    finding.Code = "rail-missing"
	codeSubnet   finding.Code = "subnet-differs"
)

// Trait is a value by which hosts are compared.
type Trait struct {
	Code        finding.Code
	Name, Value string
	Subject     string // the interface or device, if it is about one
}

// topic is what a Trait is a value of. Hosts of different releases are compared by it, so its name never changes.
type topic struct {
	code finding.Code
	name string
}

// The topics that a rule treats in a way of their own.
var plainMTU, ipoibMTU = topic{CodeMTU, "MTU"}, topic{CodeMTU, "IPoIB MTU"}

func libraryVersion(library provider.Library) topic {
	return topic{codeLibrary, library.Title() + " version"}
}

func contractTopic(field contract.Field) topic { return topic{CodeContract, string(field)} }

func (t Trait) topic() topic { return topic{t.Code, t.Name} }

// ContractTraits compares hosts by a contract, given as Contract.Show gives its values.
func ContractTraits(shown map[string]string) []Trait {
	var traits []Trait
	for field, value := range shown {
		traits = append(traits, Trait{Code: CodeContract, Name: field, Value: value})
	}
	slices.SortFunc(traits, func(a, b Trait) int { return strings.Compare(a.Name, b.Name) })
	return traits
}

// MTUTrait compares hosts by the MTU of an interface.
func MTUTrait(iface string, mtu int, ipoib bool) Trait {
	t := plainMTU
	if ipoib {
		t = ipoibMTU
	}
	return Trait{t.code, t.name, fmt.Sprint(mtu), iface}
}

// lacksAPort reports that the plan left out an engine or a rail, and has said why.
func lacksAPort(findings finding.List) bool {
	return slices.ContainsFunc(findings, func(f finding.Finding) bool {
		causes := []finding.Code{
			plan.CodeRailNotReady, provider.CodeNoInterface, CodeRailLost, CodeRailSlow, codeFunctionIdle, codePortMissing,
		}
		return provider.Transient(f.Code) || slices.Contains(causes, f.Code) && f.Severity != finding.Info
	})
}

func traitsOf(p plan.Plan, ports []topology.Port, findings finding.List) []Trait {
	traits := slices.Concat(ContractTraits(p.Contract.Shown()), envTraits(p), classTraits(p))
	add := func(t topic, value, subject string) {
		trait := Trait{t.code, t.name, value, subject}
		if value != "" && value != "0" && !slices.Contains(traits, trait) {
			traits = append(traits, trait)
		}
	}
	var subnets []string
	for _, e := range p.Engines {
		f := e.Fabric
		if port := e.Host.Port(f.Link.Port); port != nil && port.Subnet().Prefix.IsValid() {
			subnets = append(subnets, fmt.Sprint(port.Subnet().Prefix, " under LID ", port.SubnetManager))
		}
		add(topic{CodeRate, "link rate in Gb/s"}, fmt.Sprint(f.RateGbps()), f.Link.Name)
		if library := f.Provider.Library(); library != provider.Builtin {
			add(libraryVersion(library), e.Host.Library(library).Version, "")
		}
		if f.Multirail() && !lacksAPort(findings) {
			add(topic{CodeRails, "number of rails"}, fmt.Sprint(len(f.Devices)), f.Link.Name)
		}
		for _, port := range f.Ports {
			card := fmt.Sprintf("firmware of card %04x:%04x", port.Hardware.Vendor, port.Hardware.Model)
			add(topic{codeFirmware, card}, port.Firmware, port.ID.Device)
		}
	}
	if len(p.Engines) == 0 {
		return traits
	}
	first := p.Engines[0]
	for i, port := range ports {
		link := first.Host.Interface(port.Interface)
		switch {
		case first.Fabric.Component == provider.IB && first.Fabric.LinkLayer() != host.Ethernet:
			// Verbs on InfiniBand do not go by the MTU of IPoIB.
		case link.Class == host.ClassInfiniBand:
			add(ipoibMTU, fmt.Sprint(link.MTU), link.Name)
		case i >= len(p.Engines) && link.Kind != first.Fabric.Link.Kind:
			// A rail of another kind, such as a bond, may be another network, so it is compared only with its like.
			add(topic{CodeMTU, fmt.Sprintf("MTU of rail %d", i+1)}, fmt.Sprint(link.MTU), link.Name)
		default:
			add(plainMTU, fmt.Sprint(link.MTU), link.Name)
		}
	}
	// As one value, so that a site with several planes on every host has no odd one.
	if p.Findings.Err() == nil {
		add(topic{codeSubnet, "InfiniBand subnet"}, strings.Join(distinct(subnets), " and "), "")
	}
	return withPassed(traits, p)
}
