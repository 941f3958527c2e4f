package plan

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const ucxClass = "UCX_IB_TRAFFIC_CLASS"

// classSettings hand on the host's traffic class: queue pairs made through DEVX
// bypass the kernel code that would impose it.
var classSettings = []setting{
	{
		name: ucxClass, key: "fabric.traffic_class", perTransport: true, applies: usesUCXVerbs,
		fromKey: writtenClass, derive: systemClass, syntax: wholeNumber(255, "auto"), shared: unless("auto"),
		meaning: unless("auto"), check: checkClass, explain: describeClass,
	},
	{
		name: "NVSHMEM_IB_TRAFFIC_CLASS", key: "fabric.traffic_class", fromKey: writtenClass, syntax: wholeNumber(255), explain: describeClass,
		applies: func(e *draft) bool { return e.Fabric.RoCE() }, // on InfiniBand, NVSHMEM fails to start with it
		derive: func(e *draft) (string, string) {
			if given := e.given[ucxClass]; given.Value != "" && given.Origin != FromUCXConf {
				return unless("auto")(given.Value), "as " + ucxClass
			}
			return systemClass(e)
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

func writtenClass(e *draft) config.Value[string] {
	switch key := e.cfg.Fabric.TrafficClass; key.V {
	case config.SystemClass:
		return config.Value[string]{}
	case config.NoClass:
		return keyed(key, "")
	default:
		return keyed(key, fmt.Sprint(key.V))
	}
}

// systemClass exports no default of its own: that would defeat the lookup of UCX 1.21 and later.
func systemClass(e *draft) (value, reason string) {
	if port := e.Fabric.Ports[0]; e.Fabric.RoCE() && port.TrafficClass != nil {
		return fmt.Sprint(*port.TrafficClass), "the global class of " + port.ID.String()
	}
	return "", ""
}

// kernelClass marks the packets of a library that sets no class, if it is known.
func kernelClass(e *draft) *uint8 {
	port := e.Fabric.Ports[0]
	if usesLibfabric(e) {
		return cmp.Or(port.TrafficClass, port.DefaultToS)
	}
	return port.TrafficClass
}

// imposedClass is the class in force where no variable tells it.
func imposedClass(e *draft) string {
	if !e.Fabric.RoCE() || usesUCX(e) && unless("auto")(e.Lookup(ucxClass)) != "" {
		return ""
	}
	if class := kernelClass(e); class != nil && (*class != 0 || usesUCX(e)) { // 0 is what libfabric gets anyway
		return fmt.Sprint(*class)
	}
	return ""
}

func checkClass(e *draft, _ Variable) {
	key, f := e.cfg.Fabric.TrafficClass, e.Fabric
	if key.V < 0 || usesUCXVerbs(e) && f.LinkLayer() != host.EFA && !f.RoCE() {
		return
	}
	if !f.RoCE() {
		e.fail(CodeUnhonoured, key.At, "%s on %s cannot set a traffic class: that needs UCX on RoCE or InfiniBand", e.provider.Name, f.Link.Name).
			fix("traffic_class: system")
		return
	}
	port, imposed := f.Ports[0], kernelClass(e)
	device := text.Shell(port.ID.Device)
	command := fmt.Sprintf("mkdir -p /sys/kernel/config/rdma_cm/%s && echo %d > /sys/kernel/config/rdma_cm/%[1]s/ports/%[3]d/default_roce_tos", device, key.V, port.ID.Number)
	if port.TrafficClass != nil {
		command = fmt.Sprintf("echo %d > /sys/class/infiniband/%s/tc/%d/traffic_class", key.V, device, port.ID.Number)
	}
	switch {
	case imposed != nil && int(*imposed) == int(key.V), imposed == nil && usesUCX(e):
	case usesUCX(e):
		e.warn(CodeNoEffect, key.At, "the global class %d of %s beats %d on the queue pairs that the kernel makes", *imposed, port.ID, key.V).fix("%s", command)
	case imposed != nil:
		e.fail(CodeUnhonoured, key.At, "libfabric cannot set a traffic class, and the host gives %s class %d, not %d; use traffic_class: system, a UCX provider, or change the host",
			port.ID, *imposed, key.V).fix("%s", command)
	case e.Host.Inferred:
		e.warn(CodeUnhonoured, key.At, "libfabric cannot set a traffic class, and the class that the host gives %s is unknown", port.ID).fix("%s", command)
	default:
		e.fail(CodeUnhonoured, key.At, "libfabric cannot set a traffic class, and the host shows none for %s; use traffic_class: system, a UCX provider, or change the host", port.ID).
			fix("%s", command)
	}
}
