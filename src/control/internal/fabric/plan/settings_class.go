package plan

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const ucxClass = string(contract.UCXClass)

// classSettings pass the host's traffic class on to the libraries. Queue pairs that are made
// through DEVX bypass the kernel code that would impose it.
var classSettings = []setting{
	{
		name: ucxClass, key: "fabric.traffic_class", perTransport: true, applies: usesUCXVerbs,
		fromKey: writtenClass, derive: globalClass, fallback: defaultClass,
		syntax: wholeNumber(255, "auto"), shared: unless("auto"), check: checkClass, explain: describeClass,
	},
	{
		name: "NVSHMEM_IB_TRAFFIC_CLASS", key: "fabric.traffic_class",
		applies: func(e *draft) bool { return e.Fabric.RoCE() }, // on InfiniBand, NVSHMEM fails to start with it
		fromKey: writtenClass, syntax: wholeNumber(255), explain: describeClass,
		derive: func(e *draft) (string, string) {
			if usesUCX(e) {
				return effectiveUCXClass(e), "as " + ucxClass
			}
			return globalClass(e)
		},
	},
}

// describeClass gives a ToS byte also as the DSCP that switches are configured in.
func describeClass(value string) string {
	tos, err := strconv.Atoi(value)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("ToS %d, DSCP %d", tos, tos>>2)
}

// writtenClass is the class that fabric.traffic_class asks for. The word system counts as not written.
func writtenClass(e *draft) config.Value[string] {
	key := e.cfg.Fabric.TrafficClass
	switch key.V {
	case config.SystemClass:
		return config.Value[string]{}
	case config.NoClass:
		return keyed(key, "0")
	}
	return keyed(key, fmt.Sprint(key.V))
}

// globalClass is the class that the vendor's driver imposes on all of a RoCE port's traffic.
func globalClass(e *draft) (value, reason string) {
	if !e.Fabric.RoCE() || e.Fabric.Ports[0].TrafficClass == nil {
		return "", ""
	}
	port := e.Fabric.Ports[0]
	return fmt.Sprint(*port.TrafficClass), "the global class of " + port.ID.String()
}

// defaultClass is the class that UCX chooses by itself, unless that is 0.
func defaultClass(e *draft) (value, reason string) {
	if !usesRoCEv2(e) {
		return "", ""
	}
	return contract.UCXDefaultClass, "UCX's default on RoCE v2"
}

// usesRoCEv2 takes an unknown RoCE version for v2, which UCX prefers.
func usesRoCEv2(e *draft) bool {
	return e.Fabric.RoCE() && (e.Fabric.GID == nil || e.Fabric.GID.RoCE != 1)
}

// effectiveUCXClass is the class that UCX gives its packets. It is empty for 0 where that is UCX's default.
func effectiveUCXClass(e *draft) string {
	global, _ := globalClass(e)
	byDefault, _ := defaultClass(e)
	class := cmp.Or(unless("auto")(e.env[ucxClass].Value), global, byDefault)
	if class == "0" && !usesRoCEv2(e) {
		return ""
	}
	return class
}

// hostClass is the class that the host gives packets, where UCX_IB_TRAFFIC_CLASS does not tell it already.
//
// It leaves out rdma_cm's default_roce_tos. The kernel keeps that value when its folder is removed, as the vendor's
// tool does, so hosts with the same value may differ in whether they show it. The check compares those that do.
func hostClass(e *draft) string {
	if !e.Fabric.RoCE() {
		return ""
	}
	global, _ := globalClass(e)
	if usesUCX(e) {
		return unless(cmp.Or(effectiveUCXClass(e), "0"))(global)
	}
	return unless("0")(cmp.Or(global, writtenClass(e).V))
}

// checkClass reports a class that packets will not carry.
func checkClass(e *draft, v Variable) {
	key, f := e.cfg.Fabric.TrafficClass, e.Fabric
	switch {
	case usesUCXVerbs(e) && f.LinkLayer() != host.EFA && !f.RoCE():
		checkInfiniBandClass(e, v)
	case key.V == config.SystemClass:
	case f.RoCE():
		checkRoCEClass(e)
	case key.V != config.NoClass:
		e.findings.Add(finding.New(finding.Error, CodeUnsupported,
			"%s on %s cannot set a traffic class: that needs UCX on RoCE or InfiniBand", e.provider.Name, f.Link.Name).
			At(key.At).WithFix("traffic_class: system"))
	}
}

// checkInfiniBandClass warns of a class that stays off the wire: it is a field of the global routing header.
func checkInfiniBandClass(e *draft, v Variable) {
	alwaysGlobal, _ := config.Boolean(e.ucxValue("UCX_IB_IS_GLOBAL").Value)
	if effectiveUCXClass(e) != "" && !alwaysGlobal {
		e.findings.Add(finding.New(finding.Warning, CodeNoEffect,
			"traffic class %s has no effect within an InfiniBand subnet, where the service level sets the priority", v.Value).
			At(v.At).WithFix("remove it, and set UCX_IB_SL in env_vars"))
	}
}

// checkRoCEClass compares the written class with the one that the host imposes.
func checkRoCEClass(e *draft) {
	key, port := e.cfg.Fabric.TrafficClass, e.Fabric.Ports[0]
	wanted := max(int(key.V), 0)
	imposed := port.TrafficClass
	if usesLibfabric(e) {
		imposed = cmp.Or(imposed, port.DefaultToS)
	}
	var problem finding.Finding
	switch {
	case imposed != nil && int(*imposed) == wanted, imposed == nil && usesUCX(e):
		return
	case usesUCX(e):
		problem = finding.New(finding.Warning, CodeNoEffect,
			"the global class %d of %s beats %d on the queue pairs that the kernel makes", *imposed, port.ID, wanted)
	case imposed == nil:
		problem = finding.New(finding.Warning, CodeUnsupported,
			"libfabric cannot set a traffic class, and the class that the host gives %s is unknown", port.ID)
	case key.V == config.NoClass:
		problem = finding.New(finding.Warning, CodeNoEffect,
			"libfabric cannot set a traffic class, so packets on %s carry the host's class %d, not 0", port.ID, *imposed)
	default:
		problem = finding.New(finding.Error, CodeUnsupported,
			"libfabric cannot set a traffic class, and the host gives %s class %d, not %d; "+
				"use traffic_class: system, a UCX provider, or change the host", port.ID, *imposed, wanted)
	}
	e.findings.Add(problem.At(key.At).WithFix("%s", SetClassCommand(port, wanted)))
}

// SetClassCommand is the shell command that makes the host give a RoCE port's packets a class.
func SetClassCommand(port *host.Port, class int) string {
	device := text.Shell(port.ID.Device)
	if port.TrafficClass != nil {
		return fmt.Sprintf("echo %d > /sys/class/infiniband/%s/tc/%d/traffic_class", class, device, port.ID.Number)
	}
	folder := "/sys/kernel/config/rdma_cm/" + device
	return fmt.Sprintf("mkdir -p %s && echo %d > %[1]s/ports/%[3]d/default_roce_tos", folder, class, port.ID.Number)
}
