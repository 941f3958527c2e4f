package state

import (
	"errors"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
)

// The kinds of fault that an administrator's call can end in.
const (
	CodeRequest        finding.Code = "system-request"
	CodeNoQuorum       finding.Code = "system-no-quorum"
	CodeOutcomeUnknown finding.Code = "system-outcome-unknown"
)

// What can be wrong with a server's place in its system.
const (
	CodeSystemChanged  finding.Code = "system-changed"
	CodeClone          finding.Code = "server-clone"
	CodeSharedHostname finding.Code = "hostname-shared"
)

// Selection names ranks as 0-3,7, or hosts as a host list. With neither, it means all ranks.
type Selection struct {
	Ranks string
	Hosts string
}

// Absent is the part of a Selection that the system does not have.
type Absent Selection

// Err names the ranks or hosts that do not exist.
func (a Absent) Err() error {
	switch {
	case a.Ranks != "":
		return fmt.Errorf("non-existent ranks %s; `dmg system query` lists the ranks", a.Ranks)
	case a.Hosts != "":
		return fmt.Errorf("non-existent hosts %s; `dmg system query -v` lists the hosts with ranks", a.Hosts)
	}
	return nil
}

// Query asks for members.
type Query struct {
	Selection
	StateMask uint32 // the sum of State.Mask over the wanted states; 0 asks for all
}

// Wants reports whether the query asks for members in a state.
func (q Query) Wants(s State) bool { return s != "" && (q.StateMask == 0 || q.StateMask&s.Mask() != 0) }

// QueryResult answers a Query.
type QueryResult struct {
	Members          []Member
	Absent           Absent
	Version          uint64 // of the record
	Provider         string // empty until the system has a contract
	UnjoinedReplicas []string
	SystemID         string
	Outsiders        []Outsider
	SharedHostnames  []SharedHostname
}

// Action is something that an administrator does to ranks.
type Action struct {
	Kind Kind
	Selection
	Force        bool // stop without a grace period
	SkipExcluded bool // pass over excluded ranks even if they are named
}

// RankResult is what an Action did to one rank.
type RankResult struct {
	Rank    Rank
	Server  string
	Action  string // in stock DAOS's words
	State   State
	Failed  bool
	Message string
}

// ActionResult answers an Action.
type ActionResult struct {
	Ranks  []RankResult
	Absent Absent
}

// Err names the ranks that failed or do not exist.
func (r ActionResult) Err() error {
	var failed []Rank
	for _, result := range r.Ranks {
		if result.Failed {
			failed = append(failed, result.Rank)
		}
	}
	if len(failed) == 0 {
		return r.Absent.Err()
	}
	return errors.New("failed ranks " + NewRankSet(failed...).String())
}

// ReplicaSet says who holds the record. Each entry is a control address.
type ReplicaSet struct {
	Leader   string
	Replicas []string
	Down     []string // those that do not answer as a working replica
}

// ReplicaChange makes a host a replica, or a plain member again.
type ReplicaChange struct {
	Host   string
	Remove bool
}

// Caller says where an administrator's call comes from.
type Caller struct {
	Name   string // the role and address of the administrator
	Repeat bool   // an earlier try of this very call may have taken effect
}

// Adoption is the outcome of letting outsiders join.
type Adoption struct {
	Joined  []Outsider
	Waiting []Outsider // allowed to join, but not seen to
	Absent  string     // the named hosts that are no outsiders
}

// Err names the servers that have not joined.
func (a Adoption) Err() error {
	switch {
	case len(a.Waiting) > 0:
		return fmt.Errorf("not joined yet: %s; see the log there", hostnames(a.Waiting))
	case a.Absent != "":
		return fmt.Errorf("no server on %s waits to be adopted; `dmg system query` lists those that do", a.Absent)
	}
	return nil
}

// Err says what a script must not overlook: names that do not exist, and servers that are outside the system.
// With noneExpected, any member in the result is a fault too.
func (r QueryResult) Err(noneExpected bool) error {
	switch {
	case r.Absent.Err() != nil:
		return r.Absent.Err()
	case len(r.Outsiders) > 0:
		return fmt.Errorf("%s: servers of another system wait to join this one: %s; if that system's record is only "+
			"out of reach, bring it back, and otherwise run `dmg system adopt`", CodeSystemChanged, hostnames(r.Outsiders))
	case noneExpected && len(r.Members) > 0:
		return fmt.Errorf("not every rank is joined: %s", RanksOf(r.Members, func(m Member) Rank { return m.Rank }))
	}
	return nil
}

// OutsidersFinding is how a check says that servers of another system wait.
func OutsidersFinding(outsiders []Outsider) finding.Finding {
	return finding.New(finding.Error, CodeSystemChanged,
		"servers of another system wait to join this one, and were not checked with it: %s", hostnames(outsiders)).
		WithFix("if that system's record is only out of reach, bring it back; otherwise: dmg system adopt")
}

func hostnames(outsiders []Outsider) string {
	var names []string
	for _, o := range outsiders {
		names = append(names, o.Hostname)
	}
	slices.Sort(names)
	return hostlist.Fold(slices.Compact(names))
}

// OutcomeUnknown is the fault of a change that was sent and not answered.
func OutcomeUnknown(cause string) error {
	return finding.New(finding.Error, CodeOutcomeUnknown,
		"the outcome is unknown: the command may have taken effect, or may still do so later (%s)", cause).
		WithFix("once the system answers again, look at `dmg system query`, and repeat or undo the command")
}
