package daos

import (
	"errors"
	"hash/crc32"
	"os"

	"golang.org/x/sys/unix"
)

// An engine keeps its telemetry in System V shared memory, under the key telemetryKey plus its -I index. It removes
// whatever segment has that key, even a running engine's. Stock DAOS counts its engines from 0.
const (
	telemetryKey = 0x10242048
	firstIndex   = 1_000_000
	indexes      = 1 << 28
)

// FreeTelemetryIndex chooses an index that no other engine on the host has. The id names the engine, so that it gets
// the same index again, and with it the segment that it left when its server was killed.
func FreeTelemetryIndex(id string) int {
	index := firstIndex + int(crc32.ChecksumIEEE([]byte(id))%indexes)
	for {
		if _, free := findTelemetry(index); free {
			return index
		}
		index++
	}
}

// findTelemetry gives the id of an index's segment, or -1. The index is free if there is none, or one that this user
// has abandoned.
func findTelemetry(index int) (segment int, free bool) {
	segment, err := unix.SysvShmGet(telemetryKey+index, 0, 0)
	if err != nil {
		return -1, !errors.Is(err, unix.EACCES)
	}
	var info unix.SysvShmDesc
	_, err = unix.SysvShmCtl(segment, unix.IPC_STAT, &info)
	return segment, err == nil && info.Nattch == 0 && int(info.Perm.Cuid) == os.Geteuid()
}

// removeTelemetry removes the segment that a killed engine leaves.
func removeTelemetry(index int) {
	if segment, free := findTelemetry(index); segment >= 0 && free {
		_, _ = unix.SysvShmCtl(segment, unix.IPC_RMID, nil) // the next run removes it otherwise
	}
}
