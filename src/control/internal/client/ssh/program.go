package ssh

import (
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const (
	module     = "github.com/railyard-hpc/railyard"
	serverPath = module + "/src/control/cmd/daos_server"
)

// machines has what uname calls each of Go's architectures, where that differs.
var machines = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// Program is the daos_server that is copied to hosts.
type Program struct {
	file     *os.File // held open, so that every host gets the same build
	size     int64
	digest   string // SHA-256, in hex
	platform string // as `uname -sm` gives it
}

// OpenProgram opens the daos_server in the folder of the running program.
func OpenProgram() (*Program, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(filepath.Dir(self), "daos_server")
	program, err := openProgram(path)
	if err != nil {
		return nil, fmt.Errorf("--ssh copies %s to the hosts, but %w; "+
			"keep Railyard's dmg and daos_server in one folder, or name an installed one with --remote-program", path, err)
	}
	return program, nil
}

func openProgram(path string) (*Program, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("it cannot be read (%w)", errors.Unwrap(err))
	}
	info, err := buildinfo.Read(file)
	if err != nil || info.Path != serverPath {
		file.Close()
		return nil, errors.New("that is not Railyard's")
	}
	p := &Program{file: file}
	for _, setting := range info.Settings {
		if setting.Key == "GOARCH" {
			p.platform = "Linux " + cmp.Or(machines[setting.Value], setting.Value)
		}
	}
	hash := sha256.New()
	if p.size, err = io.Copy(hash, file); err != nil {
		file.Close()
		return nil, fmt.Errorf("it cannot be read (%w)", err)
	}
	p.digest = hex.EncodeToString(hash.Sum(nil))
	return p, nil
}
