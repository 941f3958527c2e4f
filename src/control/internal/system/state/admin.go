package state

import (
	"errors"
	"fmt"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// The kinds of fault that an administrator's call can end in.
const (
	CodeRequest  finding.Code = "system-request"
	CodeNoQuorum finding.Code = "system-no-quorum"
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

// QueryResult answers a Query.
type QueryResult struct {
	Members          []Member
	Absent           Absent
	Version          uint64 // of the record
	Provider         string // empty until the system has a contract
	UnjoinedReplicas []string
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
