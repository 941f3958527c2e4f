package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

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
	return m, nil
}

// WriteMembership stores m, and whether this server is a replica.
func WriteMembership(stateDir string, m state.Membership) error {
	err := writeJSON(filepath.Join(stateDir, membershipFile), m)
	if err == nil {
		err = SetHeld(stateDir, m.Replica != "")
	}
	if err != nil {
		return unwritable(stateDir, err)
	}
	return nil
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
