package plan

import (
	"cmp"
	"fmt"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// derivedField is a part of the contract that is not simply the value of a variable. An empty value leaves it out.
type derivedField struct {
	field contract.Field
	value func(*draft) string
}

var derivedFields = []derivedField{
	{contract.Component, func(e *draft) string { return string(e.Fabric.Component) }},
	{contract.LinkLayer, func(e *draft) string { return string(e.Fabric.LinkLayer()) }},
	{contract.AddressFamily, addressFamily},
	{contract.RoCEVersion, roceVersion},
	{contract.PKey, interfacePartition},
	{contract.UCXClass, effectiveUCXClass},
	{contract.HostClass, hostClass},
	{"efa_unsolicited_write_recv", efaState},
	{contract.AuthKey, authKeyDigest},
}

// contract is the part of the decided engine that peers must share.
func (e *draft) contract() contract.Contract {
	shared := contract.Contract{}
	for _, v := range e.Env {
		if s := settingFor(v.Name); s != nil && s.shared != nil {
			shared[contractField(v.Name)] = s.shared(v.Value)
		}
	}
	for _, derived := range derivedFields {
		shared[derived.field] = derived.value(e)
	}
	return shared.For(e.provider)
}

// writtenContract is the part of the contract that follows from the config alone, on any host.
func (e *draft) writtenContract() contract.Contract {
	shared := contract.Contract{}
	for _, s := range settings {
		if s.shared == nil || s.derive != nil {
			continue
		}
		shared[contractField(s.name)] = s.shared(cmp.Or(e.given[s.name].Value, s.plan(e).Value))
	}
	return shared.For(e.provider)
}

// checkSameContract reports each field in which the engine's contract differs from that of an earlier engine.
func (e *draft) checkSameContract(own, other contract.Contract, otherIndex int) {
	for _, d := range own.Diff(other) {
		e.findings.Add(finding.New(finding.Error, CodeEnginesDiffer,
			"engines %d and %d must share %s, but have %s and %s", otherIndex, e.Index, d.Field, d.Theirs, d.Ours).
			At(e.Config.At).WithFix("give all engines the same value, and interfaces on one fabric"))
	}
}

func addressFamily(e *draft) string {
	addr := e.Fabric.Address.Addr()
	if e.Fabric.GID != nil {
		addr = e.Fabric.GID.Addr
	}
	switch {
	case addr.Is4():
		return "ipv4"
	case addr.Is6():
		return "ipv6"
	}
	return ""
}

func roceVersion(e *draft) string {
	if e.Fabric.GID == nil || e.Fabric.GID.RoCE == 0 {
		return ""
	}
	return fmt.Sprint("v", e.Fabric.GID.RoCE)
}

// interfacePartition serves libfabric, and tcp over IPoIB. UCX's partition is the variable UCX_IB_PKEY.
func interfacePartition(e *draft) string {
	pkey := e.Fabric.Link.PKey.Partition()
	if usesUCXVerbs(e) || pkey == 0 {
		return ""
	}
	return pkey.String()
}

func authKeyDigest(e *draft) string {
	key := cmp.Or(e.env[AuthKeyVariable].Value, e.Config.AuthKey.V)
	if key == "" {
		return ""
	}
	return contract.Digest(e.cfg.Name, key)
}
