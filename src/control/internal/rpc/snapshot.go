package rpc

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// SnapshotToProto sends the facts as the document that users store, so that one reader serves files and replies.
func SnapshotToProto(facts *host.Facts) (*pb.SnapshotReply, error) {
	document, err := json.Marshal(facts.Snapshot())
	return &pb.SnapshotReply{Document: document}, err
}

// SnapshotFromProto is the inverse of SnapshotToProto.
func SnapshotFromProto(m *pb.SnapshotReply) (*host.Facts, error) {
	facts, err := host.ReadSnapshot(bytes.NewReader(m.GetDocument()))
	if err != nil {
		return nil, fmt.Errorf("cannot read the reply: %w", err)
	}
	return facts, nil
}
