package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// location is how other servers reach this one.
type location struct {
	addr  string // its control address and port; empty while it has none
	lost  error  // why addr is empty
	entry string // the entry of mgmt_svc_replicas that names it, if any
	known string // the address that its system lists for it as a replica, if that still names it
}

// endpoint is how this server is or would be listed among the replicas.
func (l location) endpoint() string { return cmp.Or(l.entry, l.known, l.addr) }

// locate finds this server's address. An entry of the config names this server
// if it has its port and one of its addresses. Its error is a fault of the config.
func locate(ctx context.Context, cfg Config, membership state.Membership) (location, error) {
	var own, others []string
	for _, replica := range membership.Replicas {
		switch {
		case replica.Address == "": // its server has not joined yet
		case replica.ID == membership.Replica:
			own = append(own, replica.Address)
		default:
			others = append(others, replica.Address)
		}
	}
	listed := slices.Clone(cfg.Replicas)
	// A system that began on one host may have grown beyond it.
	if slices.ContainsFunc(others, func(addr string) bool { return !isLoopback(addr) }) {
		listed, own = slices.DeleteFunc(listed, isLoopback), slices.DeleteFunc(own, isLoopback)
		others = slices.DeleteFunc(others, isLoopback)
	}
	local, err := localAddrs()
	if err != nil {
		return location{}, fmt.Errorf("list this host's addresses: %w", err)
	}
	var l location
	entries := resolve(ctx, listed)
	if l.entry, l.addr, err = findSelf(entries, local, cfg); err != nil {
		return l, err
	}
	if l.entry == "" && len(listed)+len(others) > 0 {
		l.known, l.addr, _ = findSelf(resolve(ctx, own), local, cfg) // one that no longer fits is replaced
	}
	if l.addr == "" {
		l.addr, l.lost = sourceAddr(append(entries, resolve(ctx, others)...), cfg)
	}
	if l.addr != "" && !stillLocal(l.addr) {
		l.addr, l.lost = "", fmt.Errorf("control_iface no longer has the address %s: restart the server", cfg.ControlAddr)
	}
	return l, nil
}

// findSelf gives the entry that names this server, and its control address by that entry.
func findSelf(entries []entry, local map[netip.Addr]bool, cfg Config) (text, addr string, err error) {
	for _, e := range entries {
		own := slices.DeleteFunc(slices.Clone(e.ips), func(ip netip.Addr) bool {
			return !ip.IsLoopback() && !local[ip.WithZone("")]
		})
		if e.port != strconv.Itoa(int(cfg.Port)) || len(own) == 0 {
			continue
		}
		if text != "" {
			return "", "", fmt.Errorf("mgmt_svc_replicas names this server twice, as %s and as %s: remove one", text, e.text)
		}
		if addr, err = e.ownAddr(own, cfg); err != nil {
			return "", "", err
		}
		text = e.text
	}
	return text, addr, nil
}

func isLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// stillLocal is false once the host has lost the IP address in addr.
func stillLocal(addr string) bool {
	parsed, err := netip.ParseAddrPort(addr)
	if err != nil || parsed.Addr().IsLoopback() {
		return true
	}
	// This runs for every heartbeat, and listing all addresses takes milliseconds on a host with hundreds of veths.
	if source, _ := sourceFor(parsed); source == parsed.Addr() {
		return true
	}
	local, err := localAddrs()
	return err != nil || local[parsed.Addr().WithZone("")]
}

// sourceFor is the address of this host that a packet to peer would come from.
func sourceFor(peer netip.AddrPort) (netip.Addr, error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(peer)) // which only looks up the route
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}

// selfAddr is where this server always reaches itself.
func selfAddr(cfg Config) string {
	return netip.AddrPortFrom(cmp.Or(cfg.ControlAddr, netip.AddrFrom4([4]byte{127, 0, 0, 1})), cfg.Port).String()
}

// entry is one of mgmt_svc_replicas.
type entry struct {
	text, host, port string
	ips              []netip.Addr // IPv4 first
	err              error
}

func resolve(ctx context.Context, replicas []string) []entry {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	entries := make([]entry, len(replicas))
	var lookups sync.WaitGroup
	for i, text := range slices.Sorted(slices.Values(replicas)) {
		lookups.Go(func() {
			e := &entries[i]
			e.text = text
			if e.host, e.port, e.err = net.SplitHostPort(text); e.err == nil {
				e.ips, e.err = lookup(ctx, e.host)
			}
		})
	}
	lookups.Wait()
	return entries
}

func lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips, err
}

func localAddrs() (map[netip.Addr]bool, error) {
	addrs, err := net.InterfaceAddrs()
	local := map[netip.Addr]bool{}
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			local[prefix.Addr()] = true
		}
	}
	return local, err
}

// misleads is true where a host maps its own name to loopback, as many do.
// That tells nothing about how the others reach it.
func (e entry) misleads(ip netip.Addr) bool {
	_, notLiteral := netip.ParseAddr(e.host)
	return ip.IsLoopback() && notLiteral != nil && !strings.EqualFold(e.host, "localhost")
}

// ownAddr is the control address of the server that this entry names, given those of its addresses that are local.
func (e entry) ownAddr(own []netip.Addr, cfg Config) (string, error) {
	own = slices.DeleteFunc(own, e.misleads)
	switch {
	case cfg.ControlAddr.IsValid() && len(own) > 0 && !slices.Contains(own, cfg.ControlAddr):
		return "", fmt.Errorf("mgmt_svc_replicas names this server as %s, "+
			"but control_iface has it listen on %s alone: make the two agree", e.text, cfg.ControlAddr)
	case cfg.ControlAddr.IsValid():
		return netip.AddrPortFrom(cfg.ControlAddr, cfg.Port).String(), nil
	case len(own) == 0:
		return e.text, nil
	}
	return netip.AddrPortFrom(own[0], cfg.Port).String(), nil
}

// sourceAddr is the control address of a server that no list names. Without control_iface
// it is the one that faces the first replica, which stays the same whoever leads.
func sourceAddr(entries []entry, cfg Config) (string, error) {
	if cfg.ControlAddr.IsValid() || len(entries) == 0 {
		return selfAddr(cfg), nil
	}
	var causes []error
	for _, e := range entries {
		causes = append(causes, e.err)
		for _, ip := range e.ips {
			if e.misleads(ip) { // a further server on a replica's host
				return net.JoinHostPort(e.host, strconv.Itoa(int(cfg.Port))), nil
			}
			source, err := sourceFor(netip.AddrPortFrom(ip, cfg.Port))
			if err == nil {
				return netip.AddrPortFrom(source, cfg.Port).String(), nil
			}
			causes = append(causes, err)
		}
	}
	return "", fmt.Errorf("none of mgmt_svc_replicas can be reached from this host: %w", errors.Join(causes...))
}
