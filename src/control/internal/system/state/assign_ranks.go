package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
)

// assignRanks gives the next rank to each of the server's engines that has none.
func (r *Record) assignRanks(s *server, now time.Time) {
	for index := range s.Engines {
		if s.rank(index) == NoRank {
			r.addMember(s, index, r.NextRank, s.Instance, now)
		}
	}
}

func (s *server) rank(index int) Rank {
	if index < len(s.Ranks) {
		return s.Ranks[index]
	}
	return NoRank
}

// addMember gives a rank to one of a server's engines.
func (r *Record) addMember(s *server, index int, rank Rank, instance string, now time.Time) {
	for len(s.Ranks) <= index {
		s.Ranks = append(s.Ranks, NoRank)
	}
	s.Ranks[index] = rank
	r.NextRank = max(r.NextRank, rank+1)
	at, _ := r.position(rank)
	r.Members = slices.Insert(r.Members, at, &Member{
		Rank: rank, UUID: uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s/%d", instance, rank)).String(),
		ServerID: s.ID, Server: s.Server, Hostname: s.Hostname, Index: index,
		Engine: Engine{State: Stopped}, Updated: now,
	})
}

// restoreRanks gives a server back the ranks that it was given after the copy from which this record was restored.
func (r *Record) restoreRanks(s *server, report *Report, now time.Time) {
	r.NextRank = max(r.NextRank, report.NextRank)
	for index, claim := range report.Claims {
		if r.isFree(claim.Rank) && s.rank(index) == NoRank {
			r.addMember(s, index, claim.Rank, report.Instance, now)
		}
	}
}

func (r *Record) isFree(rank Rank) bool {
	return rank != NoRank && r.member(rank) == nil && !r.Removed.has(rank)
}

// NeedsRanks reports whether a report would have the record give a new rank.
func (r *Record) NeedsRanks(report *Report) bool {
	s := cmp.Or(r.Servers[report.ID], &server{})
	if s.Instance == report.Instance {
		return false
	}
	for index := range report.Engines {
		claimed := index < len(report.Claims) && r.isFree(report.Claims[index].Rank)
		if s.rank(index) == NoRank && !claimed {
			return true
		}
	}
	return false
}

// TakenRanks lists the ranks that a report claims, and that the record has given to another server.
func (r *Record) TakenRanks(report *Report) (taken []Rank) {
	for _, claim := range report.Claims {
		if m := r.member(claim.Rank); m != nil && m.ServerID != report.ID {
			taken = append(taken, claim.Rank)
		}
	}
	return taken
}
