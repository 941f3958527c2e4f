package config

import (
	"cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Kind says how the server talks to an engine.
type Kind string

// The kinds of engine.
const (
	// Generic is the built-in engine, or the engine's command.
	Generic Kind = "generic"
	// DAOS is stock daos_engine, which speaks dRPC.
	DAOS Kind = "daos"
)

// DAOSEnginePorts is how many ports in a row an engine of the kind DAOS listens on.
const DAOSEnginePorts = 3

// ParseKind reads a kind as the user writes it.
var ParseKind = oneOf([]choice[Kind]{{string(Generic), Generic}, {string(DAOS), DAOS}})

// applyKind gives the engine the kind that --engine-kind names, if it does, and what follows from its kind.
func (e *Engine) applyKind(d *decoder, all Value[Kind]) {
	e.Kind = cmp.Or(all, e.Kind)
	if e.Kind.V != DAOS {
		return
	}
	if len(e.Command.V) == 0 {
		e.Command = Value[[]string]{V: []string{"daos_engine"}, At: e.Kind.At}
	}
	if e.Notify {
		d.add(finding.New(finding.Error, CodeConflict, "an engine of the kind daos cannot have `ready: notify`").
			At(e.At).WithFix("remove `ready`"))
	}
}
