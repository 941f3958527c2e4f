package plan

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

const (
	providerVariable = "D_PROVIDER"
	domainVariable   = "D_DOMAIN"
	addressFormat    = "D_ADDR_FORMAT"
	timeoutVariable  = string(contract.Timeout)
)

// daosSettings are read by DAOS's own transport layer, and by the built-in engine.
var daosSettings = []setting{
	{
		name: providerVariable, key: "provider", shared: always,
		fromKey: func(e *draft) config.Value[string] {
			return keyed(e.Config.Provider, contract.ProviderName(e.provider))
		},
		syntax: func(value string) (string, error) {
			p, bad := provider.Parse(value)
			if bad != nil {
				return "", errors.New("it in the provider key alone")
			}
			return contract.ProviderName(p), nil
		},
	},
	{
		name: "D_INTERFACE", key: "fabric_iface",
		fromKey: func(e *draft) config.Value[string] { return e.Config.Iface },
	},
	{
		name: "D_PORT", key: "fabric_iface_port", syntax: wholeNumber(math.MaxUint16),
		fromKey: func(e *draft) config.Value[string] {
			return keyed(e.Config.IfacePort, fmt.Sprint(e.Config.IfacePort.V))
		},
	},
	{
		name: domainVariable, derive: domain, check: checkDomain,
		syntax: func(value string) (string, error) {
			if strings.Contains(value, ",") {
				return "", errors.New("one device: DAOS takes no list here, and UCX_NET_DEVICES names the rails")
			}
			return value, nil
		},
	},
	{
		name: addressFormat, syntax: oneOf("unspec", "ipv4", "ipv6", "native"), shared: unless("unspec", "ipv4"),
		applies: func(e *draft) bool { return e.Fabric.Address.Addr().Is6() },
		derive:  constant("ipv6", "the interface has no IPv4 address"),
		check:   checkAddressFormat,
	},
	{
		name: timeoutVariable, key: "crt_timeout", syntax: wholeNumber(math.MaxUint32),
		fromKey: func(e *draft) config.Value[string] {
			return keyed(e.Config.Timeout, fmt.Sprint(e.Config.Timeout.V))
		},
		fallback: constant("0", "crt_timeout is not set"),
		explain: func(seconds string) string {
			if seconds == "0" {
				return "0 means 60 s"
			}
			return ""
		},
		shared: func(seconds string) string {
			if seconds == "0" {
				return "60"
			}
			return seconds
		},
	},
	{
		// Peers share the key as a digest: see derivedFields.
		name: AuthKeyVariable, key: "fabric_auth_key", check: checkAuthKey,
		applies: func(e *draft) bool { return !usesLibfabric(e) },
		fromKey: func(e *draft) config.Value[string] { return e.Config.AuthKey },
	},
	{name: "D_LOG_MASK", key: "log_mask", fromKey: func(e *draft) config.Value[string] { return e.Config.LogMask }},
	{name: "D_LOG_FILE", key: "log_file", fromKey: func(e *draft) config.Value[string] { return e.Config.LogFile }},
	// This one has no default to leave out, because the default differs between DAOS releases.
	{name: "NA_OFI_UNEXPECTED_TAG_MSG", syntax: boolean("1", "0"), shared: always},
	{name: "NA_OFI_CXI_PROTO_RNR", shared: always},
}

// domain is left unset where Mercury can use all rails, because Mercury puts it in the place of UCX_NET_DEVICES.
// Where it cannot, UCX would choose the same card for every engine, so each is held to its own.
func domain(e *draft) (value, reason string) {
	switch {
	case !hasRails(e):
		return e.Fabric.Devices[0], "the device behind the interface"
	case !e.SpreadsRMA:
		return e.Fabric.Devices[0], "the engine's own port: puts and gets can use only one rail here"
	}
	return "", ""
}

func checkDomain(e *draft, v Variable) {
	f := e.Fabric
	if v.Value == "" || v.Value == f.Devices[0] {
		return
	}
	if slices.Contains(f.Devices, v.Value) ||
		f.Component == provider.IB && usesLibfabric(e) && e.Host.Offers(f.Provider, v.Value) {
		e.findings.Add(finding.New(finding.Warning, CodeBadValue,
			"D_DOMAIN=%s is not the device behind %s, which is %s", v.Value, f.Link.Name, f.Devices[0]).
			At(v.At).WithFix("remove it"))
		return
	}
	e.findings.Add(finding.New(finding.Error, CodeBadValue,
		"D_DOMAIN=%s is not a device of %s on %s", v.Value, f.Provider.Name, f.Link.Name).
		At(v.At).WithFix("remove it, and the plan uses %s", f.Domain()))
}

func checkAddressFormat(e *draft, v Variable) {
	family := addressFamily(e)
	if strings.HasPrefix(v.Value, "ipv") && family != "" && family != v.Value {
		e.findings.Add(finding.New(finding.Error, CodeBadValue,
			"%s=%s, but %s has no such address", addressFormat, v.Value, e.Fabric.Link.Name).
			At(v.At).WithFix("remove it, or add an address of that family"))
	}
}

// checkAuthKey warns of any key. Mercury ignores one with UCX, and with libfabric takes one only for cxi and gni.
func checkAuthKey(e *draft, v Variable) {
	key := e.Config.AuthKey
	switch {
	case v.Value != "" && usesLibfabric(e):
		e.findings.Add(finding.New(finding.Warning, CodeBadValue,
			"DAOS's engine and other Mercury programs do not start with %s and %s", AuthKeyVariable, e.provider.Name).
			At(v.At).WithFix("remove it, unless your own engine reads it"))
	case v.Value != "":
		e.findings.Add(finding.New(finding.Warning, CodeNoEffect,
			"fabric_auth_key protects no traffic with %s: only providers outside ib and tcp use it", e.provider.Name).
			At(v.At).WithFix("remove it, unless your own engine reads %s", AuthKeyVariable))
	case key.Written():
		e.findings.Add(finding.New(finding.Warning, CodeNoEffect,
			"fabric_auth_key protects no traffic with %s, and engines do not get it: Mercury would not start with it",
			e.provider.Name).
			At(key.At).WithFix("remove it; if your own engine needs it, set %s in env_vars", AuthKeyVariable))
	}
}
