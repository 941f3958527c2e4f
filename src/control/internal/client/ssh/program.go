package ssh

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	module     = "github.com/railyard-hpc/railyard"
	serverPath = module + "/src/control/cmd/daos_server"
)

// machines has what uname calls each of Go's architectures, where that differs.
var machines = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// Program is the daos_server that is copied to hosts.
type Program struct {
	file     io.ReaderAt // held open, so that every host gets the same build
	size     int64
	digest   string // SHA-256, in hex
	platform string // as `uname -sm` gives it

	packed func() ([]byte, error) // with zstd, when the first host needs it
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
	p.packed = sync.OnceValues(p.pack)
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

// encoded gives the program in an encoding that start.sh has asked for. With zstd it has two fifths of its size, and
// unpacking costs a host less than ssh spends on the difference. With gzip it would cost more.
func (p *Program) encoded(encoding string) (*io.SectionReader, error) {
	if encoding != "zstd" {
		return io.NewSectionReader(p.file, 0, p.size), nil
	}
	packed, err := p.packed()
	return io.NewSectionReader(bytes.NewReader(packed), 0, int64(len(packed))), err
}

func (p *Program) pack() ([]byte, error) {
	packed := bytes.NewBuffer(make([]byte, 0, p.size/2))
	// The checksum keeps a damaged copy from being run. A larger window would cost the host memory and gain little.
	packer, err := zstd.NewWriter(packed, zstd.WithEncoderCRC(true), zstd.WithWindowSize(1<<20))
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(packer, io.NewSectionReader(p.file, 0, p.size))
	if err = cmp.Or(err, packer.Close()); err != nil {
		return nil, fmt.Errorf("cannot read the daos_server that is to be copied: %w", err)
	}
	return packed.Bytes(), nil
}
