package answer

import (
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/generate"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Config is a generated daos_server.yml.
type Config struct {
	YAML     string       `json:"config"`
	Findings finding.List `json:"findings,omitempty"` // what was passed over, and why
}

// Generate writes one config for all the hosts. If any failed there is none, since it would look like one for all.
func Generate(hosts Set[*host.Facts], options generate.Options) (Config, error) {
	if err := hosts.Err(); err != nil {
		return Config{}, err
	}
	var facts []*host.Facts
	for _, group := range hosts.Groups {
		facts = append(facts, group.Answer)
		options.ControlAddresses = append(options.ControlAddresses, group.Answer.LoginAddresses()...)
	}
	file, err := generate.Config(facts, options)
	if err != nil {
		return Config{}, err
	}
	var reports []check.Report
	for i, causes := range file.PassedOver {
		reports = append(reports, check.Report{Hosts: hosts.Groups[i].Hosts, Findings: causes})
	}
	return Config{YAML: file.Text, Findings: append(check.Across(reports), file.Unused...)}, nil
}

// DefaultReplicas takes an odd number of the first hosts. A lone server needs no list.
func DefaultReplicas(hosts []string) []string {
	switch len(hosts) {
	case 0, 1:
		return nil
	case 2:
		return hosts[:1]
	}
	return hosts[:3]
}
