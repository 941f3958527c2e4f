package plan

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

const addressFormat = "D_ADDR_FORMAT"

// daosSettings are read by DAOS's own transport layer, and by the built-in engine.
var daosSettings = []setting{
	{
		name: "D_PROVIDER", key: "provider", shared: always,
		fromKey: func(e *draft) config.Value[string] { return e.Config.Provider },
		syntax: func(value string) (string, error) {
			if p, bad := provider.Parse(value); bad == nil {
				return p.Name, nil
			}
			return "", errors.New("it in the provider key alone")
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
		name: "D_DOMAIN",
		derive: func(e *draft) (string, string) {
			return e.Fabric.Devices[0], either(len(e.Fabric.Devices) > 1, "the first rail: DAOS takes no list here", "the device behind the interface")
		},
		syntax: func(value string) (string, error) {
			if strings.Contains(value, ",") {
				return "", errors.New("one device: DAOS takes no list here, and UCX_NET_DEVICES names the rails")
			}
			return value, nil
		},
		check: func(e *draft, v Variable) {
			f := e.Fabric
			switch {
			case v.Value == f.Devices[0]:
			case slices.Contains(f.Devices, v.Value), f.Component == provider.IB && usesLibfabric(e) && e.Host.Offers(f.Provider, v.Value):
				e.warn(CodeBadValue, v.At, "D_DOMAIN=%s is not the device behind %s, which is %s", v.Value, f.Link.Name, f.Devices[0]).fix("remove it")
			default:
				e.fail(CodeBadValue, v.At, "D_DOMAIN=%s is no device of %s on %s", v.Value, f.Provider.Name, f.Link.Name).fix("remove it, and the plan sets %s", f.Devices[0])
			}
		},
	},
	{
		name: addressFormat, syntax: oneOf("unspec", "ipv4", "ipv6", "native"), shared: unless("unspec", "ipv4"),
		applies: func(e *draft) bool { return e.Fabric.Address.Addr().Is6() },
		derive:  constant("ipv6", "the interface has no IPv4 address"),
		check: func(e *draft, v Variable) {
			if family := addressFamily(e); strings.HasPrefix(v.Value, "ipv") && family != "" && family != v.Value {
				e.fail(CodeBadValue, v.At, "%s=%s, but %s has no such address", addressFormat, v.Value, e.Fabric.Link.Name).fix("remove it, or add an address of that family")
			}
		},
	},
	{
		name: "CRT_TIMEOUT", key: "crt_timeout", fallback: "0", syntax: wholeNumber(math.MaxUint32),
		explain: func(seconds string) string { return either(seconds == "0", "0 means 60 s", "") },
		fromKey: func(e *draft) config.Value[string] { return keyed(e.Config.Timeout, fmt.Sprint(e.Config.Timeout.V)) },
		shared:  func(seconds string) string { return either(seconds == "0", "60", seconds) },
	},
	{
		name: AuthKeyVariable, key: "fabric_auth_key", // shared as a digest: see traits
		fromKey: func(e *draft) config.Value[string] { return e.Config.AuthKey },
		check: func(e *draft, v Variable) {
			if v.Value != "" {
				e.warn(CodeNoEffect, v.At, "fabric_auth_key protects no traffic with %s: only providers outside ib and tcp use it", e.provider.Name).
					fix("remove it, unless your own engine reads %s", AuthKeyVariable)
			}
		},
	},
	{name: "D_LOG_MASK", key: "log_mask", fromKey: func(e *draft) config.Value[string] { return e.Config.LogMask }},
	{name: "D_LOG_FILE", key: "log_file", fromKey: func(e *draft) config.Value[string] { return e.Config.LogFile }},
	{name: "NA_OFI_UNEXPECTED_TAG_MSG", syntax: truth("1", "0"), shared: always}, // its default differs between DAOS releases
	{name: "NA_OFI_CXI_PROTO_RNR", shared: always},
}
