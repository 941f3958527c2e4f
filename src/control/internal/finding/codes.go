package finding

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// checkCodes are the codes that docs/reference/checks.md lists. Each is declared where it is found, but no
// program links all of those packages.
var checkCodes = []string{
	"address-duplicate", "address-self-assigned", "bond-degraded", "bond-one-path", "certificate", "certificate-expiring",
	"class-differs", "clients-differ", "clock-differs", "config-conflict", "config-ignored", "config-limit",
	"config-missing", "config-syntax", "config-unknown-key", "config-unreadable", "config-unused", "config-value",
	"contract-differs", "contract-missing", "contract-partial", "contract-unmet", "counter-saturated",
	"daos-engine-refuses", "device-node", "engines-chosen", "engines-differ", "env-contradicts-key", "env-differs",
	"env-old-name", "env-unknown-name", "env-value", "firmware-differs", "folder-unusable", "gid-unusable",
	"hostname-shared", "interface-is-member", "interface-name", "interface-passed-over", "interface-unknown",
	"interface-unused", "kernel-unreadable", "library-differs", "library-failed", "library-lacks-component",
	"library-misses-device", "library-missing", "library-unaccelerated", "link-down", "link-errors", "link-flapping",
	"loopback-fabric", "map-count", "memlock", "mtu-differs", "netmask-differs", "network-unknown", "no-address",
	"no-carrier", "no-common-fabric", "no-engine-joined", "no-storage", "no-subnet-manager", "node-guid-zero",
	"numa-mismatch", "numa-node-unknown", "overlay-fabric", "pcie-bottleneck", "pcie-degraded", "pkey-limited",
	"pkey-missing", "plan-outdated", "port-down", "port-function-idle", "port-missing", "port-overlap", "port-unavailable",
	"provider-unavailable", "provider-unknown", "provider-unsuited", "provider-unsupported", "rail-lost", "rail-missing",
	"rail-not-ready", "rail-on-management", "rail-planes", "rail-planes-unknown", "rail-slow", "rail-unusable",
	"rail-without-engine", "rails-unused", "rank-errored", "rate-differs", "rdma-cm-missing", "rdma-unused",
	"rdma-without-ip", "replica-never-joined", "route-missing", "route-outside-fabric", "routes-not-judged",
	"server-clone", "server-waiting", "setting-has-no-effect", "setting-unsupported", "setting-unverified",
	"socket-buffers", "state-unusable", "subnet-detour", "subnet-differs", "subnet-route", "subnet-shared",
	"subnet-sysctl", "system-changed", "system-differs", "system-no-answer", "system-no-quorum", "system-outcome-unknown",
	"system-request", "system-unreachable", "systems-of-one", "ucx-conf",
}

// ParseCode reads a code as a user types it, and reports whether a check has findings with that code.
func ParseCode(typed string) (code Code, known bool) {
	name := strings.ReplaceAll(strings.ToLower(strings.Trim(typed, " []")), "_", "-")
	return Code(name), slices.Contains(checkCodes, name)
}

// SuggestCode is the fix for a code that ParseCode does not know.
func SuggestCode(typed string) string {
	code, _ := ParseCode(typed)
	if guess, ok := text.Closest(string(code), checkCodes); ok {
		return "did you mean " + guess + "?"
	}
	return "use one that a check prints in brackets"
}
