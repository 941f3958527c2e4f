package endpoint

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/native/ofi"
	"github.com/railyard-hpc/railyard/src/control/internal/native/ucx"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// messenger carries messages to and from one peer, each way in order. A buffer
// belongs to it until Wait returns.
type messenger interface {
	Send(message []byte)
	Receive(buffer []byte)
	Wait(ctx context.Context) error
}

// transport is a fabric endpoint that meets one peer at a time.
type transport interface {
	messenger
	Addresses() (full, netOnly []byte)
	// Connect is called by both peers, with the same id. One of them leads.
	Connect(ctx context.Context, peer []byte, id uint64, leads bool) error
	// Skip makes up for a Connect that the peer called and this end did not.
	Skip(peer []byte)
	// Transports names what carries the traffic to the peer, as "transport/device".
	Transports() []string
	// Disconnect follows every Connect. If it fails, the transport is lost.
	Disconnect() error
	// Tidy does what is due while no message is expected.
	Tidy()
	Close()
}

// open starts the transport that the environment names, for messages in memory.
func open(memory []byte) (t transport, uri string, err error) {
	chosen, iface := os.Getenv("D_PROVIDER"), os.Getenv("D_INTERFACE")
	var port uint64
	if text, set := os.LookupEnv("D_PORT"); set {
		if port, err = strconv.ParseUint(text, 10, 16); err != nil {
			return nil, "", fmt.Errorf("D_PORT=%q is no port", text)
		}
	}
	// RDMA through UCX or EFA works without an IP address.
	ip, noIP := interfaceIP(iface, os.Getenv("D_ADDR_FORMAT") == "ipv6")
	source := netip.AddrPortFrom(ip, uint16(port))

	switch library, name, _ := strings.Cut(chosen, "+"); {
	case library == "ucx":
		t, err = ucx.Open(memory)
	case library == "ofi":
		var e *ofi.Endpoint
		if e, err = ofi.Open(name, os.Getenv("D_DOMAIN"), source, memory); err == nil {
			t, source = e, netip.AddrPortFrom(ip, e.Port())
		}
	case chosen != "builtin+tcp":
		err = fmt.Errorf("D_PROVIDER=%q is no provider; `daos_server start` runs the engine with its environment", chosen)
	case noIP != nil:
		err = noIP
	default:
		var s *sockets
		if s, err = listen(source); err == nil {
			t, source = s, s.address
		}
	}
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("open %s on %s: %w", chosen, iface, err)
	case noIP != nil:
		return t, chosen + "://" + iface, nil
	}
	return t, chosen + "://" + strings.TrimSuffix(source.String(), ":0"), nil
}

// interfaceIP returns the address that the plan has chosen too.
func interfaceIP(name string, ipv6 bool) (netip.Addr, error) {
	links, err := probe.Links()
	if err != nil {
		return netip.Addr{}, err
	}
	for _, link := range links {
		if address := provider.ChooseAddress(link, ipv6); link.Name == name && address.IsValid() {
			return address.Addr(), nil
		}
	}
	return netip.Addr{}, fmt.Errorf("there is no interface %q with a usable IP address", name)
}
