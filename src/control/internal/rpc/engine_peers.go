package rpc

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// EncodePeersUpdate gives what a JoinResponse carries.
func EncodePeersUpdate(update state.PeersUpdate) ([]byte, error) {
	wire := &pb.PeersUpdate{Version: update.Version, Full: update.Full}
	for _, p := range update.Changed {
		wire.Changed = append(wire.Changed, &pb.EnginePeer{
			Rank: uint32(p.Rank), Host: p.Host, State: string(p.State), Uri: p.URI, RunNumber: p.RunNumber,
		})
	}
	for _, rank := range update.Removed {
		wire.Removed = append(wire.Removed, uint32(rank))
	}
	return proto.Marshal(wire)
}

// DecodePeersUpdate reads what EncodePeersUpdate wrote. It gives nil for no update.
func DecodePeersUpdate(data []byte) (*state.PeersUpdate, error) {
	if len(data) == 0 {
		return nil, nil
	}
	wire := &pb.PeersUpdate{}
	if err := proto.Unmarshal(data, wire); err != nil {
		return nil, fmt.Errorf("the leader's list of ranks cannot be read: %w", err)
	}
	update := &state.PeersUpdate{Version: wire.GetVersion(), Full: wire.GetFull()}
	for _, p := range wire.GetChanged() {
		update.Changed = append(update.Changed, state.EnginePeer{
			Rank: state.Rank(p.Rank), Host: p.Host, State: state.State(p.State), URI: p.Uri, RunNumber: p.RunNumber,
		})
	}
	for _, rank := range wire.GetRemoved() {
		update.Removed = append(update.Removed, state.Rank(rank))
	}
	return update, nil
}
