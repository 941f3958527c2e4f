package supervisor

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// The most that Linux can be built for.
const (
	maxCPUs  = 8192
	maxNodes = 1024
)

// bindCPUs confines the calling thread to those of cpus that it may already use.
func bindCPUs(cpus []int) error {
	if len(cpus) == 0 {
		return nil
	}
	allowed, wanted := unix.NewCPUSet(maxCPUs), unix.NewCPUSet(maxCPUs)
	if err := unix.SchedGetaffinityDynamic(0, allowed); err != nil {
		return fmt.Errorf("not bound to its NUMA node's CPUs: %w", err)
	}
	for _, cpu := range cpus {
		if allowed.IsSet(cpu) {
			wanted.Set(cpu)
		}
	}
	if wanted.Count() == 0 {
		return errors.New("not bound to its NUMA node's CPUs, since the server may use none of them: " +
			"widen the server's cpuset or CPU affinity")
	}
	if err := unix.SchedSetaffinityDynamic(0, wanted); err != nil {
		return fmt.Errorf("not bound to its NUMA node's CPUs: %w", err)
	}
	return nil
}

// preferMemory makes the calling thread take memory from nodes first.
// A full node then slows the program and does not kill it.
func preferMemory(nodes []int) error {
	if len(nodes) == 0 {
		return nil
	}
	mask := unix.NewCPUSet(maxNodes)
	for _, node := range nodes {
		mask.Set(node)
	}
	if err := unix.SetMemPolicyDynamic(unix.MPOL_PREFERRED, mask); err != nil {
		return fmt.Errorf("not bound to its NUMA node's memory (%w): "+
			"the node may have none, or the server's cpuset or container may forbid it", err)
	}
	return nil
}
