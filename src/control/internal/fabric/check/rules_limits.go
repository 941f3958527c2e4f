package check

import (
	"fmt"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

const keepSysctl = "  # and keep it in /etc/sysctl.d"

// limitRules hold the host to the values that DAOS requires.
var limitRules = []rule{
	{"memlock", memlock},
	{"socket-buffers", atLeast(1048576, "a burst of messages is dropped or stalls", "net/core/rmem_max", "net/core/rmem_default")},
	{"map-count", atLeast(1000000, "registering memory fails once an engine has that many mappings", "vm/max_map_count")},
}

func memlock(s subject, report reporter) {
	limit := s.Host.Tuning.Memlock
	if limit == nil || *limit < 0 {
		return
	}
	severity, effect := finding.Warning, "RDMA fails once that is registered"
	switch {
	case s.Fabric.Component == provider.TCP:
		severity, effect = finding.Info, "tcp needs none, but RDMA and stock DAOS do"
	case s.Host.Tuning.MemlockExempt:
		effect = "the kernel spares root, but RDMA would fail for another user or in a container"
	case *limit <= 8<<20: // the usual defaults, which hardly hold the queues
		severity = finding.Error
	}
	report(severity, fmt.Sprintf("engines may lock only %d KiB of memory (memlock): %s", *limit>>10, effect),
		"ulimit -l unlimited  # under systemd, which ignores limits.conf: LimitMEMLOCK=infinity")
}

func atLeast(least int64, effect string, paths ...string) func(subject, reporter) {
	return func(s subject, report reporter) {
		var low, settings []string
		for _, path := range paths {
			if value, known := s.Host.Tuning.Sysctl[path]; known && value < least {
				name := strings.ReplaceAll(path, "/", ".")
				low, settings = append(low, fmt.Sprint(name, " is ", value)), append(settings, fmt.Sprint(name, "=", least))
			}
		}
		if low != nil {
			report(finding.Warning, fmt.Sprintf("%s, below %d: %s", strings.Join(low, " and "), least, effect), "sysctl -w "+strings.Join(settings, " ")+keepSysctl)
		}
	}
}
