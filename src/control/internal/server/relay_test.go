package server

import (
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

func TestNothingThatChangesAHostIsRelayed(t *testing.T) {
	for _, method := range []string{mgmtpb.MgmtSvc_SystemStop_FullMethodName, pb.Relay_Call_FullMethodName, ""} {
		if _, err := (network{}).answerRelayed(t.Context(), rpc.Call{Method: method}); rpc.CodeOf(err) != rpc.CodeDenied {
			t.Errorf("%q gives %v", method, err)
		}
	}
}
