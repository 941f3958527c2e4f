package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// SaveSnapshots has write put each host's snapshot in a file of dir, as it arrives. The answers are the files' paths.
// The error is for a folder that cannot be made; the errors of hosts are in the Set.
func (c *Client) SaveSnapshots(
	ctx context.Context, hosts []string, dir string, write func(io.Writer, host.Snapshot) error,
) (answer.Set[string], error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return answer.Set[string]{}, fmt.Errorf("%w; name another folder with --dir", err)
	}
	names := fileNames(hosts)
	all := newCollector[string](maxReplies)
	c.each("Asking hosts", len(hosts), func(i int) {
		var facts *host.Facts
		err := c.Call(ctx, hosts[i], func(ctx context.Context, conn grpc.ClientConnInterface) error {
			reply, err := pb.NewNetworkClient(conn).Snapshot(ctx, &pb.SnapshotRequest{Whole: true})
			if err == nil {
				facts, err = rpc.SnapshotFromProto(reply)
			}
			return err
		})
		path := filepath.Join(dir, names[i])
		if err == nil {
			err = replaceFile(path, func(w io.Writer) error { return write(w, facts.Snapshot()) })
		}
		if err == nil {
			_ = os.Remove(path + host.StaleSuffix) // if it stays, the new file hides it
			err = all.add(hosts[i], path, wrapperspb.Bytes([]byte(path)))
		}
		if err != nil {
			all.fail(hosts[i], setAside(path, err))
		}
	})
	return all.set(), nil
}

// setAside keeps the older snapshot of a host that has failed from passing as a new one, and adds that to the cause.
func setAside(path string, cause error) error {
	if info, err := os.Lstat(path); err != nil || info.IsDir() {
		return cause
	}
	if err := os.Rename(path, path+host.StaleSuffix); err != nil {
		return fmt.Errorf("%w (its older file cannot be renamed, and a check would judge that: %w)",
			cause, errors.Unwrap(err))
	}
	return fmt.Errorf("%w (its older file now ends in %s)", cause, host.StaleSuffix)
}

// fileNames names each file after its host. The port or the user is added only where two hosts would share a file.
func fileNames(hosts []string) []string {
	names := make([]string, len(hosts))
	uses := map[string]int{}
	for i, name := range hosts {
		if withoutPort, _, err := net.SplitHostPort(name); err == nil {
			name = withoutPort
		}
		names[i] = hostlist.LoginHost(name)
		uses[names[i]]++
	}
	for i, name := range names {
		if uses[name] > 1 {
			name = hosts[i]
		}
		// A member's address comes from the leader, and must not lead out of the folder or hide the file.
		names[i] = strings.TrimLeft(strings.ReplaceAll(name, "/", "_"), ".") + ".json"
	}
	return names
}

// replaceFile leaves a whole file or the old one. Its error does not name the file, so that equal errors fold.
func replaceFile(path string, write func(io.Writer) error) error {
	partial := filepath.Join(filepath.Dir(path), fmt.Sprint(".", filepath.Base(path), ".", os.Getpid()))
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		defer os.Remove(partial)
		err = cmp.Or(write(file), file.Close())
	}
	if err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		return fmt.Errorf("cannot write its file: %w; name another folder with --dir", cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}
