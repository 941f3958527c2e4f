package agent

import (
	"cmp"
	"io/fs"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// describe lists the planned ports as they are now, which may be weeks after the plan was made.
// The plan that it returns also has the engines whose ports cannot be used.
func describe(planned plan.Plan, fabric config.Fabric) (plan.Plan, nettest.Host, error) {
	now, err := probe.Kernel()
	if err != nil {
		return plan.Plan{}, nettest.Host{}, err
	}
	p := withUnusable(planned)
	h := nettest.Host{
		Stack: probe.Machine(), IsolatedRails: fabric.IsolatedRails,
		NetOnly: fabric.NetOnlyAddresses, DownLinks: downLinks(p, now),
	}
	h.Machine, _, _ = strings.Cut(h.Stack, " ")
	planned.Findings = p.Findings
	h.Findings = untestedPorts(planned, fabric)
	for _, port := range topology.Ports(p) {
		h.Ports = append(h.Ports, nettest.Port{Port: port})
	}
	for _, e := range p.Engines {
		engine := nettest.Engine{Index: e.Index, Spreads: e.CouldSpreadRMA, OneDevice: e.Lookup("D_DOMAIN") != ""}
		engine.ListenPort, _ = strconv.Atoi(e.Lookup("D_PORT")) // 0 if it is not set
		for rail, device := range e.Fabric.Devices {
			i := slices.IndexFunc(h.Ports, func(port nettest.Port) bool { return isRail(port, e.Fabric, rail) })
			engine.Ports = append(engine.Ports, i)
			h.Ports[i].Device, h.Ports[i].Provider = device, e.Fabric.Provider.Name
			h.Ports[i].LinkLayer = e.Fabric.LinkLayer()
		}
		h.Engines = append(h.Engines, engine)
	}
	for i := range h.Ports {
		refreshLink(&h.Ports[i], now)
		refreshRDMA(&h.Ports[i], now)
		if h.Fault(&h.Ports[i]) != nil {
			h.Ports[i].Down = cmp.Or(h.Ports[i].Down, "unusable")
		}
	}
	return p, h, nil
}

// untestedPorts are the findings about ports that the plan lacks, which the test must not pass over without a word.
func untestedPorts(p plan.Plan, fabric config.Fabric) (findings finding.List) {
	for _, f := range p.Findings {
		if f.Severity == finding.Error || f.Code == plan.CodeRail || f.Code == plan.CodeRailNotReady ||
			f.Code == check.CodeChosen {
			findings.Add(f)
		}
	}
	cfg := &config.Server{Fabric: fabric}
	for _, e := range p.Engines {
		cfg.Engines = append(cfg.Engines, e.Config)
	}
	if !p.Findings.Has(check.CodeChosen) {
		findings.Add(check.Unused(cfg, p)...)
	}
	for _, f := range check.Run(cfg, p).Findings {
		if f.Severity == finding.Warning && (f.Code == check.CodeRailLost || f.Code == check.CodeRailSlow) {
			findings.Add(f)
		}
	}
	return findings
}

func isRail(port nettest.Port, f provider.Fabric, rail int) bool {
	var rdma host.PortID
	if len(f.Ports) > 0 {
		rdma = f.Ports[rail].ID
	}
	return port.RDMA == rdma && (rail > 0 || port.Interface == f.Link.Name)
}

func refreshLink(port *nettest.Port, now *host.Facts) {
	i := slices.IndexFunc(now.Interfaces, func(link host.Interface) bool { return link.Name == port.Interface })
	if i < 0 {
		if !port.IsRDMA() {
			port.Down = "gone"
		}
		return
	}
	link := now.Interfaces[i]
	if link.Kind == "veth" { // a scan leaves its nominal speed out, but a container's link is held to it
		link.SpeedMbps = max(host.ReadSpeed(sysfs, link.Name), 0)
	}
	port.MTU, port.RateMBs = link.MTU, float64(link.SpeedMbps)/8
	if !slices.ContainsFunc(link.Addresses, func(a host.Address) bool { return a.Prefix == port.Address }) {
		port.Address = provider.ChooseAddress(link, port.IP().Is6())
	}
	port.StrictPath = port.IP().Is4() && max(rpFilter("all"), rpFilter(link.Name)) == 1
	if own, err := net.InterfaceByName(link.Name); err == nil {
		port.MAC = own.HardwareAddr.String()
	}
	if link.State != host.LinkUp && (port.LinkLayer == host.Ethernet || !port.IsRDMA()) { // verbs do not need IPoIB
		port.Down = string(link.State)
	}
}

// rpFilter is 0 for off, 1 for strict and 2 for loose. The higher of an interface's and of "all" counts.
func rpFilter(iface string) int {
	text, _ := fs.ReadFile(sysfs, "proc/sys/net/ipv4/conf/"+iface+"/rp_filter") // absent without IPv4
	mode, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return mode
}

func refreshRDMA(port *nettest.Port, now *host.Facts) {
	if !port.IsRDMA() {
		return
	}
	i := slices.IndexFunc(now.Ports, func(p host.Port) bool { return p.ID == port.RDMA })
	if i < 0 {
		port.Down = "gone"
		return
	}
	rdma := now.Ports[i]
	port.RateMBs, port.Emulated = rdma.RateGbps*1000/8, rdma.Hardware.Driver == host.SoftRoCE
	if port.Down == "" && rdma.State != "" && rdma.State != host.PortActive {
		port.Down = "port state " + rdma.State
	}
}
