// Package finding is how Railyard tells a user that something is wrong: a
// stable code, the cause and the fix.
package finding

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Severity says whether a finding stops the work.
type Severity string

// Only Error makes a command fail.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Code names a kind of finding. Scripts match on it, so it never changes.
type Code string

// Position is where a value was written: a line of a file, or a flag or
// environment variable, which has no line.
type Position struct {
	Source string `json:"source"`
	Line   int    `json:"line,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.Source
	}
	return fmt.Sprintf("%s:%d", p.Source, p.Line)
}

// Finding is one cause and its fix.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Hosts    string   `json:"hosts"` // a folded host list
	Position Position `json:"position,omitzero"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`

	Interface string `json:"interface,omitempty"` // the faulty one, where traffic or counters show it
}

// New starts a finding; At and WithFix complete it.
func New(severity Severity, code Code, format string, args ...any) Finding {
	return Finding{Code: code, Severity: severity, Message: fmt.Sprintf(format, args...)}
}

// At returns f pointing at p.
func (f Finding) At(p Position) Finding {
	f.Position = p
	return f
}

// WithFix returns f with what the user should do.
func (f Finding) WithFix(format string, args ...any) Finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

// Error gives the finding on one line.
func (f Finding) Error() string {
	text := f.Message
	if f.Position.Source != "" {
		text = f.Position.String() + ": " + text
	}
	if f.Fix != "" {
		text += " (fix: " + f.Fix + ")"
	}
	return text
}

// List is every finding of one piece of work, so that a user can fix them all at once.
type List []Finding

// recent is how far back Add looks, so that a file with a fault on every line does not take minutes.
const recent = 512

// Add appends the findings that l does not hold yet: engines often share a cause.
func (l *List) Add(findings ...Finding) {
	for _, f := range findings {
		if !slices.Contains((*l)[max(len(*l)-recent, 0):], f) {
			*l = append(*l, f)
		}
	}
}

// Without leaves out the warnings and infos that have one of the codes. An error cannot be acknowledged.
func (l List) Without(acknowledged []Code) List {
	return slices.DeleteFunc(slices.Clone(l), func(f Finding) bool { return f.IgnoredBy(acknowledged) })
}

// IgnoredBy reports whether f is a warning or an info with one of the codes.
func (f Finding) IgnoredBy(acknowledged []Code) bool {
	return f.Severity != Error && slices.Contains(acknowledged, f.Code)
}

// Has reports whether a finding has this code.
func (l List) Has(code Code) bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.Code == code })
}

// Errors lists the findings of severity Error.
func (l List) Errors() List {
	return slices.DeleteFunc(slices.Clone(l), func(f Finding) bool { return f.Severity != Error })
}

// Err returns Errors as an error, or nil if there are none.
func (l List) Err() error {
	if errs := l.Errors(); len(errs) > 0 {
		return errs
	}
	return nil
}

// SortBySeverity puts the gravest first, and otherwise keeps the order.
func (l List) SortBySeverity() {
	order := []Severity{Error, Warning, Info}
	slices.SortStableFunc(l, func(a, b Finding) int {
		return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
	})
}

func (l List) Error() string {
	lines := make([]string, len(l))
	for i, f := range l {
		lines[i] = f.Error()
	}
	return strings.Join(lines, "; ")
}

// codeKernel is a question about this host that the kernel did not answer.
const codeKernel Code = "kernel-unreadable"

// AddError adds err, if there is one, as the finding that it is or as a plain error.
func (l *List) AddError(err error) {
	if f, ok := errors.AsType[Finding](err); ok {
		l.Add(f)
	} else if err != nil {
		l.Add(New(Error, codeKernel, "%v", err))
	}
}
