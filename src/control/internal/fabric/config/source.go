package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v4"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// ServerPath is where stock DAOS keeps the server's config.
const ServerPath = "/etc/daos/daos_server.yml"

// Source is a config file's content and the flags that may override its keys.
type Source struct {
	Path  string
	Data  []byte
	Flags map[string]*pflag.Flag // by the key that each sets
	// EngineKind, if written, is the kind of every engine.
	EngineKind Value[Kind]
	// FileOnly ignores RAILYARD_* variables, for a file that is not this process's own config.
	FileOnly bool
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
			return Source{}, finding.New(finding.Error, CodeUnreadable, "cannot read the config: %v", err).WithFix("name a file that you can read with -o")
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

// load decodes the file, and then what viper finds above it: RAILYARD_* variables, then flags.
func (d *decoder) load(source Source, schema keys) {
	d.path, d.data, d.meant = cmp.Or(source.Path, "the generated config"), source.Data, map[string]bool{}
	codecs := viper.NewCodecRegistry()
	_ = codecs.RegisterCodec("yaml", fileLayer{d, schema})
	layers := viper.NewWithOptions(viper.WithDecoderRegistry(codecs))
	layers.SetConfigType("yaml")
	_ = layers.ReadConfig(bytes.NewReader(source.Data)) // fileLayer reports to d

	if source.FileOnly {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(schema)) {
		origin := "RAILYARD_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
		_ = layers.BindEnv(key, origin)
		if flag := source.Flags[key]; flag != nil && flag.Changed {
			_ = layers.BindPFlag(key, flag)
			origin = "--" + flag.Name
		}
		if _, inFile := layers.Get(key).(entry); layers.IsSet(key) && !inFile {
			node := &yaml.Node{Kind: yaml.ScalarNode, Value: layers.GetString(key)}
			schema[key](d, entry{key, node, finding.Position{Source: origin}})
		}
	}
}

// fileLayer gives viper the file's entries as nodes. Viper's own decoding
// would lose their lines, and turns 70000 into 4464 and "yes" into false.
type fileLayer struct {
	d      *decoder
	schema keys
}

func (l fileLayer) Decode(data []byte, layer map[string]any) error {
	if root := l.d.parse(data); root != nil {
		for key, e := range l.d.section(entry{node: root, at: l.d.position(root)}, l.schema) {
			layer[key] = e
		}
	}
	return nil
}

func (fileLayer) Encode(map[string]any) ([]byte, error) {
	return nil, fmt.Errorf("writing through viper: %w", errors.ErrUnsupported)
}
