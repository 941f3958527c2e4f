package mgmt

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// replica is the service that a replica offers to servers.
type replica struct {
	pb.UnimplementedReplicaServer
	cfg     Config
	place   place
	store   *store.Store
	keepers string

	mu      sync.Mutex
	office  *office       // nil unless it leads
	elected chan struct{} // closed when it next does
}

// office is one spell as the leader. Who is alive is known only here, in memory:
// the record hears of it when a server falls silent or comes back.
type office struct {
	ctx context.Context

	mu     sync.Mutex
	linked map[string]*presence // by control address
	due    map[string]time.Time // when a server whose link ended counts as silent
}

// presence is a server's current link.
type presence struct {
	instance, hostname string
	cut                func()
}

const (
	relink   = 3 * time.Second   // for a server to link again
	takeOver = patience + relink // for a server to notice that the old leader is gone, and link again
)

var errNotLeading = status.Error(codes.Unavailable, store.ErrNotLeader.Error())

func newReplica(cfg Config, place place, record *store.Store) *replica {
	keepers := strings.Join(place.replicas, ", ")
	if place.name == store.Sole { // its list may be empty, or say localhost
		keepers = fmt.Sprintf("%s alone, at %s", wireText(cfg.Hostname), place.addr)
	}
	return &replica{cfg: cfg, place: place, store: record, keepers: keepers, elected: make(chan struct{})}
}

// lead watches for silent servers for as long as this replica leads.
func (r *replica) lead(ctx context.Context) {
	o := &office{ctx: ctx, linked: map[string]*presence{}, due: map[string]time.Time{}}
	r.store.View(func(record *state.Record) {
		for _, addr := range record.Answering() {
			o.due[addr] = time.Now().Add(takeOver)
		}
	})
	r.mu.Lock()
	r.office = o
	close(r.elected)
	r.mu.Unlock()
	r.cfg.Log.Debug("this replica leads the system")

	for sleep(ctx, heartbeat) {
		silent := o.overdue()
		r.store.View(func(record *state.Record) {
			silent = slices.DeleteFunc(silent, func(addr string) bool { return !record.Answers(addr) })
		})
		if len(silent) > 0 && r.store.Apply(ctx, state.Command{Silent: silent}) == nil {
			r.cfg.Log.WithField("servers", silent).Warn("servers have stopped answering")
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.office, r.elected = nil, make(chan struct{})
}

func (r *replica) current() (*office, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.office, r.elected
}

// confirm makes sure that this replica still leads, so that what it reads next is not stale.
func (r *replica) confirm(ctx context.Context) (*office, error) {
	o, _ := r.current()
	if o == nil {
		return nil, errNotLeading
	}
	return o, storeError(r.store.Verify(ctx))
}

// storeError sends the caller in search of the leader again, where it also learns of a failing disk.
func storeError(err error) error {
	if err == nil {
		return nil
	}
	return status.Error(codes.Unavailable, err.Error())
}

func (r *replica) checkSystem(name string) error {
	if name != r.cfg.System {
		return status.Errorf(codes.FailedPrecondition, "it belongs to the system %q, not to %.80q: correct name or mgmt_svc_replicas", r.cfg.System, name)
	}
	return nil
}

func (r *replica) FindLeader(ctx context.Context, req *pb.FindLeaderRequest) (*pb.FindLeaderResponse, error) {
	if err := r.checkSystem(req.System); err != nil {
		return nil, err
	}
	// While a new config goes round, one of its replicas may still run alone on the old one, or on none.
	if r.place.name == store.Sole && req.ReplicaCount > 1 {
		return nil, status.Error(codes.FailedPrecondition, "it runs as a system of its own: restart it with the same mgmt_svc_replicas")
	}
	if _, elected := r.current(); !req.NoWait {
		select {
		case <-elected:
		case <-time.After(heartbeat / 2):
		case <-ctx.Done():
		}
	}
	if err := r.store.Fault(); err != nil {
		return nil, storeError(err)
	}
	o, _ := r.current()
	answer := &pb.FindLeaderResponse{Leading: o != nil, Leader: r.store.Status().Leader, Replicas: r.place.replicas}
	if answer.Leading {
		answer.Leader = r.place.entry
	} else if answer.Leader == r.place.name {
		answer.Leader = "" // elected, but its record is not up to date yet
	}
	return answer, nil
}

// enter notes a server's link until leave is called. It refuses a second server with
// the same address, since the two would take each other's ranks.
func (o *office) enter(h state.Host, cut func()) (leave func(), err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if other := o.linked[h.Server]; other != nil {
		if other.instance != h.Instance {
			return nil, fmt.Errorf("a server on %q already has the control address %s: give each its own address or port", other.hostname, h.Server)
		}
		other.cut() // a report that it still holds is out of date
	}
	p := &presence{h.Instance, h.Hostname, cut}
	o.linked[h.Server] = p
	delete(o.due, h.Server)
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.linked[h.Server] == p {
			delete(o.linked, h.Server)
			o.due[h.Server] = time.Now().Add(relink)
		}
	}, nil
}

// overdue gives each server that has just become silent, once.
func (o *office) overdue() (addrs []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for addr, due := range o.due {
		if time.Now().After(due) {
			addrs = append(addrs, addr)
			delete(o.due, addr)
		}
	}
	slices.Sort(addrs)
	return addrs
}
