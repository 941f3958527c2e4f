package probe

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/folder"
)

// Request says how much of the host a caller needs.
type Request struct {
	Questions []provider.Question
	Settings  bool // also the libraries' variables, for a plan
	Tuning    bool // also what only the checks judge
	Fresh     bool // ask the libraries even if nothing has changed
	// Interfaces limits Tuning to these and the others on their subnets. Without it, Tuning covers all.
	Interfaces []string
}

// Prober gathers facts. Sysfs is read for every request. A library is asked again when anything that could change
// its answer has changed, and a server lists links and routes again when the kernel has announced a change.
type Prober struct {
	dir       string        // of the cache between processes; empty for none
	headStart time.Duration // how long a child runs alone before the next one starts
	takeTurns bool          // with other processes that use dir, so that only one of them asks a library

	turn    *semaphore.Weighted // guards what follows
	answers map[string]entry    // by question
	latest  map[string]gathered // by request
	kept    *keptListing        // nil but in a server
}

type job struct {
	question question
	entry    entry
}

type gathered struct {
	began time.Time
	facts *host.Facts
}

// NewForCommand returns a Prober that keeps answers in the user's cache folder.
func NewForCommand() *Prober {
	p := newProber()
	if cache, err := os.UserCacheDir(); err == nil {
		p.dir = filepath.Join(cache, "railyard", "probe")
	}
	return p
}

// NewInFolder returns a Prober for many processes that start at once. They keep answers in dir, if that is not empty,
// which must be on this host.
func NewInFolder(dir string) *Prober {
	p := newProber()
	p.dir, p.takeTurns = dir, dir != ""
	return p
}

// NewForServer returns a Prober that keeps answers in memory and runs one child at a time.
// It starts a second child once the first has run for 1.5 s. If both libraries hang, their deadlines then overlap,
// and the scan still ends within dmg's default timeout.
func NewForServer() *Prober {
	p := newProber()
	p.headStart, p.kept = 1500*time.Millisecond, &keptListing{}
	return p
}

func newProber() *Prober {
	return &Prober{turn: semaphore.NewWeighted(1), answers: map[string]entry{}, latest: map[string]gathered{}}
}

// Facts returns the host as it is at some moment after the call. Concurrent
// callers share one result, so it must not be changed.
func (p *Prober) Facts(ctx context.Context, request Request) (*host.Facts, error) {
	arrived, key := time.Now(), digest(request)
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.turn.Release(1)
	if latest := p.latest[key]; latest.began.After(arrived) {
		return latest.facts, nil
	}
	began := time.Now()
	facts, err := p.gather(ctx, request)
	if err == nil {
		p.latest[key] = gathered{began, facts}
	}
	return facts, err
}

func (p *Prober) gather(ctx context.Context, request Request) (*host.Facts, error) {
	changes, err := watchChanges(linkGroups)
	if err != nil {
		return nil, err
	}
	defer changes.close()
	listed, err := p.list(request.Fresh)
	if err != nil {
		return nil, err
	}
	facts := listed.facts()
	world := worldOf(facts)

	answers := make([]host.Answer, len(request.Questions))
	var unanswered []*job
	for i, asked := range request.Questions {
		answers[i].Env = asked.Env
		for _, library := range asked.Libraries {
			j := &job{question: question{library, asked.Env, request.Settings}}
			j.entry = p.recall(j.question)
			if request.Fresh || !j.entry.valid(world) {
				unanswered = append(unanswered, j)
			}
			if library == provider.UCX {
				answers[i].UCX = &j.entry.Answer
			} else {
				answers[i].Libfabric = &j.entry.Answer
			}
		}
	}
	if unanswered != nil && p.takeTurns && !request.Fresh {
		unlock := folder.Lock(ctx, filepath.Join(p.dir, digest(request)+".lock"), deadline)
		defer unlock()
		unanswered = slices.DeleteFunc(unanswered, func(j *job) bool {
			j.entry = p.recall(j.question)
			return j.entry.valid(world)
		})
	}
	var children errgroup.Group
	children.SetLimit(2)
	for _, j := range unanswered {
		ended := make(chan struct{})
		children.Go(func() error {
			defer close(ended)
			asked := time.Now()
			j.entry = newEntry(j.question, ask(ctx, j.question), world, asked)
			return ctx.Err()
		})
		select {
		case <-ended:
		case <-time.After(p.headStart):
		}
	}
	if err := children.Wait(); err != nil {
		return nil, err
	}
	// Answers are not kept if the host changed while they were gathered.
	if len(unanswered) > 0 && !changes.seen() && portsSteady(facts, world) {
		for _, j := range unanswered {
			p.answers[digest(j.question)] = j.entry
			save(p.dir, j.question, j.entry)
		}
	}
	facts.Answers = answers
	if request.Tuning {
		facts.Tuning = readTuning(facts, request.Interfaces)
		if facts.Routing, err = listed.routes(); err != nil {
			return nil, err
		}
	}
	return facts, nil
}

func (p *Prober) list(fresh bool) (*listing, error) {
	if p.kept == nil {
		return listLinks()
	}
	return p.kept.get(fresh)
}

func (p *Prober) recall(q question) entry {
	if e, ok := p.answers[digest(q)]; ok {
		return e
	}
	return load(p.dir, q)
}

// portsSteady reads RDMA ports again, since netlink's route groups do not tell of them.
func portsSteady(facts *host.Facts, world string) bool {
	if len(facts.Ports) == 0 {
		return true
	}
	now, err := Kernel()
	return err == nil && worldOf(now) == world
}
