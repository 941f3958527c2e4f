package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// When the user sets these, they also take part in the choice of devices: see draft.options.
const (
	netDevices   = "UCX_NET_DEVICES"
	gidIndex     = "UCX_IB_GID_INDEX"
	partitionKey = string(contract.UCXPKey)
)

const transportList = "UCX_TLS"

var ucxSettings = []setting{
	{
		name: netDevices, applies: usesUCX, syntax: commaList,
		derive: func(e *draft) (string, string) {
			if hasRails(e) {
				return e.Fabric.Domain(), "the interface's port, then its other rails"
			}
			return e.Fabric.Domain(), "the device behind the interface"
		},
	},
	{
		name: transportList, applies: usesUCX, syntax: commaList, shared: always,
		derive: func(e *draft) (string, string) {
			if e.provider.Component == "" {
				return e.provider.Selector(), "the device's transports, and shared memory within a host"
			}
			return e.provider.Selector(), "the provider's transports"
		},
		refuses: func(e *draft, v Variable) bool { return leavesNoTransport(e, v, e.provider.MayAllow, "") },
		check: func(e *draft, v Variable) {
			where := fmt.Sprintf(" on %s (%s)", e.Fabric.Domain(), strings.Join(e.Fabric.Transports, ", "))
			leavesNoTransport(e, v, e.Fabric.Allows, where)
		},
	},
	{
		name: "UCX_TCP_AF_PRIO", derive: constant("inet6", "the engine uses IPv6"),
		applies: func(e *draft) bool {
			return usesUCX(e) && e.Fabric.Component == provider.TCP && e.Fabric.Address.Addr().Is6()
		},
	},
	{
		name: gidIndex, syntax: wholeNumber(255, "auto"), applies: needsGIDIndex, check: checkGIDIndex,
		derive: func(e *draft) (string, string) {
			return fmt.Sprint(e.Fabric.GID.Index), "the interface's own GID, where UCX would choose another"
		},
	},
	{
		name: partitionKey, perTransport: true, syntax: partition, applies: needsPKey, check: checkPKeys,
		derive: func(e *draft) (string, string) { return e.Fabric.PKey.String(), "the interface's partition" },
		shared: unless("auto", host.DefaultPartition.String()),
	},
	{
		name: "UCX_IB_REG_MT_THRESH", key: "fabric.multithreaded_registration", applies: usesUCXVerbs,
		syntax: size, derive: registrationThreshold, check: checkRegistration,
		fromKey: func(e *draft) config.Value[string] {
			return switched(e.cfg.Fabric.MultithreadedRegistration, "4G", "inf")
		},
		meaning: func(threshold string) string { return strconv.FormatBool(strings.EqualFold(threshold, "inf")) },
	},
	{
		name: "UCX_IB_PATH_MTU", perTransport: true, shared: unless("default"),
		syntax: oneOf("default", "512", "1024", "2048", "4096"),
	},
	{name: "UCX_SOCKADDR_TLS_PRIORITY", check: checkConnectionManager},
	{name: "UCX_IB_SL", perTransport: true, syntax: wholeNumber(15, "auto"), shared: unless("auto")},
	{name: "UCX_UNIFIED_MODE", syntax: boolean("y", "n"), shared: unless("n")},

	// A sender fills segments of its own size, and overruns the buffers of a peer whose segments are smaller.
	{name: "UCX_TCP_TX_SEG_SIZE", syntax: size, shared: sizeUnless(defaultTXSegment), check: checkSegments},
	{name: "UCX_TCP_RX_SEG_SIZE", syntax: size, shared: sizeUnless(defaultRXSegment), check: checkSegments},
	{name: "UCX_IB_SEG_SIZE", perTransport: true, syntax: size, shared: inBytes}, // the default differs by transport
}

// sizeUnless shares a size in bytes, unless it is the library's default.
func sizeUnless(libraryDefault string) func(string) string {
	return func(size string) string { return unless(inBytes(libraryDefault))(inBytes(size)) }
}

// UCX's own sizes of a tcp segment.
const defaultTXSegment, defaultRXSegment = "8k", "64k"

// checkSegments refuses sizes with which UCX's tcp transport does not open.
func checkSegments(e *draft, _ Variable) {
	tx, rx := e.ucxValue("UCX_TCP_TX_SEG_SIZE"), e.ucxValue("UCX_TCP_RX_SEG_SIZE")
	sent, sentErr := strconv.Atoi(inBytes(cmp.Or(tx.Value, defaultTXSegment)))
	received, receivedErr := strconv.Atoi(inBytes(cmp.Or(rx.Value, defaultRXSegment)))
	usesTCP := e.Fabric.Provider.Library() == provider.UCX && e.Fabric.Component == provider.TCP
	if usesTCP && sentErr == nil && receivedErr == nil && sent > received {
		e.findings.Add(finding.New(finding.Error, CodeBadValue,
			"UCX does not start with a UCX_TCP_TX_SEG_SIZE (%d) above its UCX_TCP_RX_SEG_SIZE (%d)", sent, received).
			At(cmp.Or(tx.At, rx.At)).WithFix("set UCX_TCP_RX_SEG_SIZE=%d in env_vars, on every host", sent))
	}
}

// checkConnectionManager warns of a list of connection managers with which a listener on RDMA cannot be reached.
func checkConnectionManager(e *draft, _ Variable) {
	v := e.ucxValue("UCX_SOCKADDR_TLS_PRIORITY")
	if usesUCXVerbs(e) && v.Value != "" && !strings.Contains(v.Value, "rdmacm") && !strings.Contains(v.Value, "*") {
		e.findings.Add(finding.New(finding.Warning, CodeBadValue,
			"%s=%s leaves out rdmacm, without which DAOS and other Mercury programs cannot connect on %s",
			v.Name, v.Shown(), e.Fabric.Link.Name).
			At(v.At).WithFix("set %s=rdmacm in env_vars", v.Name))
	}
}

func needsGIDIndex(e *draft) bool { return usesUCXVerbs(e) && e.Fabric.PinGID }

func checkGIDIndex(e *draft, v Variable) {
	if v.Value == "auto" && needsGIDIndex(e) {
		e.findings.Add(finding.New(finding.Error, CodeBadValue,
			"with %s=auto, UCX may not choose the GID of %s", gidIndex, e.Fabric.Link.Name).
			At(v.At).WithFix("remove it, and the plan sets %d", e.Fabric.GID.Index))
	}
}

func needsPKey(e *draft) bool {
	f := e.Fabric
	if !usesUCXVerbs(e) || f.PKey == 0 {
		return false
	}
	choosesAnother := func(p *host.Port) bool { return len(p.PKeys) > 0 && provider.UCXPKey(p).Partition() != f.PKey }
	return f.PKey != host.DefaultPartition || slices.ContainsFunc(f.Ports, choosesAnother)
}

// checkPKeys judges the variable in each of its forms.
func checkPKeys(e *draft, _ Variable) {
	for _, name := range slices.Sorted(maps.Keys(e.given)) {
		if !isTransportForm(name, partitionKey) || !usesUCXVerbs(e) {
			continue
		}
		v, port := e.given[name], e.Fabric.Ports[0]
		key, err := strconv.ParseUint(v.Value, 0, 16)
		switch {
		case err != nil && needsPKey(e):
			e.findings.Add(finding.New(finding.Error, CodeBadValue,
				"with %s=auto, UCX may not choose partition %s of %s", name, e.Fabric.PKey, e.Fabric.Link.Name).
				At(v.At).WithFix("remove it"))
		case err == nil && len(port.PKeys) > 0 && !provider.InPartition(port, host.PKey(key)):
			e.findings.Add(finding.New(finding.Error, provider.CodePKey,
				"%s is not a member of partition %s, which %s names", port.ID, v.Value, name).
				At(v.At).WithFix("remove it, and the plan takes the interface's"))
		}
	}
}

func registrationThreshold(e *draft) (value, reason string) {
	ucx := e.Host.Library(provider.UCX)
	switch {
	case ucx.AtLeast(1, 17):
		return "", ""
	case ucx.Version == "":
		return "inf", "multithreaded registration is faulty before UCX 1.17, and the version is unknown"
	}
	return "inf", "multithreaded registration is faulty in UCX " + ucx.Version
}

func checkRegistration(e *draft, _ Variable) {
	key := e.cfg.Fabric.MultithreadedRegistration
	if key.V == config.On && !usesUCXVerbs(e) {
		e.findings.Add(finding.New(finding.Error, CodeUnsupported,
			"only UCX on an RDMA port registers memory with threads, not %s on %s", e.provider.Name, e.Fabric.Link.Name).
			At(key.At).WithFix("multithreaded_registration: auto"))
	}
}

// leavesNoTransport reports a value of UCX_TLS with which the provider could not carry data.
func leavesNoTransport(e *draft, tls Variable, allows func(string) bool, where string) bool {
	switch {
	case !usesUCX(e) || allows(tls.Value):
		return false
	case allows(tls.Value + ",ud:aux"):
		e.findings.Add(finding.New(finding.Error, CodeContradiction,
			"UCX_TLS=%s has RC without the UD that connects it", tls.Value).
			At(tls.At).WithFix("add ud to it, or remove it"))
	default:
		e.findings.Add(finding.New(finding.Error, CodeContradiction,
			"UCX_TLS=%s leaves none of the transports that provider %s at %s has%s",
			tls.Value, e.provider.Name, e.Config.Provider.At, where).
			At(tls.At).WithFix("remove it, and choose transports with the provider"))
	}
	return true
}
