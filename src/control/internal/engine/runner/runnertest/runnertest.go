// Package runnertest gives tests a real runner whose engines are goroutines.
package runnertest

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Status is what an engine says of itself.
type Status = runner.Status

// Engine is one launch of an engine. It returns nil once ctx has ended, or the reason why the engine failed for good.
type Engine = func(ctx context.Context, rank state.Rank, kill <-chan struct{}, report func(Status)) error

// New makes a runner with count engines on the interface ib0.
func New(c contract.Contract, count int, engine Engine) *runner.Runner {
	return runner.New(slices.Repeat([]runner.Engine{{Interface: "ib0", Run: engine}}, count), c)
}
