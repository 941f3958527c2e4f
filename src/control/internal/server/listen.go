package server

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// controlAddress is the first address of control_iface, IPv4 before IPv6.
// Without that key it is invalid, for all addresses.
func controlAddress(cfg *config.Server) (netip.Addr, error) {
	iface := cfg.ControlIface
	if !iface.Written() {
		return netip.Addr{}, nil
	}
	facts, err := probe.Kernel()
	if err != nil {
		return netip.Addr{}, err
	}
	i := slices.IndexFunc(facts.Interfaces, func(link host.Interface) bool {
		return link.Name == iface.V && len(link.Routable()) > 0
	})
	if i < 0 {
		return netip.Addr{}, finding.New(finding.Error, provider.CodeNoInterface,
			"control_iface %q is not an interface with an address", iface.V).
			At(iface.At).WithFix("name one from `ip -br address`, or remove the key to listen on all")
	}
	ipv4First := func(a, b host.Address) int { return a.Prefix.Addr().BitLen() - b.Prefix.Addr().BitLen() }
	return slices.MinFunc(facts.Interfaces[i].Routable(), ipv4First).Prefix.Addr(), nil
}

// listen opens the port that a config key gives.
func listen(address netip.Addr, port uint16, key string) (net.Listener, error) {
	name := ""
	if address.IsValid() {
		name = address.String()
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(name, strconv.Itoa(int(port))))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, finding.New(finding.Error, codePort, "port %d is in use, perhaps by stock DAOS or another daos_server",
			port).WithFix("stop that, or set another `%s`", key)
	}
	if err != nil {
		return nil, finding.New(finding.Error, codePort, "%v", err).WithFix("set another `%s`", key)
	}
	return listener, nil
}
