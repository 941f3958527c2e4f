// Package endpoint is the two programs that open a provider: the short-lived endpoint of the network test, and the
// built-in engine. An endpoint works with one peer and is then killed, so a library's crash or hang costs one pair.
package endpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/transport"
)

// processName is an endpoint's argv[0].
const processName = "railyard-endpoint"

// replyFD carries an endpoint's outcomes, because the libraries write to its standard output.
const replyFD = 3

// Settings is the first thing that an endpoint reads from its standard input. Steps follow.
type Settings struct {
	nettest.Start
	Provider   string
	Domain     string
	IP         netip.Addr
	ListenPort uint16
	Cores      []int // the engine's; empty for any
}

// RunIfAsked turns this process into an endpoint if Start made it one. It then never returns.
func RunIfAsked() {
	if len(os.Args) != 1 || os.Args[0] != processName {
		return
	}
	runtime.LockOSThread() // the thread's waits for a CPU are measured
	input := json.NewDecoder(os.Stdin)
	var settings Settings
	if input.Decode(&settings) != nil {
		os.Exit(1)
	}
	steps := make(chan nettest.Step, 1)
	go func() {
		for {
			var step nettest.Step
			if input.Decode(&step) != nil {
				os.Exit(0) // the parent is gone, however it ended
			}
			steps <- step
		}
	}()
	output := json.NewEncoder(os.NewFile(replyFD, "replies"))
	serve(settings, steps, func(o nettest.Outcome) { _ = output.Encode(o) })
	select {} // until it is killed, so that an exit always means a crash
}

func serve(s Settings, steps <-chan nettest.Step, reply func(nettest.Outcome)) {
	bind(s.Cores, s.CPUs)
	p, bad := provider.Parse(s.Provider)
	if bad != nil {
		reply(failed(nettest.WouldNotOpen, bad))
		return
	}
	config := transport.Config{Provider: p, Domain: s.Domain, IP: s.IP, Ports: s.Ports}
	switch s.Role {
	case nettest.Listen:
		listen(config, s.ListenPort, reply)
	case nettest.Knock:
		reply(nettest.Outcome{})
		reply(knock(config, s, (<-steps).Target))
	default:
		e, opened := openExchange(config, s)
		reply(opened)
		for step := range steps {
			reply(e.run(step))
		}
	}
}

func failed(kind nettest.FailureKind, err error) nettest.Outcome {
	return nettest.Outcome{Failure: nettest.Failure{Kind: kind, Message: err.Error()}}
}

// failedInTraffic tells the failures of an open transport apart.
func failedInTraffic(err error) nettest.Outcome {
	switch {
	case errors.Is(err, errSilence):
		return failed(nettest.NoAnswer, err)
	case errors.Is(err, errCorrupted):
		return failed(nettest.Corrupted, err)
	}
	return failed(nettest.Refused, err)
}

// bind keeps this thread on the engine's cores, and so its memory on their NUMA node.
func bind(cores []int, share nettest.CPUShare) {
	var allowed, chosen unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	var usable []int
	for cpu := 0; len(usable) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			usable = append(usable, cpu)
		}
	}
	own := slices.DeleteFunc(slices.Clone(cores), func(cpu int) bool { return !allowed.IsSet(cpu) })
	if len(own) > 0 {
		usable = own
	}
	switch share {
	case nettest.FirstHalf:
		usable = usable[:(len(usable)+1)/2]
	case nettest.SecondHalf:
		usable = usable[len(usable)/2:]
	}
	for _, cpu := range usable {
		chosen.Set(cpu)
	}
	_ = unix.SchedSetaffinity(0, &chosen) // an unbound endpoint still measures
}

func listen(config transport.Config, port uint16, reply func(nettest.Outcome)) {
	listener, err := transport.Listen(config, port)
	switch {
	case errors.Is(err, transport.ErrPortInUse):
		reply(nettest.Outcome{Listener: nettest.HeldByOther})
	case err != nil:
		reply(failed(nettest.WouldNotOpen, fmt.Errorf("listen on port %d: %w", port, err)))
	case listener.Port() == 0:
		reply(nettest.Outcome{Listener: nettest.NoListener})
	default:
		reply(nettest.Outcome{Listener: nettest.ByEndpoint, ListenPort: listener.Port()})
		_ = listener.Serve(context.Background()) // the caller sees that nobody answers
	}
}

func knock(config transport.Config, s Settings, target netip.AddrPort) nettest.Outcome {
	ctx, cancel := context.WithTimeoutCause(context.Background(), s.Timeout, errSilence)
	defer cancel()
	err := transport.Knock(ctx, config, target)
	switch {
	case errors.Is(err, transport.ErrNoListener):
		return nettest.Outcome{Listener: nettest.NoListener}
	case err != nil:
		return failedInTraffic(err)
	}
	return nettest.Outcome{}
}
