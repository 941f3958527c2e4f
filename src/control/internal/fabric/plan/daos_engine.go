package plan

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// CodeDAOSRefuses is for what stock daos_engine would not start with, or would crash under.
const CodeDAOSRefuses finding.Code = "daos-engine-refuses"

const (
	pmemVariable, noShutdownState = "PMEMOBJ_CONF", "sds.at_create=0"
	stackVariable                 = "ABT_THREAD_STACKSIZE"
	ucxStackSize                  = 32768
	maxDAOSName                   = 15
)

// daosEngineVariables are what daos_engine needs to run on a scratch folder.
var daosEngineVariables = []Variable{
	{Name: pmemVariable, Value: noShutdownState, Reason: "daos_engine aborts otherwise without persistent memory"},
	{Name: stackVariable, Value: strconv.Itoa(ucxStackSize), Reason: "UCX overflows daos_engine's default stacks"},
	{Name: "DAOS_TARGET_OVERSUBSCRIBE", Value: "1", Reason: "daos_engine starts on a host with few cores too"},
	{Name: "DD_STDERR", Value: "ERR", Reason: "daos_engine's errors reach the server's log too"},
}

// planDAOSEngine completes the decided variables of an engine of the kind daos, and finds what that would refuse.
func (e *draft) planDAOSEngine() {
	if e.Config.Kind.V != config.DAOS {
		return
	}
	for _, v := range daosEngineVariables {
		if _, given := e.env[v.Name]; !given {
			v.Origin = FromDefault
			e.env[v.Name] = v
		}
	}
	// Stock DAOS adds this to the user's value too.
	if v := e.env[pmemVariable]; !strings.Contains(v.Value, "sds.at_create") {
		v.Value = strings.TrimLeft(strings.TrimRight(v.Value, ";")+";"+noShutdownState, ";")
		e.env[pmemVariable] = v
	}
	e.checkDAOSEngine()
}

func (e *draft) checkDAOSEngine() {
	if e.provider.NotInStock {
		e.findings.Add(finding.New(finding.Error, CodeDAOSRefuses,
			"daos_engine does not have the provider %s", e.provider.Name).
			At(e.Config.Provider.At).WithFix("write the provider that `daos_server config generate --stock` chooses"))
	}
	if e.Fabric.Link.Kind == provider.BarePort {
		e.findings.Add(finding.New(finding.Error, CodeDAOSRefuses,
			"daos_engine needs an IP interface, and %s is an RDMA port without one", e.Fabric.Link.Name).
			At(e.Config.Iface.At).WithFix("name an interface with an IP address in fabric_iface"))
	}
	if v := e.env[AuthKeyVariable]; usesLibfabric(e) && (v.Value != "" || e.Config.AuthKey.Written()) {
		e.findings.Add(finding.New(finding.Error, CodeDAOSRefuses,
			"daos_engine does not start with fabric_auth_key and %s", e.provider.Name).
			At(cmp.Or(v.At, e.Config.AuthKey.At)).WithFix("remove it"))
	}
	name := e.cfg.Name
	unprintable := strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' })
	if len(name) > maxDAOSName || unprintable || strings.ContainsAny(name, ";\"'`\\") {
		e.findings.Add(finding.New(finding.Error, CodeDAOSRefuses, "daos_engine does not take the system name %.60q", name).
			At(e.Config.Kind.At).WithFix("use up to 15 ASCII characters in `name`, without quotes, semicolons or backslashes"))
	}
	v := e.env["D_PORT"]
	if port, _ := strconv.Atoi(v.Value); port+config.DAOSEnginePorts-1 > math.MaxUint16 {
		e.findings.Add(finding.New(finding.Error, CodeDAOSRefuses,
			"daos_engine listens on %d ports in a row", config.DAOSEnginePorts).
			At(v.At).WithFix("set a lower fabric_iface_port"))
	}
	if v := e.env[pmemVariable]; !strings.Contains(v.Value, noShutdownState) {
		e.findings.Add(finding.New(finding.Error, CodeDAOSRefuses,
			"daos_engine aborts unless %s has %s", v.Name, noShutdownState).
			At(v.At).WithFix("remove sds.at_create from it"))
	}
	v = e.env[stackVariable]
	if size, _ := strconv.Atoi(v.Value); usesUCX(e) && size < ucxStackSize {
		e.findings.Add(finding.New(finding.Error, CodeDAOSRefuses,
			"daos_engine crashes with UCX unless %s is at least %d", v.Name, ucxStackSize).
			At(v.At).WithFix("remove it"))
	}
}
