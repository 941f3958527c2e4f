package rpc

import (
	"math"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
)

// ScanRequestToProto gives stock DAOS's request, with Railyard's additions.
func ScanRequestToProto(r answer.ScanRequest) *ctl.NetworkScanReq {
	return &ctl.NetworkScanReq{
		Provider:          r.Provider,
		Excludeinterfaces: strings.Join(r.Exclude, ","),
		Verbose:           r.Verbose,
		Rescan:            r.Rescan,
	}
}

// ScanRequestFromProto is the inverse of ScanRequestToProto.
func ScanRequestFromProto(m *ctl.NetworkScanReq) answer.ScanRequest {
	r := answer.ScanRequest{Provider: m.GetProvider(), Verbose: m.GetVerbose(), Rescan: m.GetRescan()}
	for name := range strings.SplitSeq(m.GetExcludeinterfaces(), ",") {
		if name = strings.TrimSpace(name); name != "" {
			r.Exclude = append(r.Exclude, name)
		}
	}
	return r
}

// ScanToProto gives stock DAOS's reply, with Railyard's additions.
func ScanToProto(s answer.Scan) *ctl.NetworkScanResp {
	m := &ctl.NetworkScanResp{Numacount: int32(s.NUMANodes), Corespernuma: int32(s.CoresPerNode), Inferred: s.Inferred}
	for _, o := range s.Offers {
		offer := &ctl.FabricInterface{
			Provider:    o.Provider,
			Device:      o.Interface,
			Priority:    o.Priority,
			Netdevclass: uint32(o.Class),
			Domain:      o.Domain,
			Transports:  o.Transports,
			NumaUnknown: o.NUMANode == nil,
		}
		if o.NUMANode != nil {
			offer.Numanode = uint32(*o.NUMANode)
		}
		m.Interfaces = append(m.Interfaces, offer)
	}
	for _, d := range s.Devices {
		m.Devices = append(m.Devices, &ctl.Device{
			Interface: d.Interface,
			RdmaPort:  d.RDMAPort,
			LinkLayer: d.LinkLayer,
			State:     d.State,
			RateGbps:  d.RateGbps,
			Mtu:       uint32(d.MTU),
			Addresses: d.Addresses,
			NumaNode:  nodeToProto(d.NUMANode),
			Driver:    d.Driver,
		})
	}
	for _, o := range s.Omissions {
		m.Omissions = append(m.Omissions, &ctl.Omission{Subject: o.Subject, Reason: o.Reason})
	}
	return m
}

// ScanFromProto is the inverse of ScanToProto.
func ScanFromProto(m *ctl.NetworkScanResp) answer.Scan {
	s := answer.Scan{NUMANodes: int(m.GetNumacount()), CoresPerNode: int(m.GetCorespernuma()), Inferred: m.GetInferred()}
	for _, i := range m.GetInterfaces() {
		offer := answer.Offer{
			Provider:   i.GetProvider(),
			Interface:  i.GetDevice(),
			Priority:   i.GetPriority(),
			Class:      host.Class(i.GetNetdevclass()),
			Domain:     i.GetDomain(),
			Transports: i.GetTransports(),
		}
		if !i.GetNumaUnknown() {
			offer.NUMANode = new(int(i.GetNumanode()))
		}
		s.Offers = append(s.Offers, offer)
	}
	for _, d := range m.GetDevices() {
		device := answer.Device{
			Interface: d.GetInterface(),
			RDMAPort:  d.GetRdmaPort(),
			LinkLayer: d.GetLinkLayer(),
			State:     d.GetState(),
			MTU:       int(d.GetMtu()),
			Addresses: d.GetAddresses(),
			NUMANode:  nodeFromProto(d.NumaNode),
			Driver:    d.GetDriver(),
		}
		if rate := d.GetRateGbps(); rate > 0 && !math.IsInf(rate, 1) { // JSON has no NaN and no infinity
			device.RateGbps = rate
		}
		s.Devices = append(s.Devices, device)
	}
	for _, o := range m.GetOmissions() {
		s.Omissions = append(s.Omissions, answer.Omission{Subject: o.GetSubject(), Reason: o.GetReason()})
	}
	return s
}

func nodeToProto(node *int) *uint32 {
	if node == nil {
		return nil
	}
	return new(uint32(*node))
}

func nodeFromProto(node *uint32) *int {
	if node == nil {
		return nil
	}
	return new(int(*node))
}
