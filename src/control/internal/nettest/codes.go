package nettest

import "github.com/railyard-hpc/railyard/src/control/internal/finding"

// What a network test can find.
const (
	CodeUnreachable       finding.Code = "path-unreachable"
	CodeWrongInterface    finding.Code = "path-wrong-interface"
	CodeMTU               finding.Code = "path-mtu"
	CodeLoss              finding.Code = "path-loss"
	CodePortBlocked       finding.Code = "port-blocked"
	CodeRailIdle          finding.Code = "rail-idle"
	CodeRailsIsolated     finding.Code = "rails-isolated"
	CodeLinkSlow          finding.Code = "link-slow"
	CodeFabricSlow        finding.Code = "fabric-slow"
	CodeEndpointFailed    finding.Code = "endpoint-failed"
	CodeInconclusive      finding.Code = "test-inconclusive"
	CodeHostUntested      finding.Code = "host-untested"
	CodeLockHeld          finding.Code = "test-lock-held"
	CodeDuplicatesUnasked finding.Code = "duplicates-not-probed"
)
