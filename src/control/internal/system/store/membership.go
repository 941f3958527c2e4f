package store

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// ReadMembership gives what a server remembers of its system, which is nothing if it has never joined one.
func ReadMembership(stateDir string) (state.Membership, error) {
	path := filepath.Join(stateDir, membershipFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return state.Membership{}, nil
	}
	if err != nil {
		return state.Membership{}, fmt.Errorf("cannot read which system this server belongs to: %w", err)
	}
	var m state.Membership
	err = json.Unmarshal(data, &m)
	if err == nil && m.SystemID == "" {
		err = errors.New("it names no system")
	}
	if err != nil {
		return state.Membership{}, fmt.Errorf("%s is damaged (%w): move it away, and the server then joins "+
			"like one without state and takes the ranks at its address", path, err)
	}
	// Without that file, or with a damaged one, the members' word must do.
	var latest nextRank
	data, _ = os.ReadFile(filepath.Join(stateDir, nextRankFile))
	if json.Unmarshal(data, &latest) == nil && latest.SystemID == m.SystemID && latest.NextRank <= state.MaxRank {
		m.NextRank = max(m.NextRank, latest.NextRank)
	}
	return m, nil
}

// nextRank keeps a replica whose backup was put back from giving a rank twice.
type nextRank struct {
	SystemID string     `json:"system_id"`
	NextRank state.Rank `json:"next_rank"`
}

// WriteMembership stores m, and whether this server is a replica.
func WriteMembership(stateDir string, m state.Membership) error {
	err := writeJSON(filepath.Join(stateDir, membershipFile), m)
	if err == nil && m.Replica != "" {
		err = writeJSON(filepath.Join(stateDir, nextRankFile), nextRank{m.SystemID, m.NextRank})
	}
	if err == nil {
		err = SetHeld(stateDir, m.Replica != "")
	}
	if err != nil {
		return unwritable(stateDir, err)
	}
	return nil
}

// Place differs between a state folder and a copy of it, also one in an image of the whole host.
func Place(stateDir string) string {
	machine, _ := os.ReadFile("/etc/machine-id") // a container may have none
	hostname, _ := os.Hostname()
	var folder unix.Stat_t
	_ = unix.Stat(stateDir, &folder)
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%s %s %d", machine, hostname, folder.Ino)))
}

// Held reports whether the state folder has been a replica's, whether or not the record is still there.
func Held(stateDir string) bool {
	_, err := os.Lstat(filepath.Join(stateDir, heldFile))
	return err == nil
}

// SetHeld changes what Held reports.
func SetHeld(stateDir string, held bool) error {
	path := filepath.Join(stateDir, heldFile)
	if held {
		return os.WriteFile(path, nil, 0o600)
	}
	return os.RemoveAll(path)
}
