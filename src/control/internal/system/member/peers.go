package mgmt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// electionWait is how long a caller waits for a leader before it reports that there is no quorum.
const electionWait = 5 * time.Second

// replicas is how a server reaches the replicas, itself included.
type replicas struct {
	system string
	place  place
	dial   []grpc.DialOption

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
}

func (r *replicas) client(addr string) (pb.ReplicaClient, error) {
	if addr == r.place.entry {
		addr = r.place.addr // its own name may resolve to an address that it does not listen on
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conns[addr] == nil {
		// Followers are asked only during a search, and need not keep a connection to every server.
		conn, err := grpc.NewClient("passthrough:///"+addr, append(slices.Clip(r.dial), grpc.WithIdleTimeout(time.Minute))...)
		if err != nil {
			return nil, err
		}
		r.conns[addr] = conn
	}
	return pb.NewReplicaClient(r.conns[addr]), nil
}

func (r *replicas) close() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.conns {
		err = errors.Join(err, conn.Close())
	}
	return err
}

func (r *replicas) ask(ctx context.Context, addr string, noWait bool) (*pb.FindLeaderResponse, error) {
	client, err := r.client(addr)
	if err != nil {
		return nil, err
	}
	answer, err := client.FindLeader(ctx, &pb.FindLeaderRequest{System: r.system, NoWait: noWait, ReplicaCount: uint32(len(r.place.replicas))})
	if status.Code(err) == codes.Unimplemented {
		err = errors.New("not a Railyard replica: check mgmt_svc_replicas there")
	}
	return answer, err
}

// findLeader asks all replicas at once, so that one that hangs costs no time.
func (r *replicas) findLeader(ctx context.Context) (pb.ReplicaClient, *pb.FindLeaderResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, electionWait)
	defer cancel()
	var (
		leader   string
		answer   *pb.FindLeaderResponse
		found    sync.Once
		searches sync.WaitGroup
		troubles = make([]string, len(r.place.replicas))
	)
	for i, addr := range r.place.replicas {
		searches.Go(func() {
			trouble := "no answer"
			for target := addr; ; {
				reply, err := r.ask(ctx, target, false)
				switch {
				case err == nil && reply.Leading:
					found.Do(func() { leader, answer = target, reply })
					cancel()
				case err == nil && target == addr && reply.Leader != "" && !slices.Contains(r.place.replicas, reply.Leader):
					target = reply.Leader // this server's list lacks the leader, or spells it differently
					continue
				case err == nil:
					trouble = "up, but not elected"
					if target == addr {
						continue // the replica has already waited
					}
				case ctx.Err() == nil && status.Code(err) != codes.DeadlineExceeded:
					trouble = plainCause(err)
				}
				if target = addr; !sleep(ctx, pause) {
					troubles[i] = addr + ": " + trouble
					return
				}
			}
		})
	}
	searches.Wait()
	if answer == nil {
		return nil, nil, noQuorum{troubles}
	}
	client, err := r.client(leader)
	return client, answer, err
}

// plainCause drops gRPC's wrapping from an error of the connection.
func plainCause(err error) string {
	text := status.Convert(err).Message()
	if strings.Contains(text, "x509: certificate signed by unknown authority") {
		return "its certificate is from another authority: use one set of certificates on all servers"
	}
	if _, cause, wrapped := strings.Cut(text, `desc = "transport: `); wrapped {
		text = strings.TrimSuffix(cause, `"`)
		if strings.HasPrefix(text, "Error while dialing") {
			cause := text[strings.LastIndex(text, ": ")+2:]
			if strings.Contains(text, ": lookup ") {
				return "its name cannot be looked up: " + cause
			}
			return cause
		}
	}
	return text
}

// noQuorum holds what each replica had to say.
type noQuorum struct{ troubles []string }

func (e noQuorum) Error() string {
	return fmt.Sprintf("the system has no quorum: it needs %d of its %d replicas (%s)", len(e.troubles)/2+1, len(e.troubles), strings.Join(e.troubles, "; "))
}

// down lists those of addrs that do not answer as a sound replica.
func (r *replicas) down(ctx context.Context, addrs []string) []string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	down := slices.Clone(addrs)
	var probes sync.WaitGroup
	for i, addr := range addrs {
		probes.Go(func() {
			if _, err := r.ask(ctx, addr, true); err == nil {
				down[i] = ""
			}
		})
	}
	probes.Wait()
	return slices.DeleteFunc(down, func(addr string) bool { return addr == "" })
}
