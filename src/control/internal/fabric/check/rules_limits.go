package check

import (
	"fmt"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Limits of the host that are below what DAOS requires.
const (
	codeMemlock       finding.Code = "memlock"
	codeSocketBuffers finding.Code = "socket-buffers"
	codeMapCount      finding.Code = "map-count"
)

const keepSysctl = "  # and keep it in /etc/sysctl.d"

var limitRules = []rule{memlock, socketBuffers, mapCount}

func memlock(s subject) finding.List {
	limit := s.Host.Tuning.Memlock
	if limit == nil || *limit < 0 {
		return nil
	}
	severity, effect := finding.Warning, "RDMA fails once that is registered"
	switch {
	case s.Fabric.Component == provider.TCP:
		severity, effect = finding.Info, "tcp needs none, but RDMA and stock DAOS do"
	case s.Host.Tuning.MemlockExempt:
		effect = "the kernel spares root, but RDMA would fail for another user or in a container"
	case *limit <= 8<<20 && s.Host.Login == nil: // the usual defaults, which hardly hold the queues
		severity = finding.Error
	}
	if s.Host.Login != nil {
		return finding.List{finding.New(severity, codeMemlock,
			"this login may lock only %d KiB of memory (memlock), and the service may have another limit: %s",
			*limit>>10, effect).
			WithFix("for a test over ssh, add \"USER - memlock unlimited\" to /etc/security/limits.conf")}
	}
	return finding.List{finding.New(severity, codeMemlock,
		"engines may lock only %d KiB of memory (memlock): %s", *limit>>10, effect).
		WithFix("ulimit -l unlimited  # under systemd, which ignores limits.conf: LimitMEMLOCK=infinity")}
}

func socketBuffers(s subject) finding.List {
	const effect = "a DAOS engine with NVMe drives cannot set up SPDK's socket for PCI events"
	return s.sysctlsBelow(1<<20, codeSocketBuffers, effect, "net/core/rmem_max", "net/core/rmem_default")
}

func mapCount(s subject) finding.List {
	const effect = "registering memory fails once an engine has that many mappings"
	return s.sysctlsBelow(1_000_000, codeMapCount, effect, "vm/max_map_count")
}

func (s subject) sysctlsBelow(least int64, code finding.Code, effect string, paths ...string) finding.List {
	var low, settings []string
	for _, path := range paths {
		if value, known := s.Host.Tuning.Sysctl[path]; known && value < least {
			name := strings.ReplaceAll(path, "/", ".")
			low = append(low, fmt.Sprint(name, " is ", value))
			settings = append(settings, fmt.Sprint(name, "=", least))
		}
	}
	if low == nil {
		return nil
	}
	return finding.List{finding.New(finding.Warning, code, "%s, below %d: %s", strings.Join(low, " and "), least, effect).
		WithFix("sysctl -w %s%s", strings.Join(settings, " "), keepSysctl)}
}
