package member

import "github.com/railyard-hpc/railyard/src/control/internal/system/state"

// Engines is all that membership knows of this server's engines. The engines never call back.
type Engines interface {
	// ApplyOrders takes one order for each engine and returns at once.
	// Orders for an instance other than that of the latest Report are ignored.
	ApplyOrders(instance string, orders []state.Order)
	// ApplyPeers takes a change of the list of all ranks.
	ApplyPeers(state.PeersUpdate)
	// Report gives Instance, Contract, Engines and Leaving. The caller adds which server this is.
	// A new Instance means that the server joins again, as if it had been restarted.
	Report() state.Report
	// Changed delivers a value whenever Report may have changed. It has one reader.
	Changed() <-chan struct{}
	// ShutDown stops all engines for good and waits for them. Report then says Leaving.
	ShutDown()
}
