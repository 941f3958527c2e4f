package agent

import (
	"context"
	"errors"

	"github.com/railyard-hpc/railyard/src/control/internal/agent/attach"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// What a check of a client says of the system's answer.
const (
	CodeNoAnswer        finding.Code = "system-no-answer"
	CodeNoneJoined      finding.Code = "no-engine-joined"
	CodeContractPartial finding.Code = "contract-partial"
)

// Check judges this host as a client, on a fresh answer of the system's.
func (a Agent) Check(ctx context.Context) (attach.Verdict, error) {
	verdict := attach.Verdict{System: a.Config.Name, Findings: finding.List{}}
	info, err := a.Ask(ctx, true)
	if ctx.Err() != nil {
		return verdict, err
	}
	if err != nil {
		verdict.Findings.Add(findingOf(err))
		return verdict, nil
	}
	choice, err := a.choose(ctx, probe.NewInFolder(""), info)
	if ctx.Err() != nil {
		return verdict, ctx.Err()
	}
	verdict.Findings.AddError(err)
	verdict.Findings.Add(choice.Findings...)
	if len(choice.Engines) > 0 {
		judge(&verdict, choice, info)
		verdict.Findings.Add(findDuplicates(choice.Engines[0].Host.Interfaces, info, a.Config.AccessPoints)...)
	}
	verdict.Findings.SortBySeverity()
	return verdict, nil
}

// judge adds the checks of a host that has an interface to use.
func judge(verdict *attach.Verdict, choice Choice, info attach.Info) {
	fabric, engines := choice.Fabric(), info.Engines()
	verdict.Provider, verdict.Interface, verdict.Devices = fabric.Provider.Name, fabric.Link.Name, fabric.Devices
	verdict.Findings.Add(check.Client(choice.usable, engines)...)
	if len(info.Ranks) == 0 {
		verdict.Findings.Add(finding.New(finding.Warning, CodeNoneJoined, "no engine of the system is running").
			WithFix("dmg system query -v  # says why"))
	}
	if _, whole := info.Known(); !whole {
		verdict.Unjudged = append(verdict.Unjudged, "most of the contract")
		verdict.Findings.Add(finding.New(finding.Info, CodeContractPartial,
			"stock servers tell only the provider, the link layer, the timeout, SRX and client_env_vars").
			WithFix("repeat in client_env_vars those of the engines' env_vars that peers must share"))
	}
	if len(engines) == 0 || !fabric.Address.IsValid() || verdict.Findings.Has(check.CodeRoutesUnjudged) {
		verdict.Unjudged = append(verdict.Unjudged, "the way to the engines")
	}
}

func findingOf(failedCall error) finding.Finding {
	if f, ok := errors.AsType[finding.Finding](failedCall); ok {
		return f
	}
	return finding.New(finding.Error, CodeNoAnswer, "%v", failedCall).
		WithFix("check name, access_points and transport_config in daos_agent.yml")
}
