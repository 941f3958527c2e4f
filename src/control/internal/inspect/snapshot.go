package inspect

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Snapshot gathers all that any command may want to know, with the config's fabric settings and without secrets.
func (h Host) Snapshot(ctx context.Context, fresh bool) (*host.Facts, error) {
	gathered, err := h.everything(ctx, fresh)
	if err != nil {
		return nil, err
	}
	facts := withoutSecrets(gathered, h.Config)
	if len(h.Config.Engines) > 0 || h.Config.Provider.Written() {
		p := plan.Build(h.Config, gathered, h.Environ)
		if facts.Passed == nil { // a snapshot of a snapshot has them already
			facts.Passed = check.Passed(p)
		}
		settings, err := yaml.Marshal(fabricSettings(h.Config, p))
		if err != nil {
			return nil, err
		}
		facts.Config = string(settings)
	}
	return facts, nil
}

// parseConfig reads a config that is not this process's own, and leaves out the note on unused keys.
func parseConfig(source config.Source) (*config.Server, finding.List) {
	cfg, findings := config.ParseServer(source)
	return cfg, slices.DeleteFunc(findings, func(f finding.Finding) bool { return f.Code == config.CodeUnused })
}

// These are the keys of daos_server.yml that bear on the fabric. What is not named here never gets into a snapshot.
type (
	serverSettings struct {
		ControlIface string           `yaml:"control_iface,omitempty"`
		Provider     string           `yaml:"provider,omitempty"`
		Fabric       fabricKeys       `yaml:"fabric,omitempty"`
		Engines      []engineSettings `yaml:"engines,omitempty"`
	}
	fabricKeys struct {
		Multirail                 *bool          `yaml:"multirail,omitempty"`
		Rails                     []string       `yaml:"rails,omitempty"`
		TrafficClass              string         `yaml:"traffic_class,omitempty"`
		MultithreadedRegistration *config.Switch `yaml:"multithreaded_registration,omitempty"`
		EFAUnsolicitedWriteRecv   *config.Switch `yaml:"efa_unsolicited_write_recv,omitempty"`
		NetOnlyAddresses          bool           `yaml:"net_only_addresses"`
		IsolatedRails             bool           `yaml:"isolated_rails,omitempty"`
		IgnoreFindings            []string       `yaml:"ignore_findings,omitempty"`
	}
	engineSettings struct {
		Iface       string   `yaml:"fabric_iface"`
		IfacePort   *uint16  `yaml:"fabric_iface_port,omitempty"`
		Timeout     *uint32  `yaml:"crt_timeout,omitempty"`
		DisableSRX  *bool    `yaml:"disable_srx,omitempty"`
		AuthKey     string   `yaml:"fabric_auth_key,omitempty"`
		NUMANode    *uint16  `yaml:"pinned_numa_node,omitempty"`
		Threads     int      `yaml:"targets,omitempty"` // with the helpers
		Env         []string `yaml:"env_vars,omitempty"`
		PassThrough []string `yaml:"env_pass_through,omitempty"`
	}
)

// fabricVariable matches the variables of the transport libraries, of CaRT and Mercury, and of the loader.
var fabricVariable = regexp.MustCompile(
	`(?i)^(UCX|FI|NA|HG|D|CRT|OFI|NCCL|NVSHMEM|OMPI_MCA|RDMAV|RDMACM|IBV|MLX4|MLX5|EFA|LD|SYSFS)_|^HOME$`)

func fabricSettings(cfg *config.Server, p plan.Plan) serverSettings {
	f := cfg.Fabric
	settings := serverSettings{
		ControlIface: cfg.ControlIface.V,
		Provider:     cfg.Provider.V.Name,
		Fabric: fabricKeys{
			Multirail:                 written(f.Multirail),
			Rails:                     words(f.Rails),
			TrafficClass:              trafficClass(f.TrafficClass),
			MultithreadedRegistration: written(f.MultithreadedRegistration),
			EFAUnsolicitedWriteRecv:   written(f.EFAUnsolicitedWriteRecv),
			NetOnlyAddresses:          f.NetOnlyAddresses,
			IsolatedRails:             f.IsolatedRails,
			IgnoreFindings:            words(f.IgnoreFindings),
		},
	}
	for _, e := range cfg.Engines {
		engine := engineSettings{
			Iface:       e.Iface.V,
			IfacePort:   written(e.IfacePort),
			Timeout:     written(e.Timeout),
			DisableSRX:  written(e.DisableSRX),
			AuthKey:     shown(plan.AuthKeyVariable, e.AuthKey.V),
			NUMANode:    written(e.NUMANode),
			Threads:     e.Threads,
			PassThrough: words(e.PassThrough),
		}
		for _, v := range e.Env {
			if fabricVariable.MatchString(v.Name) {
				engine.Env = append(engine.Env, v.Name+"="+shown(v.Name, v.Value))
			}
		}
		settings.Engines = append(settings.Engines, engine)
	}
	for _, e := range p.Engines {
		for _, v := range e.Env {
			if v.Name == plan.AuthKeyVariable && v.Origin == plan.FromPassThrough {
				settings.Engines[e.Index].AuthKey = shown(v.Name, v.Value)
			}
		}
	}
	return settings
}

func written[T any](value config.Value[T]) *T {
	if !value.Written() {
		return nil
	}
	return &value.V
}

func words(values []config.Value[string]) []string {
	var words []string
	for _, value := range values {
		words = append(words, value.V)
	}
	return words
}

func trafficClass(class config.Value[config.TrafficClass]) string {
	switch {
	case !class.Written():
		return ""
	case class.V == config.SystemClass:
		return "system"
	case class.V == config.NoClass:
		return "none"
	}
	return fmt.Sprint(int(class.V))
}

// shown replaces a secret with as much of its digest as a plan shows, so that hosts can still be compared.
func shown(name, value string) string {
	const mark = "redacted-"
	if value == "" || strings.HasPrefix(value, mark) || !(plan.Variable{Name: name}).Secret() {
		return value
	}
	return fmt.Sprintf("%s%.4s", mark, contract.Digest(name, value))
}

// withoutSecrets copies facts, and redacts the environment that the libraries were asked under.
// What env_pass_through gave is left out: a placeholder would be judged as a bad value.
func withoutSecrets(shared *host.Facts, cfg *config.Server) *host.Facts {
	passed := map[string]bool{}
	for _, e := range cfg.Engines {
		for _, name := range e.PassThrough {
			passed[name.V] = true
		}
	}
	facts := *shared
	facts.Answers = nil
	for _, answer := range shared.Answers {
		answer.Env = slices.DeleteFunc(slices.Clone(answer.Env), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return passed[name]
		})
		for i, entry := range answer.Env {
			name, value, _ := strings.Cut(entry, "=")
			answer.Env[i] = name + "=" + shown(name, value)
		}
		if answer.UCX != nil {
			ucx := *answer.UCX
			ucx.Configured = maps.Clone(ucx.Configured)
			maps.DeleteFunc(ucx.Configured, func(name, _ string) bool { return passed[name] })
			for name, value := range ucx.Configured {
				ucx.Configured[name] = shown(name, value)
			}
			answer.UCX = &ucx
		}
		facts.Answers = append(facts.Answers, answer)
	}
	return &facts
}
