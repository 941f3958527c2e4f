// Package agent gives a process on a compute node the settings that match a system. It runs in that process's place,
// as its user, and leaves nothing running.
package agent

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/agent/attach"
	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/folder"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
)

// CodeNoContract is a system that has no settings for a client to match.
const CodeNoContract finding.Code = "contract-missing"

// Agent is one run of daos_agent.
type Agent struct {
	Config  *config.Agent
	Timeout time.Duration // for the system's answer
	Log     logrus.FieldLogger
}

// Ask gets a fresh answer from the system.
func (a Agent) Ask(ctx context.Context, allRanks bool) (attach.Info, error) {
	id, err := security.Load(a.Config.Transport, security.Agent)
	if err != nil {
		return attach.Info{}, err
	}
	system := client.System{
		Client: client.New(id, a.Timeout), Name: a.Config.Name, Hosts: slices.Clone(a.Config.AccessPoints),
	}
	system.Log = a.Log
	// The hosts of a job should not all shake hands with the first access point.
	rand.Shuffle(len(system.Hosts), func(i, j int) {
		system.Hosts[i], system.Hosts[j] = system.Hosts[j], system.Hosts[i]
	})
	return system.Attach(ctx, allRanks)
}

// Plan plans this process, with an answer of the system's that is at most MaxAge old.
func (a Agent) Plan(ctx context.Context) (Choice, error) {
	dir, unsafe := folder.HostCache()
	if unsafe != nil {
		a.Log.WithError(unsafe).Warn("there is no place for a cache, so every process asks the servers")
	}
	answers := newCache(dir, a.Config, a.Timeout)
	prober := probe.NewInFolder(dir)
	// A library's first probe may take so long that the answer ages. The prober remembers it for the second round.
	for round := 1; ; round++ {
		answer, err := answers.get(ctx, func() (attach.Info, error) { return a.Ask(ctx, false) })
		if err != nil {
			return Choice{}, err
		}
		choice, err := a.choose(ctx, prober, answer.Info)
		if err != nil || choice.Findings.Err() != nil || answer.fresh() || round == 2 {
			return choice, err
		}
	}
}

func (a Agent) choose(ctx context.Context, prober *probe.Prober, info attach.Info) (Choice, error) {
	planner, err := newPlanner(info, callerEnviron())
	if err != nil {
		return Choice{}, err
	}
	facts, err := prober.Facts(ctx, probe.Request{
		Questions: []provider.Question{planner.Question()}, Settings: true, Tuning: true,
	})
	if err != nil {
		return Choice{}, err
	}
	choice := newChooser(a.Config, info, planner, facts).choose(thisCaller(facts.Nodes))
	a.Log.WithFields(logrus.Fields{"interface": choice.Fabric().Link.Name, "devices": choice.Fabric().Domain()}).
		Debug("planned the client")
	return choice, nil
}

func newPlanner(info attach.Info, environ []string) (*plan.Client, error) {
	shared, whole := info.Known()
	if shared[contract.Provider] == "" {
		return nil, finding.New(finding.Error, CodeNoContract, "system %.40s has no engines, and so no settings to match",
			info.System).WithFix("start a server with engines; `dmg system query` lists them")
	}
	return plan.NewClient(shared, whole, info.Hint.Env, environ)
}
