package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

func (a *app) testCommand() *cobra.Command {
	var (
		request    pb.TestRequest
		options    = nettest.Defaults
		size, path string
		verbose    bool
	)
	cmd := a.command(&cobra.Command{
		Use: "test", Short: "Send verified traffic between the engines, and name the rank, host or rail that fails",
		Example: "  dmg network test\n  dmg network test --all-pairs --report fabric.html\n  dmg network test --ranks 3,17 --size 4MiB --duration 2s",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		var err error
		if options.Size, err = nettest.ParseSize(size); err == nil {
			err = options.Check()
		}
		if err != nil {
			return nil, cli.Usagef("%w", err)
		}
		request.Size, request.Duration, request.PairTimeout = uint32(options.Size), durationpb.New(options.Duration), durationpb.New(options.PairTimeout)
		host, err := c.system().Reach(ctx)
		if err != nil {
			return nil, err
		}
		if err := checkWritable(path); err != nil { // now, rather than after a long test
			return nil, fmt.Errorf("cannot write the report: %w", err)
		}

		result := render.Traffic{Result: nettest.Result{Size: options.Size}, Verbose: verbose}
		err = follow(ctx, c, host, &request, &result.Result)
		result.Conclude()
		if len(result.Pairs) == 0 {
			return nil, err
		}
		if path != "" {
			err = errors.Join(err, writeReport(path, result))
		}
		if err != nil {
			return result, fmt.Errorf("after %s: %w", text.Count(len(result.Pairs), "pair"), err)
		}
		return result, result.Err()
	})
	rankFlags(cmd, &request.Ranks, &request.RankHosts)
	flags := cmd.Flags()
	flags.BoolVar(&request.AllPairs, "all-pairs", false, fmt.Sprintf("pair every two ranks, of at most %d, instead of a few peers for each", nettest.MaxAllPairsRanks))
	flags.StringVarP(&size, "size", "s", fmt.Sprintf("%dMiB", options.Size>>20), fmt.Sprintf("the `BYTES` of a message, up to %dMiB", nettest.MaxSize>>20))
	flags.DurationVar(&options.Duration, "duration", options.Duration, "how long each pair exchanges traffic")
	flags.DurationVar(&options.PairTimeout, "pair-timeout", options.PairTimeout, "when to give up on a pair")
	flags.StringVar(&path, "report", "", "also write a heat map to this HTML `FILE`")
	flags.BoolVarP(&verbose, "verbose", "v", false, "list every pair")
	return cmd
}

// checkWritable leaves the file as it was, or absent. No path is fine.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	_, absent := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if absent != nil {
		defer os.Remove(path)
	}
	return file.Close()
}

func writeReport(path string, result render.Traffic) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(result.WriteReport(file), file.Close())
}

// mostWeight is more than all pairs of the most ranks have, with the longest errors or a dozen transports each.
const mostWeight, pairWeight = 128 << 20, 200

// follow has one server conduct the test, and gathers its pairs with a progress bar.
func follow(ctx context.Context, c cluster, host string, request *pb.TestRequest, result *nettest.Result) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := c.Timeout + request.PairTimeout.AsDuration() // for each reply, however long the whole test takes
	silent := fmt.Errorf("%s, which conducts the test, was silent for %v; name another host with -l", host, patience)
	watchdog := time.AfterFunc(patience, func() { cancel(silent) })
	defer watchdog.Stop()
	explain := func(err error) error {
		if errors.Is(context.Cause(ctx), silent) {
			return silent
		}
		return c.Explain(ctx, err)
	}

	conn, err := c.Connect(ctx, host)
	if err != nil {
		return err
	}
	defer conn.Close()
	replies, err := pb.NewTrafficClient(conn).Test(ctx, request)
	if err != nil {
		return explain(err)
	}
	start, err := replies.Recv()
	if err != nil {
		return explain(err)
	}
	result.Provider, result.Ranks, result.Unjoined = start.Provider, rpc.TestRanksIn(start.Ranks), start.UnjoinedReplicas
	step, finish := cli.Progress("Testing pairs", int(start.PairCount))
	defer finish()
	weight := 0
	for range start.PairCount {
		watchdog.Reset(patience)
		reply, err := replies.Recv()
		if errors.Is(err, io.EOF) || err == nil && reply.Pair == nil {
			return fmt.Errorf("%s ended the test early; see its log", host)
		} else if err != nil {
			return explain(err)
		}
		if weight += pairWeight + proto.Size(reply) + 32*len(reply.Pair.Transports); weight > mostWeight {
			result.Pairs = nil
			return fmt.Errorf("%s reports more than any test yields; name another host with -l", host)
		}
		result.Pairs = append(result.Pairs, rpc.TestPairIn(reply.Pair))
		step()
	}
	return nil
}
