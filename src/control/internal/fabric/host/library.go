package host

import (
	"fmt"
	"slices"
)

// Answer is what the transport libraries said under one environment.
type Answer struct {
	Env       []string `json:"env,omitempty"` // sorted NAME=value
	UCX       *Library `json:"ucx,omitempty"` // nil if it was not asked
	Libfabric *Library `json:"libfabric,omitempty"`
}

// Library is one library's account of itself and of the host.
type Library struct {
	Absent  bool   `json:"absent,omitempty"`  // not installed, which is no fault
	Failure string `json:"failure,omitempty"` // why an installed library gave no answer
	Path    string `json:"path,omitempty"`
	Version string `json:"version,omitempty"` // "1.13.1", "2.6"

	// Components are those of UCX's "ib" and "tcp" that this build has, or
	// those of libfabric's "verbs", "efa" and "tcp".
	Components []string `json:"components,omitempty"`
	Offers     []Offer  `json:"offers,omitempty"`
	// Complaints are the library's own words on devices that it could not open.
	Complaints []string `json:"complaints,omitempty"`

	// Variables are the environment variables that this build reads, sorted.
	// They and Configured are gathered only for a plan, as a scan needs neither.
	Variables []string `json:"variables,omitempty"`
	// Configured are UCX's settings that a ucx.conf or the environment sets.
	Configured map[string]string `json:"configured,omitempty"`
	// NoRDMACM is set if UCX has its ib module but not the rdmacm one. It is also gathered only for a plan.
	NoRDMACM bool `json:"no_rdmacm,omitempty"`
	// Rejected are UCX's own words on those of them that it cannot parse.
	Rejected []string `json:"rejected,omitempty"`

	// UnsolicitedWriteRecv tells, for each EFA device that could be asked,
	// whether it has that capability. It comes with libfabric's answer.
	UnsolicitedWriteRecv map[string]bool `json:"unsolicited_write_recv,omitempty"`
}

// Offer is one way to use one network device, in the library's own names.
type Offer struct {
	Transport string `json:"transport"` // "rc_mlx5", "tcp"; "verbs;ofi_rxm", "tcp", "efa"
	Device    string `json:"device"`    // "mlx5_0:1", "eth0"; libfabric's domain
	// Address is the source IP address, where libfabric's verbs provider gives one.
	Address string `json:"address,omitempty"`
}

// AnswerFor returns what the libraries said under env. A snapshot taken with
// another config has no such answer, and gives its first.
func (f *Facts) AnswerFor(env []string) Answer {
	if len(f.Answers) == 0 {
		return Answer{}
	}
	i := slices.IndexFunc(f.Answers, func(a Answer) bool { return slices.Equal(a.Env, env) })
	return f.Answers[max(i, 0)]
}

// AtLeast reports whether the version is known to be major.minor or later.
func (l Library) AtLeast(major, minor int) bool {
	version := make([]int, 2)
	_, err := fmt.Sscanf(l.Version, "%d.%d", &version[0], &version[1])
	return err == nil && slices.Compare(version, []int{major, minor}) >= 0
}

// Reads reports whether this build reads a variable, or may for all that is known.
func (l Library) Reads(variable string) bool {
	return len(l.Variables) == 0 || slices.Contains(l.Variables, variable)
}
