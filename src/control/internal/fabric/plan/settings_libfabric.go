package plan

import (
	"math"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

const unsolicitedWriteRecv = "FI_EFA_USE_UNSOLICITED_WRITE_RECV"

var libfabricSettings = []setting{
	{
		name: "FI_PROVIDER", applies: usesLibfabric, refuses: excludesProvider,
		derive: func(e *draft) (string, string) { return e.provider.Selector(), "the provider's name in libfabric" },
	},
	{
		name: "FI_TCP_IFACE", check: checkInterfaceFilter(provider.TCP),
		applies: func(e *draft) bool { return usesLibfabric(e) && e.Fabric.Component == provider.TCP },
		derive:  func(e *draft) (string, string) { return e.Fabric.Devices[0], "keeps libfabric off other interfaces" },
	},
	{
		name: "FI_VERBS_IFACE", applies: usesLibfabricVerbs, check: checkInterfaceFilter(provider.IB),
		derive: func(e *draft) (string, string) { return e.Fabric.Link.Name, "keeps libfabric off other interfaces" },
	},
	{
		name: string(contract.SRX), key: "disable_srx", syntax: boolean("1", "0"), shared: always, check: checkSRX,
		applies:  func(e *draft) bool { return e.provider.RXM() },
		fallback: constant("1", "disable_srx is not set"),
		fromKey: func(e *draft) config.Value[string] {
			if e.Config.DisableSRX.V {
				return keyed(e.Config.DisableSRX, "0")
			}
			return keyed(e.Config.DisableSRX, "1")
		},
	},
	{name: "FI_OFI_RXM_BUFFER_SIZE", syntax: wholeNumber(math.MaxUint32), shared: unless("16384")},
	{name: "FI_OFI_RXM_EAGER_LIMIT", syntax: wholeNumber(math.MaxUint32), shared: always},
	{name: "FI_OFI_RXM_USE_RNDV_WRITE", syntax: boolean("1", "0"), shared: unless("0")},
	{name: "FI_OFI_RXM_ENABLE_PASSTHRU", syntax: boolean("1", "0"), shared: unless("0")},
	{
		name: unsolicitedWriteRecv, key: "fabric.efa_unsolicited_write_recv", applies: usesEFA,
		syntax: boolean("1", "0"), shared: always, check: checkUnsolicitedWriteRecv,
		fromKey: func(e *draft) config.Value[string] {
			return switched(e.cfg.Fabric.EFAUnsolicitedWriteRecv, "1", "0")
		},
		derive: func(e *draft) (string, string) {
			can, known := efaSupport(e)
			switch {
			case can:
				return "1", "the device and this release of libfabric both support it"
			case known:
				return "0", "the device or libfabric lacks it"
			}
			return "0", "support by the device and libfabric is unknown"
		},
	},
}

// excludesProvider reports a value of FI_PROVIDER that hides the config's provider.
func excludesProvider(e *draft, v Variable) bool {
	core, _, _ := strings.Cut(e.provider.Selector(), ";")
	list, negated := strings.CutPrefix(strings.ToLower(v.Value), "^")
	names := strings.Split(list, ",")
	listed := slices.Contains(names, core) || slices.Contains(names, e.provider.Selector())
	if !usesLibfabric(e) || listed != negated {
		return false
	}
	e.findings.Add(finding.New(finding.Error, CodeContradiction,
		"FI_PROVIDER=%s contradicts provider at %s", v.Value, e.Config.Provider.At).
		At(v.At).WithFix("remove it"))
	return true
}

// checkInterfaceFilter refuses a filter that hides the engine's interface. libfabric reads it as the start of a name.
func checkInterfaceFilter(component provider.Component) func(*draft, Variable) {
	return func(e *draft, v Variable) {
		f := e.Fabric
		matches := strings.HasPrefix(f.Link.Name, v.Value) || v.Value == f.Devices[0]
		if usesLibfabric(e) && f.Component == component && !matches {
			e.findings.Add(finding.New(finding.Error, CodeContradiction,
				"%s=%s contradicts fabric_iface at %s", v.Name, v.Value, e.Config.Iface.At).
				At(v.At).WithFix("remove it"))
		}
	}
}

func checkSRX(e *draft, _ Variable) {
	if key := e.Config.DisableSRX; key.V && !e.provider.RXM() {
		e.findings.Add(finding.New(finding.Warning, CodeNoEffect,
			"disable_srx has no effect with %s: only ofi_rxm providers read it", e.provider.Name).
			At(key.At).WithFix("remove it"))
	}
}

// efaSupport tells whether device and library both have unsolicited write receive.
func efaSupport(e *draft) (can, known bool) {
	library := e.Host.Library(provider.Libfabric)
	device, asked := library.UnsolicitedWriteRecv[e.Fabric.Ports[0].ID.Device]
	if asked && !device || library.Version != "" && !library.AtLeast(1, 22) {
		return false, true
	}
	can = device && library.Version != ""
	return can, can
}

// efaIgnoresSwitch is true of libfabric 1.22, which has the feature but not the variable.
func efaIgnoresSwitch(e *draft) bool {
	library := e.Host.Library(provider.Libfabric)
	backported := len(library.Variables) > 0 && library.Reads(unsolicitedWriteRecv)
	return library.AtLeast(1, 22) && !library.AtLeast(2, 0) && !backported
}

// efaState is whether the feature is in effect. Hosts with the same variable can still differ in that.
func efaState(e *draft) string {
	if !usesEFA(e) {
		return ""
	}
	can, known := efaSupport(e)
	switch {
	case e.env[unsolicitedWriteRecv].Value == "0" && !efaIgnoresSwitch(e), known && !can:
		return "off"
	case can:
		return "on"
	}
	return "unknown"
}

func checkUnsolicitedWriteRecv(e *draft, v Variable) {
	if !usesEFA(e) {
		if key := e.cfg.Fabric.EFAUnsolicitedWriteRecv; key.V == config.On {
			e.findings.Add(finding.New(finding.Error, CodeUnsupported,
				"unsolicited write receive is a feature of ofi+efa, not of %s", e.provider.Name).
				At(key.At).WithFix("efa_unsolicited_write_recv: auto"))
		}
		return
	}
	library := e.Host.Library(provider.Libfabric)
	can, known := efaSupport(e)
	switch {
	case v.Value == "1" && known && !can:
		e.findings.Add(finding.New(finding.Error, CodeUnsupported,
			"%s with libfabric %s has no unsolicited write receive", e.Fabric.Ports[0].ID.Device, library.Version).
			At(v.At).
			WithFix("efa_unsolicited_write_recv: auto; the feature needs libfabric 1.22, and a device and driver that have it"))
	case v.Value == "0" && can && efaIgnoresSwitch(e):
		e.findings.Add(finding.New(finding.Error, CodeUnsupported,
			"libfabric %s cannot switch off unsolicited write receive", library.Version).
			At(v.At).WithFix("use libfabric 2.0 or later, or efa_unsolicited_write_recv: auto"))
	case v.Value == "1" && can && !library.AtLeast(2, 4): // from 2.4 on, peers that differ only slow down
		e.findings.Add(finding.New(finding.Info, CodeUnverified,
			"libfabric %s has unsolicited write receive only if it was built against an rdma-core that has it, "+
				"which it does not show; writes fail between hosts that differ in this", library.Version).
			At(v.At).WithFix("install one and the same build on every host, or libfabric 2.4 or later"))
	}
}
