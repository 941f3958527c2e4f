package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// soak is a system of five hosts, and what must be true of it.
type soak struct {
	*cluster
	t        *testing.T
	random   *rand.Rand
	id       string
	owners   []*node // by rank
	replicas []*node
	backups  map[*node][]string // one from each time that the server was down
	excluded map[int]int        // by rank, how often its engine had been launched by then
	nextRank int
}

// Each round does one thing to the system, drawn with the seed, and then checks all of it.
func TestSystemSurvivesAccidents(t *testing.T) {
	c := newSystem(t, 5, 3)
	s := &soak{
		cluster: c, t: t, random: rand.New(rand.NewPCG(*soakSeed, 1)), id: c.nodes[0].systemID(),
		replicas: slices.Clone(c.nodes[:3]), backups: map[*node][]string{}, excluded: map[int]int{},
		owners: make([]*node, 10), nextRank: 10,
	}
	for _, n := range c.nodes {
		for _, l := range n.launches() {
			s.owners[l.rank] = n
		}
	}
	// Each step gives what it did, and the hosts whose engines it may start or stop.
	steps := []func() (string, []*node){
		s.crash, s.wipe, s.rollBack, s.clone, s.swapAddresses, s.changeReplicas, s.changeReplicas, s.exclude, s.visit,
	}
	var deck []int
	for round := range max(*soakRounds, len(steps)) {
		if len(deck) == 0 {
			deck = s.random.Perm(len(steps))
		}
		unchanged := map[*node]func(){}
		for _, n := range c.nodes {
			unchanged[n] = watchEngines(t, n)
		}
		what, touched := steps[deck[0]]()
		deck = deck[1:]
		t.Logf("round %d: %s", round, what)
		s.check()
		for n, check := range unchanged {
			if !slices.Contains(touched, n) {
				check()
			}
		}
	}
}

// check waits for the system to be whole again, and holds it against what the engines saw.
func (s *soak) check() {
	var want []string
	running := map[*node]int{}
	for rank, n := range s.owners {
		state := "adminexcluded"
		if _, excluded := s.excluded[rank]; !excluded {
			state, running[n] = "joined", running[n]+1
		}
		want = append(want, fmt.Sprintf("%d=%s:%s", rank, n.Name, state))
	}
	for _, n := range s.nodes {
		n.WaitForOutput(s.t, "joined the system")
		testbed.WaitFor(s.t, "the engines of "+n.Name, func() bool { return len(n.running()) == running[n] })
		if n.systemID() != s.id {
			s.t.Fatalf("%s is in the system %q, not %s", n.Name, n.systemID(), s.id)
		}
		for _, l := range n.launches() {
			if l.rank >= len(s.owners) || s.owners[l.rank] != n || l.rank%2 != l.index {
				s.t.Fatalf("engine %d of %s was given rank %d", l.index, n.Name, l.rank)
			}
		}
	}
	s.awaitRanks(s.t, strings.Join(want, " "))
	s.awaitReplicas(s.t, s.replicas...)
	for rank, before := range s.excluded {
		if s.launchesOf(rank) != before {
			s.t.Fatalf("rank %d was started although it is excluded", rank)
		}
	}
}

func (s *soak) launchesOf(rank int) int {
	return len(slices.DeleteFunc(s.owners[rank].launches(), func(l launch) bool { return l.rank != rank }))
}

func (s *soak) anyOf(nodes []*node) *node { return nodes[s.random.IntN(len(nodes))] }

// dispensable gives a host whose state the system can do without.
func (s *soak) dispensable() *node {
	return s.anyOf(slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool {
		return len(s.replicas) < 3 && slices.Contains(s.replicas, n)
	}))
}

func (s *soak) stop(signal syscall.Signal, nodes ...*node) {
	for _, n := range nodes {
		stopAll(s.t, signal, n)
		s.backups[n] = append(s.backups[n], n.backUp(s.t))
	}
}

func (s *soak) crash() (string, []*node) {
	n := s.anyOf(s.nodes)
	s.stop(syscall.SIGKILL, n)
	n.start(s.t)
	return "kill " + n.Name, []*node{n}
}

func (s *soak) wipe() (string, []*node) {
	n := s.dispensable()
	s.stop(syscall.SIGKILL, n)
	n.wipe(s.t)
	n.start(s.t)
	return "wipe " + n.Name, []*node{n}
}

func (s *soak) oldState(n *node) string { return s.backups[n][s.random.IntN(len(s.backups[n]))] }

func (s *soak) rollBack() (string, []*node) {
	n := s.dispensable()
	s.stop(syscall.SIGKILL, n)
	n.restore(s.t, s.oldState(n))
	n.start(s.t)
	return "roll back " + n.Name, []*node{n}
}

func (s *soak) clone() (string, []*node) {
	known := slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return s.backups[n] == nil })
	if len(known) == 0 {
		return s.crash()
	}
	n := s.anyOf(known)
	clone := cloneOf(s.t, s.oldState(n), s.anyOf(s.nodes))
	clone.WaitForOutput(s.t, "server-clone")
	stopAll(s.t, syscall.SIGKILL, clone)
	if launches := clone.launches(); len(launches) > 0 {
		s.t.Fatalf("a clone of %s launched %v", n.Name, launches)
	}
	return "clone " + n.Name, nil
}

func (s *soak) swapAddresses() (string, []*node) {
	order := s.random.Perm(len(s.nodes))
	pair := []*node{s.nodes[order[0]], s.nodes[order[1]]}
	s.stop(syscall.SIGTERM, pair...)
	s.move(s.t, pair, pair[1].ip, pair[0].ip)
	startAll(s.t, pair...)
	return "swap the addresses of " + pair[0].Name + " and " + pair[1].Name, pair
}

func (s *soak) changeReplicas() (string, []*node) {
	n, verb := s.anyOf(s.nodes), "add"
	switch i := slices.Index(s.replicas, n); {
	case i < 0:
		s.replicas = append(s.replicas, n)
	case len(s.replicas) == 1:
		return s.changeReplicas()
	default:
		s.replicas, verb = slices.Delete(s.replicas, i, i+1), "remove"
	}
	s.must(s.t, "system replicas "+verb+" "+n.Name)
	return fmt.Sprintf("%s the replica %s, which makes %d", verb, n.Name, len(s.replicas)), nil
}

func (s *soak) exclude() (string, []*node) {
	rank := s.random.IntN(len(s.owners))
	touched := []*node{s.owners[rank]}
	if _, excluded := s.excluded[rank]; excluded {
		delete(s.excluded, rank)
		s.must(s.t, fmt.Sprint("system clear-exclude --ranks ", rank))
		s.must(s.t, fmt.Sprint("system start --ranks ", rank))
		return fmt.Sprint("start rank ", rank), touched
	}
	s.must(s.t, fmt.Sprint("system exclude --ranks ", rank))
	s.excluded[rank] = s.launchesOf(rank)
	return fmt.Sprint("exclude rank ", rank), touched
}

// visit has a new server join, and removes its ranks again.
func (s *soak) visit() (string, []*node) {
	visitor := cloneOf(s.t, s.t.TempDir(), s.anyOf(s.nodes))
	s.await(s.t, "joined", visitor)
	for _, l := range visitor.launches() {
		if l.rank != s.nextRank+l.index {
			s.t.Fatalf("a new server was given rank %d, not %d", l.rank, s.nextRank+l.index)
		}
	}
	stopAll(s.t, syscall.SIGTERM, visitor)
	s.await(s.t, "stopped", visitor)
	ranks := fmt.Sprintf("%d-%d", s.nextRank, s.nextRank+1)
	s.must(s.t, "system remove --ranks "+ranks)
	s.nextRank += 2
	return "give and remove ranks " + ranks, nil
}
