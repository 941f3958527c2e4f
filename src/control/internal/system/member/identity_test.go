package member

import (
	"os"
	"slices"
	"testing"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

// stopAndCopy gives a copy of the node's state folder.
func (n *node) stopAndCopy(t *testing.T) string {
	n.stop()
	dir := t.TempDir()
	must(0, os.CopyFS(dir, os.DirFS(n.cfg.StateDir)))
	return dir
}

// The stale record is from before the other joined, and so takes that for a replica that has never had the record.
func TestAWipedReplicaDoesNotElectAStaleOne(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	nodes := newNodes(t, 3, 3)
	whole, stale, wiped := nodes[0].start(), nodes[1].start(), nodes[2]
	whole.expect(t, "joined joined")
	before := stale.stopAndCopy(t)
	stale.start()
	wiped.start().expect(t, "joined joined joined")
	stale.stop()
	testbed.WaitFor(t, "an exclusion", func() bool {
		_, err := whole.SystemExclude(t.Context(), &mgmtpb.SystemExcludeReq{Ranks: "2"})
		return err == nil
	})
	wiped.stop()
	whole.stop()

	stale.cfg.StateDir, wiped.cfg.StateDir = before, t.TempDir()
	stale.start()
	_, err := wiped.start().SystemQuery(t.Context(), &mgmtpb.SystemQueryReq{})
	contains(t, err, "no quorum")
	whole.start().expect(t, "joined joined adminexcluded")
}

func TestACopyOfTheOnlyReplicaYieldsToTheListedOne(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	nodes := newNodes(t, 2, 1)
	original, clone := nodes[0], nodes[1]
	original.start().expect(t, "joined")
	clone.cfg.StateDir = original.stopAndCopy(t)
	clone.cfg.Replicas = []string{clone.addr} // nothing tells it from a server that has moved
	clone.start().expect(t, "joined")
	clone.stop()
	clone.cfg.Replicas = original.cfg.Replicas
	clone.start().expect(t, "joined")

	original.start()
	testbed.WaitFor(t, "the copy to stop its engine", func() bool {
		refused := slices.ContainsFunc(clone.service.JoinStatus().Findings, func(f finding.Finding) bool {
			return f.Code == state.CodeClone
		})
		return refused && clone.running.Load() == 0 && original.running.Load() == 1
	})
}

func TestARankThatARestoredRecordGaveTwiceIsReported(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	nodes := newNodes(t, 3, 1)
	replica, owner, newcomer := nodes[0], nodes[1], nodes[2]
	log, logged := logtest.NewNullLogger()
	replica.cfg.Log = logrus.NewEntry(log)
	replica.start().expect(t, "joined")
	backup := replica.stopAndCopy(t) // for a new disk
	replica.start()
	owner.start().expect(t, "joined joined")
	owner.stop()
	replica.stop()

	replica.cfg.StateDir = backup
	replica.start()
	newcomer.start().expect(t, "joined joined")
	owner.start().expect(t, "joined joined joined")
	var messages []string
	for _, entry := range logged.AllEntries() {
		messages = append(messages, entry.Message)
	}
	contains(t, messages, "ranks 1 were given to another")
}
