package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/generate"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// CodeChosen names the engines of a host that was given no config.
const CodeChosen finding.Code = "engines-chosen"

// coversAll reports whether the host is judged as part of a fabric, and not as a place for the engines of one config.
func (h Host) coversAll(facts *host.Facts) bool { return facts.Login != nil || h.inFolder }

// assume gives the config that `config generate` would write for this host. Without one, the findings say why.
// Where a verdict is to cover the fabric, every interface that is as good as the chosen ones gets an engine too.
func (h Host) assume(facts *host.Facts, options generate.Options) (*config.Server, finding.List, error) {
	options.Provider = cmp.Or(options.Provider, h.Config.Provider.V.Name)
	options.ControlInterface = h.Config.ControlIface.V
	options.ControlAddresses = facts.LoginAddresses()
	file, err := generate.Config([]*host.Facts{facts}, options)
	if cause, ok := errors.AsType[finding.Finding](err); ok {
		return nil, finding.List{cause}, nil
	}
	if err != nil {
		return nil, nil, err
	}
	if causes := file.PassedOver[0]; causes != nil { // what was chosen instead is not worth judging
		return nil, causes, nil
	}
	assumed, _ := parseConfig(config.Source{Data: []byte(file.Text)})
	if file.Equals == nil || !h.coversAll(facts) {
		return assumed, nil, nil
	}
	options.Provider = assumed.Provider.V.Name
	options.Interfaces = slices.Concat(interfacesOf(assumed), file.Equals)
	if wider, err := generate.Config([]*host.Facts{facts}, options); err == nil { // otherwise chosen warns of them
		assumed, _ = parseConfig(config.Source{Data: []byte(wider.Text)})
	}
	return assumed, nil, nil
}

func interfacesOf(cfg *config.Server) (names []string) {
	for _, e := range cfg.Engines {
		names = append(names, e.Iface.V)
	}
	return names
}

// chosen names an assumed config's engines, and the interfaces that none uses, so that a verdict is not taken to cover
// those. It warns if one of them could be a rail: then it is likely left out because something is wrong with it.
func chosen(cfg *config.Server, facts *host.Facts) finding.Finding {
	used := interfacesOf(cfg)
	message := fmt.Sprintf("no config gave the engines, so they use %s on %s",
		cfg.Provider.V.Name, strings.Join(used, " and "))
	for _, port := range topology.Ports(plan.Build(cfg, facts, nil)) {
		used = append(used, port.Interface)
	}
	seen := provider.NewHost(facts, nil)
	first := seen.Interface(used[0])
	severity := finding.Info
	var unused []string
	for _, link := range facts.Interfaces {
		if len(link.Routable()) == 0 || link.Class == host.ClassLoopback || link.Overlay() ||
			slices.Contains(used, link.Name) || slices.ContainsFunc(facts.LoginAddresses(), link.HasAddress) {
			continue
		}
		name := link.Name
		if link.State == host.LinkDown || link.State == host.LinkNoCarrier {
			name += " (" + string(link.State) + ")"
		}
		unused = append(unused, name)
		farSlower := link.SpeedMbps > 0 && 4*link.SpeedMbps < first.SpeedMbps
		if link.Class == first.Class && !farSlower && !seen.HasDefaultRoute(link) {
			severity = finding.Warning
		}
	}
	if unused != nil {
		message += fmt.Sprintf("; not judged: %.200s", strings.Join(unused, ", "))
	}
	return finding.New(severity, CodeChosen, "%s", message).
		WithFix("to judge others, give a config that names them, or with --ssh use --interfaces and -p")
}
