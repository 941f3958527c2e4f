package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// checkValues finds a flag that lacks its value: pflag would take the -j of "-p -j" for the provider.
func checkValues(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		value := strings.TrimPrefix(f.Value.String(), "[")
		if strings.HasPrefix(f.Value.Type(), "string") && strings.HasPrefix(value, "-") && value != "-" {
			err = fmt.Errorf("--%s needs a value, and %s is a flag", f.Name, strings.TrimSuffix(value, "]"))
		}
	})
	return err
}

// checkDashes finds a long flag with one dash: pflag would take -ssh for "-s sh".
func checkDashes(flags *pflag.FlagSet, args []string) error {
	for _, arg := range args {
		if arg == "--" {
			break
		}
		if name, isFlag := strings.CutPrefix(arg, "-"); isFlag && flags.Lookup(name) != nil {
			return fmt.Errorf("unknown flag: %s; did you mean -%[1]s?", arg)
		}
	}
	return nil
}

// suggestFlag adds the likely name to the error for an unknown flag.
func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	if !isUnknown {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	typed := unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		typed = letters
	}
	if guess, found := text.Closest(typed, names); found {
		return fmt.Errorf("%w; did you mean --%s?", err, guess)
	}
	return err
}
