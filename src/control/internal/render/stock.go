package render

import (
	"strconv"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
)

// StockEnv is `network plan --format stock`: what to add to each engine of a stock DAOS config.
type StockEnv struct {
	Engines []StockEngine `json:"engines"`
}

// StockEngine is the entries for one engine's env_vars.
type StockEngine struct {
	Index     int      `json:"index"`
	Interface string   `json:"interface"`
	EnvVars   []string `json:"env_vars"`
	reasons   []string
}

// Add appends an engine with its entries.
func (s *StockEnv) Add(e plan.Engine, env []plan.Variable) {
	engine := StockEngine{Index: e.Index, Interface: e.Fabric.Link.Name, EnvVars: []string{}}
	for _, v := range env {
		engine.EnvVars = append(engine.EnvVars, v.Name+"="+v.Value)
		engine.reasons = append(engine.reasons, v.Reason)
	}
	s.Engines = append(s.Engines, engine)
}

// Text is YAML in the shape of the config's engines section.
func (s StockEnv) Text(p *Page) {
	p.Line("# Add these to the env_vars of each engine.")
	p.Line("engines:")
	for _, e := range s.Engines {
		p.Line("- fabric_iface: %s  # engine %d", strconv.Quote(e.Interface), e.Index)
		if len(e.EnvVars) == 0 {
			p.Line("  env_vars: []  # nothing to add")
			continue
		}
		p.Line("  env_vars:")
		for i, entry := range e.EnvVars {
			p.Line("  - %-40s # %s", strconv.Quote(entry), e.reasons[i])
		}
	}
}
