// Package counters reads the kernel's counters of interfaces and RDMA ports, and judges how their errors rose.
package counters

import (
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// Sample is the error counters of one port at one time. A counter that the driver lacks is absent.
type Sample struct {
	At     time.Time
	Counts map[string]uint64
}

const (
	carrierChanges = "carrier_changes"
	// carrierLosses has no threshold. It counts flaps, which carrierChanges cannot: that also rises when a link comes up.
	carrierLosses = "carrier_down_count"
)

// Read samples an interface and the RDMA port behind it, either of which may be empty. root is the file system's top.
func Read(root fs.FS, iface string, port host.PortID, now time.Time) Sample {
	s := Sample{At: now, Counts: map[string]uint64{}}
	for _, t := range Thresholds {
		dir := portDir(port)
		if t.ofInterface {
			dir = interfaceDir(iface)
		}
		if count, ok := readCount(root, dir, path.Join(t.folder, t.Counter)); ok {
			s.Counts[t.Counter] = count
		}
	}
	if count, ok := readCount(root, interfaceDir(iface), carrierLosses); ok {
		s.Counts[carrierLosses] = count
	}
	return s
}

// CarrierChanges reads how often an interface has lost or gained its carrier, or gives 0.
func CarrierChanges(root fs.FS, iface string) uint64 {
	count, _ := readCount(root, interfaceDir(iface), carrierChanges)
	return count
}

// Change is how far the counters rose between two samples. Those that stood still are absent.
type Change struct {
	Elapsed time.Duration
	Rises   map[string]uint64
}

// Between compares two samples of one port. A counter that fell says nothing: it was reset, or is another device's.
func Between(before, after Sample) Change {
	c := Change{Elapsed: after.At.Sub(before.At), Rises: map[string]uint64{}}
	for name := range after.Counts {
		if rise, _ := riseOf(name, before, after); rise > 0 {
			c.Rises[name] = rise
		}
	}
	// A link that was down at first gains its carrier once without having lost it, and that is no flap.
	if losses, known := riseOf(carrierLosses, before, after); known && c.Rises[carrierChanges] > 2*losses {
		c.Rises[carrierChanges]--
		if c.Rises[carrierChanges] == 0 {
			delete(c.Rises, carrierChanges)
		}
	}
	return c
}

// riseOf reports false for a counter that either sample lacks, or that fell.
func riseOf(counter string, before, after Sample) (rise uint64, known bool) {
	first, knownFirst := before.Counts[counter]
	last, knownLast := after.Counts[counter]
	if !knownFirst || !knownLast || last < first {
		return 0, false
	}
	return last - first, true
}

func interfaceDir(name string) string {
	if name == "" {
		return ""
	}
	return path.Join("sys/class/net", name)
}

func portDir(port host.PortID) string {
	if port.Device == "" {
		return ""
	}
	return path.Join("sys/class/infiniband", port.Device, "ports", strconv.Itoa(port.Number))
}

func readCount(root fs.FS, dir, file string) (uint64, bool) {
	if dir == "" {
		return 0, false
	}
	text, err := fs.ReadFile(root, path.Join(dir, file))
	if err != nil {
		return 0, false
	}
	count, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return count, err == nil
}
