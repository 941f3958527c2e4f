package plan

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// CodeContractUnmet is a client whose host or environment would break the system's contract.
const CodeContractUnmet finding.Code = "contract-unmet"

const interfaceVariable = "D_INTERFACE"

// Where a client's values come from.
var (
	fromSystem = finding.Position{Source: "the system's settings"}
	fromCaller = finding.Position{Source: "the environment"}
	fromChoice = finding.Position{Source: "the client's choice"}
)

// Client plans a process that attaches to a system. It is planned as an engine would be whose env_vars were the
// contract, then client_env_vars, then the caller's own variables.
type Client struct {
	Provider provider.Provider
	Findings finding.List // of what is wrong on any interface

	contract contract.Contract
	whole    bool
	env      map[string]config.EnvVar
	system   map[string]bool // the names that the system sets
	hosts    map[string]*provider.Host
}

// NewClient takes the system's contract and variables, and the caller's environment. Unless the contract is whole,
// a setting that it lacks is unknown, and not at its default. Its error is a finding.
func NewClient(shared contract.Contract, whole bool, systemEnv, environ []string) (*Client, error) {
	p, bad := provider.Parse(shared[contract.Provider])
	if bad != nil {
		return nil, bad.At(fromSystem)
	}
	c := &Client{
		Provider: p, contract: shared.For(p), whole: whole,
		env: map[string]config.EnvVar{}, system: map[string]bool{}, hosts: map[string]*provider.Host{},
	}
	c.contract[contract.Provider] = contract.ProviderName(p)
	for _, field := range contract.Fields(c.contract) {
		if name := string(field); name == strings.ToUpper(name) {
			c.takeFromSystem(name + "=" + c.contract[field])
		}
	}
	for _, entry := range systemEnv {
		c.takeFromSystem(entry)
	}
	own := parseEnviron(environ)
	forLibraries := parseEnviron(libraryEnv(own))
	for _, name := range slices.Sorted(maps.Keys(own)) {
		decided := settingFor(name) != nil && name != AuthKeyVariable || forLibraries[name].Name != ""
		if own[name].Value != "" && (c.system[name] || decided && contractField(name).ReadBy(p)) {
			c.takeFromCaller(config.EnvVar{Name: name, Value: own[name].Value, At: fromCaller})
		}
	}
	return c, nil
}

// assignment matches what is safe to print for a shell to read, once the value is quoted.
var assignment = regexp.MustCompile(`^([A-Za-z_]\w*)=(\P{Cc}*)$`)

func (c *Client) takeFromSystem(entry string) {
	match := assignment.FindStringSubmatch(entry)
	if match == nil {
		name, _, _ := strings.Cut(entry, "=")
		c.Findings.Add(finding.New(finding.Warning, CodeBadValue,
			"the entry %.40q is left out: it is not NAME=value on one line", name).
			At(fromSystem).WithFix("correct client_env_vars on the servers"))
		return
	}
	name, value := match[1], match[2]
	if value == "" {
		return
	}
	c.env[name], c.system[name] = config.EnvVar{Name: name, Value: value, At: fromSystem}, true
	// A stock server tells what its engines share only by way of client_env_vars.
	if shared, ok := c.sharedValue(name, value); ok && !c.whole {
		c.contract[contractField(name)] = shared
	}
}

// sharedValue is what the contract would hold for a variable, if clients must share that and the value is valid.
func (c *Client) sharedValue(name, value string) (string, bool) {
	if !sharedWithClients(name) || !contractField(name).ReadBy(c.Provider) {
		return "", false
	}
	s := settingFor(name)
	canonical, err := s.canonical(value)
	return s.shared(canonical), err == nil
}

func (c *Client) takeFromCaller(v config.EnvVar) {
	field := contractField(v.Name)
	wanted, known := c.contract[field]
	shared, isShared := c.sharedValue(v.Name, v.Value)
	switch {
	case !isShared, !known && !c.whole, shared == wanted:
		c.env[v.Name] = v
	case v.Name == ucxClass && (shared == "" || shared == cmp.Or(wanted, "0")): // auto leaves the choice to the system
	default:
		c.Findings.Add(finding.New(finding.Error, CodeContractUnmet,
			"%s=%.60s breaks the contract: the system's is %s", v.Name, v.Value, c.contract.Show(field)).
			At(v.At).WithFix("unset %s", v.Name))
	}
}

// Interface is the one that D_INTERFACE names, if that is set.
func (c *Client) Interface() config.Value[string] {
	v := c.env[interfaceVariable]
	return config.Value[string]{V: v.Value, At: v.At}
}

// Question is what Plan must know of the libraries.
func (c *Client) Question() provider.Question {
	q := provider.Question{Env: newDraft(c.config("", provider.Options{}), 0, nil, &finding.List{}).asked}
	if library := c.Provider.Library(); library != provider.Builtin {
		q.Libraries = []provider.Library{library}
	}
	return q
}

// config is that of a server whose only engine stands for the client.
func (c *Client) config(iface string, rails provider.Options) *config.Server {
	cfg := &config.Server{}
	cfg.Fabric.Multirail.V = !rails.SingleRail
	for _, rail := range rails.Rails {
		cfg.Fabric.Rails = append(cfg.Fabric.Rails, config.Value[string]{V: rail, At: fromChoice})
	}
	cfg.Fabric.TrafficClass.V = config.SystemClass
	// libfabric cannot set a class, so the host has to impose the system's.
	class, err := strconv.ParseUint(c.contract[contract.HostClass], 10, 8)
	if err == nil && c.Provider.Library() == provider.Libfabric {
		cfg.Fabric.TrafficClass = config.Value[config.TrafficClass]{V: config.TrafficClass(class), At: fromSystem}
	}
	var engine config.Engine
	for _, v := range c.env {
		if v.At == fromCaller {
			v.At = finding.Position{Source: v.Name} // so that Plan knows which one a finding is about
		}
		engine.Env = append(engine.Env, v)
	}
	engine.Provider = config.Value[config.Provider]{V: config.Provider{Provider: c.Provider}, At: fromSystem}
	engine.Iface = config.Value[string]{V: iface, At: fromChoice}
	cfg.Engines = []config.Engine{engine}
	return cfg
}

// Plan plans the client on one interface, always with the same facts. Of rails, only SingleRail and Rails count.
// The plan has one engine, whose Env is what to add to the caller's, or none if the interface cannot be used.
func (c *Client) Plan(facts *host.Facts, iface string, rails provider.Options) Plan {
	var p Plan
	e := newDraft(c.config(iface, rails), 0, nil, &p.Findings)
	e.client = true
	// With ucx+all, a client on an RDMA card must still use tcp if the engines do.
	e.provider.Component = cmp.Or(e.provider.Component, provider.Component(c.contract[contract.Component]))
	if e.resolve(facts, c.hosts) {
		e.decide()
		p.Contract = e.contract()
		c.compare(e, p.Contract)
		e.Env = slices.DeleteFunc(e.Env, func(v Variable) bool { return settingFor(v.Name) == nil && !c.system[v.Name] })
		p.Engines = []Engine{e.Engine}
	}
	for i, f := range p.Findings {
		if f.Position == fromChoice {
			p.Findings[i].Position = finding.Position{}
		}
		if name := f.Position.Source; c.env[name].At == fromCaller {
			p.Findings[i].Position = fromCaller
			p.Findings[i].Fix = strings.Replace(f.Fix, "remove it", "unset "+name, 1)
		}
	}
	return p
}

// compare reports each field of the contract that the host does not meet.
func (c *Client) compare(e *draft, own contract.Contract) {
	for _, d := range own.Diff(c.contract) {
		name := string(d.Field)
		ofLaterRelease := settingFor(name) == nil && c.system[name]
		unknown := !c.whole && (d.Field != contract.LinkLayer || c.contract[d.Field] == "")
		if d.Field == contract.Timeout || d.Field == contract.AuthKey || ofLaterRelease || unknown {
			continue
		}
		fix := "set up " + e.Fabric.Link.Name + " as the engines' interfaces are; `dmg network plan` shows theirs"
		if e.env[name].Origin == FromUCXConf {
			fix = "remove it from this host's ucx.conf"
		}
		e.findings.Add(finding.New(finding.Error, CodeContractUnmet, "on %s, %s is %s, but the system's is %s",
			e.Fabric.Link.Name, d.Field, d.Ours, d.Theirs).WithFix("%s", fix))
	}
}
