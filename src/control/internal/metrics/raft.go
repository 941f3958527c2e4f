package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// RaftStatus is a replica's view of raft.
type RaftStatus struct {
	State              string // Leader, Follower or Candidate
	Term, AppliedIndex uint64
}

// Raft exports what read gives at each scrape. It reports false while this server is not a replica.
func (m *Metrics) Raft(read func() (RaftStatus, bool)) {
	state := prometheus.NewDesc("railyard_raft_state", "1 for the state that this replica is in.", []string{"state"}, nil)
	term := prometheus.NewDesc("railyard_raft_term", "The election term that this replica is in.", nil, nil)
	applied := prometheus.NewDesc("railyard_raft_applied_index",
		"The last entry of the record that this replica has applied.", nil, nil)
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		status, isReplica := read()
		if !isReplica {
			return
		}
		for _, name := range []string{"leader", "follower", "candidate"} {
			value := oneIf(strings.EqualFold(name, status.State))
			out <- prometheus.MustNewConstMetric(state, prometheus.GaugeValue, value, name)
		}
		out <- prometheus.MustNewConstMetric(term, prometheus.GaugeValue, float64(status.Term))
		out <- prometheus.MustNewConstMetric(applied, prometheus.GaugeValue, float64(status.AppliedIndex))
	}))
}
