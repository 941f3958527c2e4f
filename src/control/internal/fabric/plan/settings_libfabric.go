package plan

import (
	"math"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

const unsolicitedWriteRecv = "FI_EFA_USE_UNSOLICITED_WRITE_RECV"

var libfabricSettings = []setting{
	{
		name: "FI_PROVIDER", applies: usesLibfabric,
		derive: func(e *draft) (string, string) { return e.provider.Selector(), "the provider's name in libfabric" },
		refuses: func(e *draft, v Variable) bool {
			core, _, _ := strings.Cut(e.provider.Selector(), ";")
			list, negated := strings.CutPrefix(strings.ToLower(v.Value), "^")
			names := strings.Split(list, ",")
			if !usesLibfabric(e) || (slices.Contains(names, core) || slices.Contains(names, e.provider.Selector())) != negated {
				return false
			}
			e.fail(CodeContradiction, v.At, "FI_PROVIDER=%s contradicts provider at %s", v.Value, e.Config.Provider.At).fix("remove it")
			return true
		},
	},
	{
		name: "FI_TCP_IFACE", check: keepsInterface(provider.TCP),
		applies: func(e *draft) bool { return usesLibfabric(e) && e.Fabric.Component == provider.TCP },
		derive:  func(e *draft) (string, string) { return e.Fabric.Devices[0], "keeps libfabric off other interfaces" },
	},
	{
		name: "FI_VERBS_IFACE", applies: usesLibfabricVerbs, check: keepsInterface(provider.IB),
		derive: func(e *draft) (string, string) { return e.Fabric.Link.Name, "keeps libfabric off other interfaces" },
	},
	{
		name: "FI_OFI_RXM_USE_SRX", key: "disable_srx", fallback: "1", syntax: truth("1", "0"), shared: always,
		applies: func(e *draft) bool { return e.provider.RXM() },
		fromKey: func(e *draft) config.Value[string] {
			return keyed(e.Config.DisableSRX, either(e.Config.DisableSRX.V, "0", "1"))
		},
		check: func(e *draft, _ Variable) {
			if key := e.Config.DisableSRX; key.V && !e.provider.RXM() {
				e.warn(CodeNoEffect, key.At, "disable_srx has no effect with %s: only ofi_rxm providers read it", e.provider.Name).fix("remove it")
			}
		},
	},
	{name: "FI_OFI_RXM_BUFFER_SIZE", syntax: wholeNumber(math.MaxUint32), shared: unless("16384")},
	{name: "FI_OFI_RXM_EAGER_LIMIT", syntax: wholeNumber(math.MaxUint32), shared: always},
	{
		name: unsolicitedWriteRecv, key: "fabric.efa_unsolicited_write_recv", applies: usesEFA, syntax: truth("1", "0"), shared: always,
		fromKey: func(e *draft) config.Value[string] { return switched(e.cfg.Fabric.EFAUnsolicitedWriteRecv, "1", "0") },
		derive: func(e *draft) (string, string) {
			switch can, known := efaSupport(e); {
			case can:
				return "1", "the device and libfabric both support it"
			case known:
				return "0", "the device or libfabric lacks it"
			}
			return "0", "support by the device and libfabric is unknown"
		},
		check: checkUnsolicitedWriteRecv,
	},
}

// keepsInterface refuses a filter that would hide the engine's own interface. libfabric reads it as the start of a name.
func keepsInterface(component provider.Component) func(*draft, Variable) {
	return func(e *draft, v Variable) {
		f := e.Fabric
		if usesLibfabric(e) && f.Component == component && !strings.HasPrefix(f.Link.Name, v.Value) && v.Value != f.Devices[0] {
			e.fail(CodeContradiction, v.At, "%s=%s contradicts fabric_iface at %s", v.Name, v.Value, e.Config.Iface.At).fix("remove it")
		}
	}
}

func usesEFA(e *draft) bool { return e.provider.Name == "ofi+efa" }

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

// efaState is what peers will see, which equal variables do not settle.
func efaState(e *draft) string {
	if !usesEFA(e) {
		return ""
	}
	can, known := efaSupport(e)
	switch {
	case e.Lookup(unsolicitedWriteRecv) == "0" && !efaIgnoresSwitch(e), known && !can:
		return "off"
	case can:
		return "on"
	}
	return "unknown"
}

func checkUnsolicitedWriteRecv(e *draft, v Variable) {
	if !usesEFA(e) {
		if key := e.cfg.Fabric.EFAUnsolicitedWriteRecv; key.V == config.On {
			e.fail(CodeUnhonoured, key.At, "unsolicited write receive is a feature of ofi+efa, not of %s", e.provider.Name).fix("efa_unsolicited_write_recv: auto")
		}
		return
	}
	version := e.Host.Library(provider.Libfabric).Version
	switch can, known := efaSupport(e); {
	case v.Value == "1" && known && !can:
		e.fail(CodeUnhonoured, v.At, "%s with libfabric %s has no unsolicited write receive", e.Fabric.Ports[0].ID.Device, version).
			fix("efa_unsolicited_write_recv: auto; the feature needs libfabric 1.22, and a device and driver that have it")
	case v.Value == "0" && can && efaIgnoresSwitch(e):
		e.fail(CodeUnhonoured, v.At, "libfabric %s cannot switch off unsolicited write receive", version).
			fix("use libfabric 2.0 or later, or efa_unsolicited_write_recv: auto")
	}
}
