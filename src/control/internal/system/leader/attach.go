package leader

import (
	"cmp"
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
			if m.State != state.AdminExcluded && !m.Retired {
				info.FabricIPs = append(info.FabricIPs, m.FabricIP)
				info.LibraryVersions = append(info.LibraryVersions, m.LibraryVersion)
				info.ControlPorts = append(info.ControlPorts, m.Port())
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
	info.FabricIPs = distinct(info.FabricIPs)
	info.LibraryVersions = distinct(info.LibraryVersions)
	info.ControlPorts = distinct(info.ControlPorts)
	return info, nil
}

// distinct sorts the values, and drops repeated and empty ones.
func distinct[T cmp.Ordered](values []T) []T {
	var empty T
	slices.Sort(values)
	return slices.DeleteFunc(slices.Compact(values), func(value T) bool { return value == empty })
}
