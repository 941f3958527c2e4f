package plan

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

// These also choose the fabric when the user gives them: see options.
const (
	netDevices   = "UCX_NET_DEVICES"
	gidIndex     = "UCX_IB_GID_INDEX"
	partitionKey = "UCX_IB_PKEY"
)

var ucxSettings = []setting{
	{
		name: netDevices, applies: usesUCX, syntax: commaList,
		derive: func(e *draft) (string, string) {
			return e.Fabric.Domain(), either(len(e.Fabric.Devices) > 1, "the interface's port, then its other rails", "the device behind the interface")
		},
	},
	{
		name: "UCX_TLS", applies: usesUCX, syntax: commaList, shared: always,
		derive: func(e *draft) (string, string) {
			return e.provider.Selector(), either(e.provider.Name == "ucx+all", "the device's transports, and shared memory within a host", "the provider's transports")
		},
		refuses: func(e *draft, v Variable) bool { return leavesNoTransport(e, v, e.provider.MayAllow, "") },
		check: func(e *draft, v Variable) {
			leavesNoTransport(e, v, e.Fabric.Allows, fmt.Sprintf(" on %s (%s)", e.Fabric.Domain(), strings.Join(e.Fabric.Transports, ", ")))
		},
	},
	{
		name:    "UCX_MAX_RNDV_RAILS",
		applies: func(e *draft) bool { return len(e.Fabric.Devices) > 2 },
		derive: func(e *draft) (string, string) {
			return fmt.Sprint(min(len(e.Fabric.Devices), 4)), "UCX would use two of the rails, and can use four"
		},
	},
	{
		name: "UCX_TCP_AF_PRIO", derive: constant("inet6", "the engine uses IPv6"),
		applies: func(e *draft) bool {
			return usesUCX(e) && e.Fabric.Component == provider.TCP && e.Fabric.Address.Addr().Is6()
		},
	},
	{
		name: gidIndex, syntax: wholeNumber(255, "auto"),
		applies: func(e *draft) bool { return usesUCXVerbs(e) && e.Fabric.PinGID },
		check: func(e *draft, v Variable) {
			if v.Value == "auto" && usesUCXVerbs(e) && e.Fabric.PinGID {
				e.fail(CodeBadValue, v.At, "with %s=auto, UCX may not choose the GID of %s", gidIndex, e.Fabric.Link.Name).fix("remove it, and the plan sets %d", e.Fabric.GID.Index)
			}
		},
		derive: func(e *draft) (string, string) {
			return fmt.Sprint(e.Fabric.GID.Index), "the interface's own GID, where UCX would choose another"
		},
	},
	{
		name: partitionKey, perTransport: true, shared: unless("auto", host.DefaultPartition.String()),
		applies: needsPKey, check: checkPKeys,
		derive: func(e *draft) (string, string) { return e.Fabric.PKey.String(), "the interface's partition" },
		// UCX refuses a key with the membership bit, which is how sysfs shows it.
		syntax: func(value string) (string, error) {
			key, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(value), "0x"), 16, 16)
			if strings.EqualFold(value, "auto") {
				return "auto", nil
			}
			if err != nil || host.PKey(key).Partition() == 0 {
				return "", errors.New("a partition in hex, such as 0x0001, or remove it to get the interface's")
			}
			return host.PKey(key).Partition().String(), nil
		},
	},
	{
		name: "UCX_IB_REG_MT_THRESH", key: "fabric.multithreaded_registration", applies: usesUCXVerbs,
		fromKey: func(e *draft) config.Value[string] {
			return switched(e.cfg.Fabric.MultithreadedRegistration, "4G", "inf")
		},
		derive: func(e *draft) (string, string) {
			switch ucx := e.Host.Library(provider.UCX); {
			case ucx.AtLeast(1, 17):
				return "", ""
			case ucx.Version == "":
				return "inf", "multithreaded registration is faulty before UCX 1.17, and the version is unknown"
			default:
				return "inf", "multithreaded registration is faulty in UCX " + ucx.Version
			}
		},
		syntax: func(value string) (string, error) {
			if ok, _ := regexp.MatchString(`(?i)^(inf|auto|\d+([kmgt]b?|b)?)$`, value); !ok {
				return "", errors.New("a size such as 4G, or inf")
			}
			return value, nil
		},
		meaning: func(threshold string) string { return either(strings.EqualFold(threshold, "inf"), "off", "on") },
		check: func(e *draft, _ Variable) {
			if key := e.cfg.Fabric.MultithreadedRegistration; key.V == config.On && !usesUCXVerbs(e) {
				e.fail(CodeUnhonoured, key.At, "only UCX on an RDMA port registers memory with threads, not %s on %s", e.provider.Name, e.Fabric.Link.Name).
					fix("multithreaded_registration: auto")
			}
		},
	},
	{name: "UCX_IB_PATH_MTU", perTransport: true, syntax: oneOf("default", "512", "1024", "2048", "4096"), shared: unless("default")},
	{name: "UCX_UNIFIED_MODE", syntax: truth("y", "n"), shared: unless("n")},
}

func needsPKey(e *draft) bool {
	f := e.Fabric
	choosesAnother := func(p *host.Port) bool { return len(p.PKeys) > 0 && provider.UCXPKey(p).Partition() != f.PKey }
	return usesUCXVerbs(e) && f.PKey != 0 && (f.PKey != host.DefaultPartition || slices.ContainsFunc(f.Ports, choosesAnother))
}

// checkPKeys judges the variable in each of its forms.
func checkPKeys(e *draft, _ Variable) {
	for _, name := range slices.Sorted(maps.Keys(e.given)) {
		if !isForm(name, partitionKey) || !usesUCXVerbs(e) {
			continue
		}
		v, port := e.given[name], e.Fabric.Ports[0]
		key, err := strconv.ParseUint(v.Value, 0, 16)
		if err != nil && needsPKey(e) {
			e.fail(CodeBadValue, v.At, "with %s=auto, UCX may not choose partition %s of %s", name, e.Fabric.PKey, e.Fabric.Link.Name).fix("remove it")
		} else if err == nil && len(port.PKeys) > 0 && !provider.InPartition(port, host.PKey(key)) {
			e.fail(provider.CodePKey, v.At, "%s is not a member of partition %s, which %s names", port.ID, v.Value, name).fix("remove it, and the plan takes the interface's")
		}
	}
}

// commaList drops the spaces that UCX would take as part of a name.
func commaList(value string) (string, error) {
	names := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
	if len(names) == 0 {
		return "", errors.New("names with commas between them")
	}
	return strings.Join(names, ","), nil
}

func leavesNoTransport(e *draft, tls Variable, allows func(string) bool, where string) bool {
	switch {
	case !usesUCX(e) || allows(tls.Value):
		return false
	case allows(tls.Value + ",ud:aux"):
		e.fail(CodeContradiction, tls.At, "UCX_TLS=%s has RC without the UD that connects it", tls.Value).fix("add ud to it, or remove it")
	default:
		e.fail(CodeContradiction, tls.At, "UCX_TLS=%s leaves none of the transports that provider %s at %s has%s", tls.Value, e.provider.Name, e.Config.Provider.At, where).
			fix("remove it, and choose transports with the provider")
	}
	return true
}
