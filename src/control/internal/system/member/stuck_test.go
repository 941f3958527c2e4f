package member

import (
	"fmt"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

func TestARankWithAStuckProcessNeverShowsAsStopped(t *testing.T) {
	n := newNodes(t, 1, 1)[0].start()
	n.expect(t, "joined")
	n.crash <- fmt.Errorf("%w: 77", supervisor.ErrStuck)
	n.expect(t, "errored")
	contains(t, summary(n.SystemStop(t.Context(), &mgmtpb.SystemStopReq{})), "0 errored true a process is stuck: 77")
	contains(t, summary(n.SystemStart(t.Context(), &mgmtpb.SystemStartReq{})), "0 joined false")
	contains(t, summary(n.SystemStop(t.Context(), &mgmtpb.SystemStopReq{})), "0 stopped false")
}
