package rpc

import (
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// PeersUpdateToProto keeps nil.
func PeersUpdateToProto(update *state.PeersUpdate) *pb.PeersUpdate {
	if update == nil {
		return nil
	}
	wire := &pb.PeersUpdate{Version: update.Version, Full: update.Full}
	for _, p := range update.Changed {
		wire.Changed = append(wire.Changed, &pb.EnginePeer{
			Rank: uint32(p.Rank), Host: p.Host, State: string(p.State), Uri: p.URI, RunNumber: p.RunNumber,
		})
	}
	for _, rank := range update.Removed {
		wire.Removed = append(wire.Removed, uint32(rank))
	}
	return wire
}

// PeersUpdateFromProto reads what PeersUpdateToProto wrote.
func PeersUpdateFromProto(wire *pb.PeersUpdate) state.PeersUpdate {
	update := state.PeersUpdate{Version: wire.GetVersion(), Full: wire.GetFull()}
	for _, p := range wire.GetChanged() {
		update.Changed = append(update.Changed, state.EnginePeer{
			Rank: state.Rank(p.Rank), Host: p.Host, State: state.State(p.State), URI: p.Uri, RunNumber: p.RunNumber,
		})
	}
	for _, rank := range wire.GetRemoved() {
		update.Removed = append(update.Removed, state.Rank(rank))
	}
	return update
}
