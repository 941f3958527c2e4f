package cli

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/generate"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
)

// ScanFlags adds the flags of both programs' `network scan`.
func ScanFlags(cmd *cobra.Command, request *answer.ScanRequest) {
	cmd.Flags().StringVarP(&request.Provider, "provider", "p", "",
		"list only this provider; \"all\" lists every one (default: the config's)")
	cmd.Flags().BoolVarP(&request.Verbose, "verbose", "v", false, "also show the devices, and why anything was left out")
	_ = cmd.RegisterFlagCompletionFunc("provider", CompleteProvider)
}

// IgnoreFlag adds --ignore to a check. The result gives its codes once the flags are parsed.
func IgnoreFlag(cmd *cobra.Command) func() []finding.Code {
	var codes codeList
	cmd.Flags().Var(&codes, "ignore", "acknowledge the warnings and infos with this `CODE`")
	return func() []finding.Code { return codes }
}

// codeList is the value of a flag that may be repeated, and that takes codes with commas between them.
type codeList []finding.Code

func (l *codeList) String() string { return "" }

func (l *codeList) Type() string { return "codes" }

func (l *codeList) Set(value string) error {
	for word := range strings.FieldsSeq(strings.ReplaceAll(value, ",", " ")) {
		code, known := finding.ParseCode(word)
		if !known {
			return fmt.Errorf("no check has a finding with the code %.80q; %s", word, finding.SuggestCode(word))
		}
		*l = append(*l, code)
	}
	return nil
}

// CompleteProvider offers the names of providers to a shell.
func CompleteProvider(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	for _, p := range provider.All() {
		names = append(names, p.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// GenerateFlags are those of both programs' `config generate`, under stock DAOS's names.
type GenerateFlags struct {
	options    generate.Options
	replicas   []string
	interfaces []string
	subnet     string
}

// Add puts the flags on cmd.
func (g *GenerateFlags) Add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&g.options.Stock, "stock", false,
		"write only keys that stock DAOS accepts, with the transport settings as env_vars")
	cmd.Flags().BoolVar(&g.options.Multirail, "multirail", false, "with --stock, give each engine all rails")
	cmd.Flags().StringVarP(&g.options.Provider, "net-provider", "p", "", "use this provider instead of the best")
	cmd.Flags().StringArrayVarP(&g.replicas, "ms-replicas", "r", nil,
		"the `HOSTS` that keep the system record: one, three or five")
	cmd.Flags().StringSliceVar(&g.interfaces, "interfaces", nil,
		"give an engine to each of these `NAMES`, and use no other interface")
	cmd.Flags().StringVar(&g.subnet, "subnet", "", "use only interfaces with an address in this `CIDR`")
	_ = cmd.RegisterFlagCompletionFunc("net-provider", CompleteProvider)
}

// Options gives what the flags say, for servers on the given port.
func (g *GenerateFlags) Options(port uint16) (options generate.Options, err error) {
	options = g.options
	options.Port = port
	if options.Replicas, err = hostlist.Expand(g.replicas, port); err != nil {
		return options, UsageError{err}
	}
	options.Interfaces, err = InterfaceNames(g.interfaces)
	switch {
	case err != nil:
		return options, err
	case g.subnet == "":
		return options, nil
	case options.Interfaces != nil:
		return options, Usagef("give either --interfaces or --subnet")
	}
	subnet, err := netip.ParsePrefix(strings.TrimSpace(g.subnet))
	if err != nil {
		return options, Usagef("--subnet takes a network such as 10.0.0.0/16, not %.60q", g.subnet)
	}
	options.Subnet = subnet.Masked()
	return options, nil
}

// InterfaceNames tidies the value of --interfaces, which is nil if the flag was not given.
func InterfaceNames(given []string) ([]string, error) {
	var names []string
	for _, name := range given {
		name = strings.TrimSpace(name)
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if given != nil && names == nil {
		return nil, Usagef("--interfaces needs at least one name, as in --interfaces ib0,ib1")
	}
	return names, nil
}
