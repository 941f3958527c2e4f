// Package cli is what the programs share: results on stdout, everything
// else on stderr, one JSON document with -j, and the exit statuses.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	_ "github.com/railyard-hpc/railyard/src/control/internal/native/procname" // see its comment
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// The exit statuses.
const (
	statusOK     = 0
	statusFailed = 1
	statusUsage  = 2
)

// App is one run of a program.
type App struct {
	JSON  bool
	Debug bool
	Log   *logrus.Logger

	ran    bool // a command got past its flags and arguments
	result render.Result
}

// UsageError is a command line that makes no sense, found after cobra had accepted it.
type UsageError struct{ error }

// Usagef makes a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Action is a command's work. A result that comes with an error is printed too.
type Action func(cmd *cobra.Command) (render.Result, error)

// Command completes cmd, which takes no arguments, with its work.
func (a *App) Command(cmd *cobra.Command, action Action) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		ownArgs := os.Args[1 : len(os.Args)-len(args)] // the rest are those of a program to run
		if err := cmp.Or(checkDashes(cmd.Flags(), ownArgs), checkValues(cmd.Flags())); err != nil {
			return err
		}
		a.ran = true
		if a.Debug {
			a.Log.SetLevel(logrus.DebugLevel)
		}
		a.result, err = action(cmd)
		return err
	}
	return cmd
}

// Group completes cmd with its subcommands. Left to itself, cobra exits 0 on a mistyped one.
func Group(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(subcommands...)
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				names = append(names, sub.Name())
			}
		}
		if len(args) == 0 {
			return fmt.Errorf("name a command: %s", strings.Join(names, ", "))
		}
		if guess, ok := text.Closest(args[0], names); ok {
			return fmt.Errorf("unknown command %q; did you mean %s?", args[0], guess)
		}
		return fmt.Errorf("unknown command %q; there are %s", args[0], strings.Join(names, ", "))
	}
	return cmd
}

// Main runs the command line and exits.
// The first Ctrl-C or SIGTERM ends the command's context; a second ends the process.
func (a *App) Main(root *cobra.Command) {
	a.Log = logrus.New()
	a.Log.SetFormatter(&logrus.TextFormatter{DisableColors: true}) // with colours, logrus would not escape the message
	root.PersistentFlags().BoolVarP(&a.JSON, "json", "j", false, "print one JSON document")
	// cobra adds its own too late for `--help network scan`.
	root.PersistentFlags().BoolP("help", "h", false, "show this help")
	root.AddCommand(a.versionCommand(root.Name()))
	root.Version = Version()
	root.Flags().Bool("version", false, "print the version") // ours has no -v, which commands use for verbose
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(suggestFlag)
	completeBuiltins(root)
	addManCommand(root)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	cmd, err := root.ExecuteContextC(ctx)
	os.Exit(a.finish(cmd, err))
}

func (a *App) finish(cmd *cobra.Command, err error) int {
	status := statusOK
	if _, usage := errors.AsType[UsageError](err); usage || err != nil && !a.ran {
		status, err = statusUsage, fmt.Errorf("%w (see `%s --help`)", err, cmd.CommandPath())
		// Parsing may have stopped before the flag.
		a.JSON = a.JSON || slices.Contains(os.Args, "-j") || slices.Contains(os.Args, "--json")
	} else if err != nil {
		status = statusFailed
	}
	findings := findingsOf(err)
	var unwritten error
	switch {
	case a.JSON && (a.ran || err != nil):
		if a.result == nil && findings != nil {
			a.result = render.Findings{List: findings}
		}
		unwritten = writeJSON(a.result, err, status)
	case a.result != nil:
		unwritten = render.Write(os.Stdout, a.result)
	}
	if unwritten != nil {
		status, findings = statusFailed, nil
		err = fmt.Errorf("cannot write the result: %w; check where stdout goes", unwritten)
	}
	switch {
	case findings != nil && (a.result == nil || a.JSON):
		Notify(findings)
	case findings != nil:
		fmt.Fprintf(os.Stderr, "%s: %s\n", cmd.Root().Name(), text.Count(len(findings), "error"))
	case err != nil:
		fmt.Fprintf(os.Stderr, "%s: %s\n", cmd.Root().Name(), text.Printable(err.Error()))
	}
	return status
}

func findingsOf(err error) finding.List {
	if one, ok := errors.AsType[finding.Finding](err); ok {
		return finding.List{one}
	}
	list, _ := errors.AsType[finding.List](err)
	return list
}

// Notify prints findings that are not the command's result.
func Notify(findings finding.List) { _ = render.Write(os.Stderr, render.Findings{List: findings}) }

func writeJSON(result render.Result, err error, status int) error {
	doc := struct {
		Response render.Result `json:"response"`
		Error    *string       `json:"error"`
		Status   int           `json:"status"`
	}{Response: result, Status: status}
	if err != nil {
		doc.Error = new(err.Error())
	}
	return render.WriteJSON(os.Stdout, doc, "  ")
}

// completeBuiltins holds cobra's own commands to our rules.
func completeBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  " + root.Name() + " version --help"
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	Group(completion).Example = "  source <(" + root.Name() + " completion bash)"
	for _, shell := range completion.Commands() {
		shell.Example = "  " + shell.CommandPath()
	}
}
