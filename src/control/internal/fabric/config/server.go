// Package config reads daos_server.yml and daos_control.yml into typed values
// that remember where they were written.
package config

import (
	"math"
	"net/netip"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
)

// Stock DAOS's defaults, and the most engines that a host may run.
const (
	DefaultSystem    = "daos_server"
	DefaultPort      = 10001
	DefaultSocketDir = "/var/run/daos_server"
	MaxEngines       = 64
)

// Value is a setting with the place that set it.
type Value[T any] struct {
	V  T
	At finding.Position
}

// Written tells a value that the user gave from a default.
func (v Value[T]) Written() bool { return v.At.Source != "" }

// Server is daos_server.yml.
type Server struct {
	Path          string // empty if there is no file
	Name          string
	Port          uint16
	ControlIface  Value[string]
	Transport     Transport
	Replicas      []string // host:port
	SocketDir     string
	MetadataPath  string
	LogLevel      logrus.Level
	LogFile       string
	LogJSON       bool
	TelemetryPort Value[uint16]
	ClientEnv     []EnvVar
	Network
	Fabric  Fabric
	Engines []Engine
}

// Network holds the stock keys that stand at the top or in an engine, which inherits them.
type Network struct {
	Provider   Value[Provider]
	Timeout    Value[uint32] // 0 is the engine's default
	DisableSRX Value[bool]
	AuthKey    Value[string]
	Iface      Value[string]
	IfacePort  Value[uint16]
}

// Switch is a feature that Railyard decides on unless the user does.
type Switch string

// The values of a Switch.
const (
	Auto Switch = "auto"
	On   Switch = "on"
	Off  Switch = "off"
)

// TrafficClass is a ToS byte, or one of two words.
type TrafficClass int

// The words of a TrafficClass.
const (
	SystemClass TrafficClass = -1
	NoClass     TrafficClass = -2
)

// Fabric holds Railyard's own keys.
type Fabric struct {
	Multirail                 Value[bool]
	Rails                     []Value[string]
	TrafficClass              Value[TrafficClass]
	MultithreadedRegistration Value[Switch]
	EFAUnsolicitedWriteRecv   Value[Switch]
	IsolatedRails             bool
	NetOnlyAddresses          bool
	LinkWait                  time.Duration
	IgnoreFindings            []Value[string]
}

// IgnoredCodes are the codes of the warnings and infos that the site has acknowledged.
func (f Fabric) IgnoredCodes() []finding.Code {
	var codes []finding.Code
	for _, word := range f.IgnoreFindings {
		if code, known := finding.ParseCode(word.V); known {
			codes = append(codes, code)
		}
	}
	return codes
}

// warnOfUnknownCode is no error, so that a config with the codes of a later release still starts.
func (f Fabric) warnOfUnknownCode(d *decoder) {
	for _, word := range f.IgnoreFindings {
		if _, known := finding.ParseCode(word.V); !known {
			d.add(finding.New(finding.Warning, CodeIgnored, "no check has a finding with the code %.80q", word.V).
				At(word.At).WithFix("%s", finding.SuggestCode(word.V)))
			return
		}
	}
}

// Engine is one entry of engines.
type Engine struct {
	At finding.Position
	Network
	NUMANode    Value[uint16]
	LogMask     Value[string]
	LogFile     Value[string]
	Env         []EnvVar
	PassThrough []Value[string]
	Kind        Value[Kind]
	Command     Value[[]string] // empty runs the built-in engine
	Notify      bool            // ready: notify
	// Threads is targets plus nr_xs_helpers: a stock engine listens on a port for each.
	Threads int
}

// EnvVar is one NAME=value entry.
type EnvVar struct {
	Name, Value string
	At          finding.Position
}

// ParseServer reads a server's config. It is usable unless a finding is an error.
func ParseServer(source Source) (*Server, finding.List) {
	s := &Server{
		Path: source.Path, Name: DefaultSystem, Port: DefaultPort, SocketDir: DefaultSocketDir,
		Transport: defaultTransport("server"), LogLevel: logrus.InfoLevel,
		Fabric: Fabric{
			Multirail:                 Value[bool]{V: true},
			TrafficClass:              Value[TrafficClass]{V: SystemClass},
			MultithreadedRegistration: Value[Switch]{V: Auto},
			EFAUnsolicitedWriteRecv:   Value[Switch]{V: Auto},
			NetOnlyAddresses:          true,
			LinkWait:                  time.Minute,
		},
	}
	f := &s.Fabric
	var replicas []Value[string]
	d := &decoder{}
	d.load(source, join(s.Transport.keys(), s.networkKeys(), keys{
		"name":                  plain(&s.Name, oneLine),
		"port":                  plain(&s.Port, number[uint16](1, math.MaxUint16)),
		"control_iface":         placed(&s.ControlIface, oneLine),
		"mgmt_svc_replicas":     list(&replicas, oneLine),
		"socket_dir":            plain(&s.SocketDir, oneLine),
		"control_metadata.path": plain(&s.MetadataPath, oneLine),
		"control_log_mask":      plain(&s.LogLevel, logLevel),
		"control_log_file":      plain(&s.LogFile, oneLine),
		"control_log_json":      plain(&s.LogJSON, Boolean),
		"telemetry_port":        placed(&s.TelemetryPort, number[uint16](0, math.MaxUint16)),
		"client_env_vars":       envList(&s.ClientEnv),
		"engines":               s.decodeEngines,

		"fabric.multirail":                  placed(&f.Multirail, Boolean),
		"fabric.rails":                      f.decodeRails,
		"fabric.traffic_class":              placed(&f.TrafficClass, trafficClass),
		"fabric.multithreaded_registration": placed(&f.MultithreadedRegistration, autoSwitch),
		"fabric.efa_unsolicited_write_recv": placed(&f.EFAUnsolicitedWriteRecv, autoSwitch),
		"fabric.net_only_addresses":         plain(&f.NetOnlyAddresses, Boolean),
		"fabric.ignore_findings":            words(&f.IgnoreFindings, oneLine),
		"fabric.isolated_rails":             plain(&f.IsolatedRails, Boolean),
		"fabric.link_wait":                  plain(&f.LinkWait, duration),
	}))
	s.Replicas = d.hosts(replicas, s.Port)
	if s.Replicas == nil {
		replicas = nil // they may be far past the limit
	}
	for _, list := range replicas {
		addresses, _ := hostlist.Expand([]string{list.V}, s.Port)
		if bad := ReplicaProblem(addresses); bad != nil {
			d.add(bad.At(list.At))
		}
	}
	for i := range s.Engines {
		s.Engines[i].inherit(d, s.Network)
		s.Engines[i].applyKind(d, source.EngineKind)
	}
	s.validate(d)
	return s, d.result()
}

// ReplicaProblem finds an address that cannot be a replica's, which all servers use.
func ReplicaProblem(addresses []string) *finding.Finding {
	for _, address := range addresses {
		parsed, err := netip.ParseAddrPort(address)
		ip := parsed.Addr().Unmap()
		oneHost := ip.IsGlobalUnicast() || ip.IsLoopback() || ip.Is4() && ip.IsLinkLocalUnicast()
		if err == nil && (!oneHost || ip.Zone() != "") {
			return new(finding.New(finding.Error, CodeValue,
				"the replica %s has a wildcard, multicast or IPv6 link-local address, which does not name one host everywhere",
				address).
				WithFix("write the replica's host name, or an address by which all servers reach it"))
		}
	}
	return nil
}

func (n *Network) networkKeys() keys {
	return keys{
		"provider":          placed(&n.Provider, parseProvider),
		"crt_timeout":       nonZero(&n.Timeout, number[uint32](0, math.MaxUint32)),
		"disable_srx":       placed(&n.DisableSRX, Boolean),
		"fabric_auth_key":   placed(&n.AuthKey, secret),
		"fabric_iface":      placed(&n.Iface, oneLine),
		"fabric_iface_port": nonZero(&n.IfacePort, number[uint16](0, math.MaxUint16)),
	}
}

func (f *Fabric) decodeRails(d *decoder, e entry) {
	const maxRails = 1024 // each that the host lacks is a finding for each engine
	words(&f.Rails, oneLine)(d, e)
	if count := len(f.Rails); count > maxRails {
		f.Rails = nil
		d.reject(e, finding.New(finding.Error, CodeLimit,
			"%d rails are more than the limit of %d", count, maxRails).WithFix("remove some"))
	}
}

func (s *Server) decodeEngines(d *decoder, e entry) {
	items := d.items(e)
	if len(items) > MaxEngines {
		d.reject(e, finding.New(finding.Error, CodeLimit,
			"%d engines are more than the limit of %d a host", len(items), MaxEngines).WithFix("remove some"))
		return
	}
	for _, item := range items {
		engine := Engine{At: item.at}
		d.section(item, join(engine.networkKeys(), keys{
			"pinned_numa_node": placed(&engine.NUMANode, number[uint16](0, 1023)),
			"log_mask":         placed(&engine.LogMask, oneLine),
			"log_file":         placed(&engine.LogFile, oneLine),
			"env_vars":         envList(&engine.Env),
			"env_pass_through": words(&engine.PassThrough, variableName),
			"kind":             placed(&engine.Kind, ParseKind),
			"command":          command(&engine.Command),
			"ready":            plain(&engine.Notify, oneOf([]choice[bool]{{"started", false}, {"notify", true}})),
			"targets":          counted(&engine.Threads),
			"nr_xs_helpers":    counted(&engine.Threads),
			"name":             unused,
			"socket_dir":       unused,
		}))
		s.Engines = append(s.Engines, engine)
	}
}

// inherit follows stock DAOS: the server's provider wins, and otherwise the engine's own value.
func (e *Engine) inherit(d *decoder, top Network) {
	if top.Provider.Written() {
		if e.Provider.Written() && e.Provider.V.Name != top.Provider.V.Name {
			d.add(finding.New(finding.Warning, CodeIgnored,
				"an engine's provider is ignored for the server's, %s (%s)", top.Provider.V.Name, top.Provider.At).
				At(e.Provider.At).WithFix("remove this line"))
		}
		e.Provider = top.Provider
	}
	inheritValue(&e.Timeout, top.Timeout, d.overridden["crt_timeout"])
	inheritValue(&e.DisableSRX, top.DisableSRX, d.overridden["disable_srx"])
	inheritValue(&e.AuthKey, top.AuthKey, d.overridden["fabric_auth_key"])
	inheritValue(&e.Iface, top.Iface, d.overridden["fabric_iface"])
	inheritValue(&e.IfacePort, top.IfacePort, d.overridden["fabric_iface_port"])
}

// inheritValue gives an engine the server's value if it has none of its own.
// A flag or environment variable beats the whole file, and so also the engine's own.
func inheritValue[T any](own *Value[T], top Value[T], overridden bool) {
	if !own.Written() || overridden && top.Written() {
		*own = top
	}
}

// validate checks what no single key shows.
func (s *Server) validate(d *decoder) {
	s.Fabric.warnOfUnknownCode(d)
	type endpoint struct {
		iface string
		port  uint16
	}
	taken := map[endpoint]finding.Position{}
	for i, e := range s.Engines {
		if !s.Provider.Written() {
			s.Provider = e.Provider
		}
		if !e.Provider.Written() && !d.attempted["provider"] {
			d.add(finding.New(finding.Error, CodeMissing, "engines need a provider").
				At(s.Engines[0].At).WithFix("add at the top: provider: ucx+all"))
		}
		if !e.Iface.Written() && !d.attempted["fabric_iface"] {
			d.add(finding.New(finding.Error, CodeMissing, "engine %d has no fabric_iface", i).
				At(e.At).WithFix("add one that `daos_server network scan` lists"))
		}
		own := endpoint{e.Iface.V, e.IfacePort.V}
		if first, ok := taken[own]; ok && e.Iface.Written() && e.IfacePort.Written() {
			d.add(finding.New(finding.Error, CodeConflict,
				"engine %d has port %d of %s, as has %s", i, own.port, own.iface, first).
				At(e.IfacePort.At).WithFix("give each engine its own fabric_iface_port, 100 or more apart"))
		}
		taken[own] = e.IfacePort.At
	}
	if s.TelemetryPort.V == s.Port {
		d.add(finding.New(finding.Error, CodeConflict, "telemetry_port is the control port").
			At(s.TelemetryPort.At).WithFix("telemetry_port: 9191"))
	}
	if f := s.Fabric; !f.Multirail.V && len(f.Rails) > 0 {
		d.add(finding.New(finding.Error, CodeConflict,
			"fabric.rails names rails, but fabric.multirail is false (%s)", f.Multirail.At).
			At(f.Rails[0].At).WithFix("remove one of the two"))
	}
}
