package check

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Settings outside the contract in which hosts can differ.
const (
	CodeEnv   finding.Code = "env-differs"
	codeClass finding.Code = "class-differs"
)

var (
	transportVariable = regexp.MustCompile(`^(UCX|FI|NA|NCCL|NVSHMEM|OMPI_MCA)_`)
	deviceVariable    = regexp.MustCompile(`(?i)_(DEVICES?|DEVICE_NAME|IFACE|IFNAME|HCA|HCA_LIST|IF_INCLUDE|IF_EXCLUDE)$`)
)

// envTraits are the user's transport variables that the contract does not hold. Each has one value for the whole
// host, so that engines which differ in the same way on every host are no finding.
func envTraits(p plan.Plan) []Trait {
	secret := map[string]bool{} // by name
	for _, e := range p.Engines {
		for _, v := range e.Env {
			given := v.Origin == plan.FromOverride || v.Origin == plan.FromPassThrough
			if given && transportVariable.MatchString(v.Name) && !e.Shares(v.Name) && !namesDevice(v, e.Host) {
				secret[v.Name] = secret[v.Name] || v.Secret()
			}
		}
	}
	var traits []Trait
	for _, name := range slices.Sorted(maps.Keys(secret)) {
		var values []string
		for _, e := range p.Engines {
			values = append(values, cmp.Or(e.Lookup(name), unset))
		}
		value := strings.Join(distinct(values), " and ")
		if secret[name] {
			value = conceal(name, value)
		}
		traits = append(traits, Trait{Code: CodeEnv, Name: name, Value: value})
	}
	return traits
}

// namesDevice reports whether a variable chooses interfaces or RDMA devices, whose names may differ between hosts.
func namesDevice(v plan.Variable, h *provider.Host) bool {
	separates := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;:^=/", r) }
	isDevice := func(word string) bool { return h.Interface(word).Name != "" || h.NamedPort(word) != nil }
	return deviceVariable.MatchString(v.Name) || slices.ContainsFunc(strings.FieldsFunc(v.Value, separates), isDevice)
}

// classTraits compare the class that rdma_cm gives libfabric's packets, among the hosts that show it.
func classTraits(p plan.Plan) []Trait {
	var traits []Trait
	for _, e := range p.Engines {
		if !e.Fabric.RoCE() || e.Fabric.Provider.Library() != provider.Libfabric {
			continue
		}
		if port := e.Fabric.Ports[0]; port.TrafficClass == nil && port.DefaultToS != nil {
			traits = append(traits, Trait{codeClass, "default_roce_tos", fmt.Sprint(*port.DefaultToS), port.ID.String()})
		}
	}
	return traits
}

// classFix sets the usual class on the odd host's ports.
func classFix(odd holder, usual string) string {
	class, _ := strconv.Atoi(usual) // it comes from another host, and must not become shell
	var commands []string
	for _, subject := range distinct(odd.subjects) {
		device, number, _ := strings.Cut(subject, ":")
		port := host.Port{ID: host.PortID{Device: device}}
		port.ID.Number, _ = strconv.Atoi(number)
		commands = append(commands, plan.SetClassCommand(&port, class))
	}
	return strings.Join(commands, " && ")
}
