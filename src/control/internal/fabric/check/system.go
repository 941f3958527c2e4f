package check

import (
	"net"
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// What can be wrong with a running server's place in its system.
const (
	codeNoSession finding.Code = "system-unreachable"
	codeUnjoined  finding.Code = "replica-never-joined"
	codeSystem    finding.Code = "system-differs"
	codeAlone     finding.Code = "systems-of-one"
)

// JoinStatus is a server's place in its system. It is empty until its first try to join has ended.
type JoinStatus struct {
	Holders   string       // of the record, as the leader names them
	NoSession string       // why it has no session with a leader
	Unjoined  []string     // replicas, which only the leader tells of
	Findings  finding.List // whatever else is wrong
}

var (
	heldBy = topic{codeSystem, "the holder of the system's record"}
	listed = topic{codeSystem, "mgmt_svc_replicas"}
)

// AddJoinStatus judges a server's place, unless it runs only to be scanned.
func (r *Report) AddJoinStatus(cfg *config.Server, s JoinStatus) {
	r.Findings.Add(s.Findings...)
	if s.NoSession != "" {
		r.Findings.Add(finding.New(finding.Warning, codeNoSession,
			"the server is not in touch with its system, so no engine can start: %s", s.NoSession).
			WithFix("dmg system leader-query  # start the replicas, or correct mgmt_svc_replicas"))
	}
	for _, replica := range s.Unjoined {
		r.Findings.Add(finding.New(finding.Warning, codeUnjoined,
			"the replica %s has never joined, so the system lacks its engines and its vote", replica).
			WithFix("systemctl start railyard  # on that host, with this mgmt_svc_replicas; " +
				"see its log, and that its name resolves"))
	}
	if s.Holders != "" && len(cfg.Engines)+len(cfg.Replicas) > 0 {
		r.Traits = append(r.Traits, Trait{Code: heldBy.code, Name: heldBy.name, Value: s.Holders})
	}
	if replicaHosts(cfg) > 0 {
		r.Traits = append(r.Traits, Trait{Code: listed.code, Name: listed.name, Value: "set"})
	}
}

// replicaHosts counts the hosts that mgmt_svc_replicas names, other than by loopback.
func replicaHosts(cfg *config.Server) int {
	hosts := map[string]bool{}
	for _, replica := range cfg.Replicas {
		name, _, _ := net.SplitHostPort(replica)
		if addr, _ := netip.ParseAddr(name); !addr.IsLoopback() && name != "localhost" {
			hosts[name] = true
		}
	}
	return len(hosts)
}

const listReplicas = "mgmt_svc_replicas: [node1, node2, node3]  # the same list on every host"

// strays names the servers outside the system that most have asked for.
// Where none names another host, each may be meant to stand alone.
func strays(members, askers []holder, reports []Report, add func(finding.Finding, []string)) {
	voters := members
	if askers != nil {
		asks := map[int]bool{}
		for _, h := range askers {
			asks[h.report] = true
		}
		voters = slices.DeleteFunc(slices.Clone(members), func(h holder) bool { return !asks[h.report] })
	}
	usual := usualOf(voters, reports)
	for _, h := range members {
		switch {
		case askers == nil && usual.hosts == 1 && len(members) > 1:
			const alone = "each of these servers is a system of its own, so no network test runs between them"
			add(finding.New(finding.Info, codeAlone, alone).WithFix(listReplicas), reports[h.report].Hosts)
		case usual.hosts > 0 && h.value != usual.value:
			add(describe(heldBy, h, usual, &reports[h.report]), reports[h.report].Hosts)
		}
	}
}
