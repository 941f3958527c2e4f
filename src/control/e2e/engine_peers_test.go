package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner"
	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner/runnertest"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/member"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestTheExampleServiceFindsItsPeersAcrossARestart(t *testing.T) {
	t.Parallel()
	s := newEngineHosts(t)
	greeter := s.dirs[0] + "/greeter"
	build := exec.Command("go", "build", "-buildvcs=false", "-o", greeter, "./utils/examples/greeter")
	build.Dir = testbed.Root(t)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	s.start(t, "provider: builtin+tcp\nengines: [{fabric_iface: eth0, ready: notify, command: ["+greeter+"]}]")
	expectGreetings := func() []engineRank {
		ranks := s.joined(t)
		for i, from := range ranks {
			for j, to := range ranks {
				if i != j {
					s.servers[i].WaitForOutput(t, fmt.Sprintf("rank %d on node%d at %s answers: hello rank %d, this is rank %[1]d",
						to.Rank, j+1, to.URI, from.Rank))
				}
			}
		}
		return ranks
	}
	before := expectGreetings()
	s.killEngine(t, 1)
	testbed.WaitFor(t, "its new address", func() bool { return s.joined(t)[1].Incarnation > before[1].Incarnation })
	expectGreetings()
}

var peersServers = flag.Int("peers.servers", 64, "how many servers TestAChangeReachesEveryPeersFile simulates")

// simulatedEngine is a real runner that counts the entries of the list that it is sent.
type simulatedEngine struct {
	*runner.Runner
	file     string
	uris     chan string // each restarts the engine at that address
	received atomic.Int64
	moved    func() // called when the file has movedURI
}

const movedURI = "ucx+all://10.255.255.255:1"

func (e *simulatedEngine) ApplyPeers(update state.PeersUpdate) {
	e.Runner.ApplyPeers(update)
	e.received.Add(int64(len(update.Changed)))
	if slices.ContainsFunc(update.Changed, func(p state.EnginePeer) bool { return p.URI == movedURI }) {
		e.moved()
	}
}

func (e *simulatedEngine) run(
	ctx context.Context, rank state.Rank, _ <-chan struct{}, report func(runnertest.Status),
) error {
	status := runnertest.Status{Ready: true, URI: fmt.Sprintf("ucx+all://10.1.%d.%d:31416", rank/256, rank%256)}
	for ; ; status.Restarts++ {
		report(status)
		select {
		case status.URI = <-e.uris:
		case <-ctx.Done():
			return nil
		}
	}
}

// The leader is a real daos_server. The other servers are goroutines, each with its own session and peers file.
func TestAChangeReachesEveryPeersFile(t *testing.T) {
	testbed.Long(t)
	count, port := *peersServers, testbed.FreePort(t)
	replicas := []string{fmt.Sprint("127.0.0.1:", port)}
	config := testbed.WriteFile(t, "daos_server.yml",
		fmt.Sprintf("port: %d\ncontrol_iface: lo\nmgmt_svc_replicas: %v\ncontrol_metadata: {path: %s}",
			port, replicas, shortDir(t)))
	testbed.Local(t).Start(t, testbed.Server(t), "start", "-i", "-o", config).WaitForOutput(t, "joined the system")
	dir := must(os.MkdirTemp("/dev/shm", "")) //nolint:usetesting // the default socket_dir is in memory too
	defer os.RemoveAll(dir)

	var running, moved sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	moved.Add(count)
	engines := make([]*simulatedEngine, count)
	for i := range engines {
		e := &simulatedEngine{file: fmt.Sprint(dir, "/peers", i), uris: make(chan string), moved: sync.OnceFunc(moved.Done)}
		cfg := runnertest.Config(runnertest.Plan(contract.Contract{contract.Provider: "ucx+all"}, 1), e.run)
		cfg.PeersFile = e.file
		e.Runner, engines[i] = runner.New(cfg), e
		m := must(member.Open(ctx, member.Config{
			System: "daos_server", StateDir: fmt.Sprint(dir, "/state", i), Port: uint16(1 + i), Replicas: replicas,
			Hostname: fmt.Sprint("node", i), Log: cfg.Log, Engines: e,
		}))
		running.Go(func() {
			if err := errors.Join(m.Run(ctx), m.Close()); err != nil {
				t.Error(err)
			}
		})
	}
	received := func() (most int64) {
		for _, e := range engines {
			most = max(most, e.received.Swap(0))
		}
		return most
	}
	awaitInEveryFile := func(text string, times int) {
		for _, e := range engines {
			testbed.WaitFor(t, fmt.Sprint(times, " of ", text, " in ", e.file), func() bool {
				content, _ := os.ReadFile(e.file) // there is none before the join
				return bytes.Count(content, []byte(text)) == times
			})
		}
	}
	awaitInEveryFile(`"joined"`, count)
	// A rank is sent as starting and as joined. On a loaded machine a session may also begin again.
	atStart := received()
	if atStart > 4*int64(count) {
		t.Errorf("a server was sent %d entries while %d ranks joined", atStart, count)
	}

	began := time.Now()
	engines[count/2].uris <- movedURI
	moved.Wait()
	took := time.Since(began)
	awaitInEveryFile(movedURI, 1)
	t.Logf("%d servers: each was sent at most %d entries for the start, and %d for one change, which reached all in %v",
		count, atStart, received(), took)
}
