package config

import (
	"math"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// AgentPath is where stock DAOS keeps the agent's config.
const AgentPath = "/etc/daos/daos_agent.yml"

// daemonKeys are the keys of DAOS 2.0 to 2.9 that only stock's daemon acts on.
var daemonKeys = strings.Fields(`cache_expiration control_log_mask credential_config disable_auto_evict
	enable_evict_on_start log_file runtime_dir telemetry_disabled_procs telemetry_enabled telemetry_enabled_procs
	telemetry_port telemetry_retain`)

// Agent is daos_agent.yml.
type Agent struct {
	Name         string
	AccessPoints []string // host:port
	Transport    Transport
	NoCache      bool

	Include, Exclude []Value[string]
	// Devices is fabric_ifaces. If it has any, no other interface is used.
	Devices []AgentDevice
}

// AgentDevice is an interface, and the NUMA node whose processes should use it.
type AgentDevice struct {
	Iface    Value[string]
	NUMANode int
}

// ParseAgent reads a client's config. It is usable unless a finding is an error.
func ParseAgent(source Source) (*Agent, finding.List) {
	a := &Agent{Name: DefaultSystem, Transport: defaultTransport("agent")}
	port := uint16(DefaultPort)
	var accessPoints []Value[string]
	schema := join(a.Transport.keys(), keys{
		"name":                  plain(&a.Name, oneLine),
		"port":                  plain(&port, number[uint16](1, math.MaxUint16)),
		"access_points":         list(&accessPoints, oneLine),
		"disable_caching":       plain(&a.NoCache, Boolean),
		"include_fabric_ifaces": words(&a.Include, oneLine),
		"exclude_fabric_ifaces": words(&a.Exclude, oneLine),
		"fabric_ifaces":         a.decodeDevices,
	})
	for _, key := range daemonKeys {
		schema[key] = unused
	}
	d := &decoder{}
	d.load(source, schema)
	if accessPoints == nil {
		accessPoints = []Value[string]{{V: "localhost"}}
	}
	a.AccessPoints = d.hosts(accessPoints, port)
	if a.Include != nil && a.Exclude != nil {
		d.add(finding.New(finding.Error, CodeConflict,
			"exclude_fabric_ifaces cannot stand beside include_fabric_ifaces (%s)", a.Include[0].At).
			At(a.Exclude[0].At).WithFix("remove one of the two"))
	}
	return a, d.result()
}

func (a *Agent) decodeDevices(d *decoder, e entry) {
	a.Devices = nil
	for _, group := range d.items(e) {
		var node uint16
		var ifaces []Value[string]
		d.section(group, keys{
			"numa_node": plain(&node, number[uint16](0, 1023)),
			"devices":   func(d *decoder, e entry) { ifaces = decodeIfaces(d, e) },
		})
		for _, iface := range ifaces {
			a.Devices = append(a.Devices, AgentDevice{iface, int(node)})
		}
	}
}

func decodeIfaces(d *decoder, e entry) (ifaces []Value[string]) {
	for _, device := range d.items(e) {
		var iface Value[string]
		before := len(d.findings)
		d.section(device, keys{"iface": placed(&iface, oneLine), "domain": unused}) // the plan derives the domain
		if iface.Written() {
			ifaces = append(ifaces, iface)
		} else if len(d.findings) == before {
			d.reject(device, finding.New(finding.Error, CodeMissing, "a device of fabric_ifaces has no iface").
				WithFix("add one, as in `iface: ib0`"))
		}
	}
	return ifaces
}

// Allows reports whether the config lets clients use the interface.
func (a *Agent) Allows(iface string) bool {
	listed := func(v Value[string]) bool { return v.V == iface }
	inDevices := slices.ContainsFunc(a.Devices, func(d AgentDevice) bool { return listed(d.Iface) })
	return !slices.ContainsFunc(a.Exclude, listed) &&
		(a.Include == nil || slices.ContainsFunc(a.Include, listed)) &&
		(a.Devices == nil || inDevices)
}
