package leader

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// AttachInfo lists all joined ranks, or only those on the replicas.
func (l *Leader) AttachInfo(ctx context.Context, allRanks bool) (state.AttachInfo, error) {
	if err := l.verify(ctx); err != nil {
		return state.AttachInfo{}, err
	}
	info := state.AttachInfo{System: l.cfg.System, ServerVersion: l.cfg.Version, ClientEnv: l.cfg.ClientEnv}
	l.store.View(func(record *state.Record) {
		info.Version, info.Contract = record.Version, record.Contract
		for _, rank := range record.Ranks() {
			m := record.Member(rank)
			if m.FabricIP != "" && m.State != state.AdminExcluded && !m.Retired {
				info.FabricIPs = append(info.FabricIPs, m.FabricIP)
			}
			if m.State != state.Joined {
				continue
			}
			if m.OnReplica {
				info.ReplicaRanks = append(info.ReplicaRanks, rank)
			}
			if allRanks || m.OnReplica {
				info.Members = append(info.Members, m)
			}
		}
	})
	slices.Sort(info.FabricIPs)
	info.FabricIPs = slices.Compact(info.FabricIPs)
	return info, nil
}
