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
		for rank := range state.Rank(record.Size()) {
			m := record.Member(rank)
			if m.FabricIP != "" && m.State != state.AdminExcluded && !record.Retired(rank) {
				info.FabricIPs = append(info.FabricIPs, m.FabricIP)
			}
			if m.State != state.Joined {
				continue
			}
			if record.OnReplica(rank) {
				info.ReplicaRanks = append(info.ReplicaRanks, rank)
			}
			if allRanks || record.OnReplica(rank) {
				info.Members = append(info.Members, m)
			}
		}
	})
	slices.Sort(info.FabricIPs)
	info.FabricIPs = slices.Compact(info.FabricIPs)
	return info, nil
}
