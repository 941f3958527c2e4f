package config

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// ServerPath is where stock DAOS keeps the server's config.
const ServerPath = "/etc/daos/daos_server.yml"

// Source is all that a config is made from. Parsing it reads nothing else.
type Source struct {
	Path string
	Data []byte
	// Overrides beat the file. A program sets them only for its own config.
	Overrides Overrides
	// EngineKind, if written, is the kind of every engine.
	EngineKind Value[Kind]
}

// Open reads the named file or, without a name, the first of the defaults that exists, if any.
func Open(named string, defaults ...string) (Source, error) {
	if named != "" {
		defaults = []string{named}
	}
	for _, path := range defaults {
		data, err := readFile(path)
		if errors.Is(err, fs.ErrNotExist) && named == "" {
			continue
		}
		if err != nil {
			return Source{}, finding.New(finding.Error, CodeUnreadable, "cannot read the config: %v", err).
				WithFix("name a file that you can read with -o")
		}
		return Source{Path: path, Data: data}, nil
	}
	return Source{}, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxBytes+1))
}

// load decodes the file by the schema, and then the overrides over it.
func (d *decoder) load(source Source, schema keys) {
	d.path, d.data = cmp.Or(source.Path, "the generated config"), source.Data
	d.attempted, d.overridden = map[string]bool{}, map[string]bool{}
	if root := d.parse(source.Data); root != nil {
		d.section(entry{node: root, at: d.position(root)}, schema)
	}
	for _, key := range slices.Sorted(maps.Keys(schema)) {
		if override := source.Overrides[variableOf(key)]; override.Written() {
			d.overridden[key] = true
			schema[key](d, entry{key, &yaml.Node{Kind: yaml.ScalarNode, Value: override.V}, override.At})
		}
	}
}
