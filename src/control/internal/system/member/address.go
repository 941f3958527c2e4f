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

	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
)

// location is where a server stands among the replicas.
type location struct {
	replicas []string // where to reach them, in order
	entry    string   // which of them it is, if any
	name     string   // its own name in the record; empty if it is no replica
	addr     string   // its control address and port; empty while no replica has a route
	lost     error    // why addr is empty
}

// names gives the replicas as the record knows them.
func (p location) names() []string {
	if len(p.replicas) == 1 {
		return []string{store.OnlyReplica}
	}
	return p.replicas
}

// locate finds this server among the replicas: an entry is this server if it has
// its port and names one of its addresses.
func locate(ctx context.Context, cfg Config) (location, error) {
	if len(cfg.Replicas) == 0 {
		addr := netip.AddrPortFrom(cmp.Or(cfg.ControlAddr, netip.AddrFrom4([4]byte{127, 0, 0, 1})), cfg.Port).String()
		return location{replicas: []string{addr}, entry: addr, name: store.OnlyReplica, addr: addr}, nil
	}
	entries := resolve(ctx, cfg.Replicas)
	local, err := localAddrs()
	if err != nil {
		return location{}, fmt.Errorf("list this host's addresses: %w", err)
	}
	var p location
	for _, e := range entries {
		p.replicas = append(p.replicas, e.text)
	}
	for _, e := range entries {
		own := slices.DeleteFunc(slices.Clone(e.ips), func(ip netip.Addr) bool { return !ip.IsLoopback() && !local[ip.WithZone("")] })
		if e.port != strconv.Itoa(int(cfg.Port)) || len(own) == 0 {
			continue
		}
		if p.name != "" {
			return p, fmt.Errorf("mgmt_svc_replicas names this server twice, as %s and as %s: remove one", p.name, e.text)
		}
		if p.addr, err = e.ownAddr(own, cfg); err != nil {
			return p, err
		}
		p.entry, p.name = e.text, e.text
	}
	switch {
	case p.name == "":
		p.addr, p.lost = sourceAddr(entries, cfg)
	case len(entries) == 1:
		p.name = store.OnlyReplica
	}
	return p, nil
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

// misleads is true where a host maps its own name to loopback, as many do: that tells nothing about how the others reach it.
func (e entry) misleads(ip netip.Addr) bool {
	_, notLiteral := netip.ParseAddr(e.host)
	return ip.IsLoopback() && notLiteral != nil && !strings.EqualFold(e.host, "localhost")
}

// ownAddr is the control address of the replica that this entry names, given those of its addresses that are local.
func (e entry) ownAddr(own []netip.Addr, cfg Config) (string, error) {
	own = slices.DeleteFunc(own, e.misleads)
	switch {
	case cfg.ControlAddr.IsValid() && len(own) > 0 && !slices.Contains(own, cfg.ControlAddr):
		return "", fmt.Errorf("mgmt_svc_replicas names this server as %s, but control_iface has it listen on %s alone: make the two agree", e.text, cfg.ControlAddr)
	case cfg.ControlAddr.IsValid():
		return netip.AddrPortFrom(cfg.ControlAddr, cfg.Port).String(), nil
	case len(own) == 0:
		return e.text, nil
	}
	return netip.AddrPortFrom(own[0], cfg.Port).String(), nil
}

// sourceAddr is the control address of a server that is no replica. Without control_iface
// it is the one that faces the first replica, which stays the same whoever leads.
func sourceAddr(entries []entry, cfg Config) (string, error) {
	if cfg.ControlAddr.IsValid() {
		return netip.AddrPortFrom(cfg.ControlAddr, cfg.Port).String(), nil
	}
	var causes []error
	for _, e := range entries {
		causes = append(causes, e.err)
		for _, ip := range e.ips {
			if e.misleads(ip) { // a further server on a replica's host
				return net.JoinHostPort(e.host, strconv.Itoa(int(cfg.Port))), nil
			}
			// Connecting a UDP socket only looks up the route.
			conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, cfg.Port)))
			if err == nil {
				defer conn.Close()
				return netip.AddrPortFrom(conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), cfg.Port).String(), nil
			}
			causes = append(causes, err)
		}
	}
	return "", fmt.Errorf("none of mgmt_svc_replicas can be reached from this host: %w", errors.Join(causes...))
}
