package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Findings replaces the findings of the check before, in one step, so that no scrape sees half of them.
func (m *Metrics) Findings(findings finding.List) { m.findings.Store(&findings) }

// Flaps records how often each link has gone down since the server started.
func (m *Metrics) Flaps(byLink map[string]uint64) { m.flaps.Store(&byLink) }

// registerChecks exports what the latest check found.
func (m *Metrics) registerChecks() {
	m.Findings(nil)
	m.Flaps(nil)
	findings := prometheus.NewDesc("railyard_findings", "Findings of the latest check.", []string{"code", "severity"}, nil)
	flaps := prometheus.NewDesc("railyard_link_flaps_total",
		"Times that a planned interface or RDMA port has lost its link.", []string{"link"}, nil)
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		counts := map[[2]string]float64{}
		for _, f := range *m.findings.Load() {
			counts[[2]string{string(f.Code), string(f.Severity)}]++
		}
		for labels, count := range counts {
			out <- prometheus.MustNewConstMetric(findings, prometheus.GaugeValue, count, labels[:]...)
		}
		for link, count := range *m.flaps.Load() {
			out <- prometheus.MustNewConstMetric(flaps, prometheus.CounterValue, float64(count), link)
		}
	}))
}

// CertificateExpiry exports what read gives at each scrape.
func (m *Metrics) CertificateExpiry(read func() time.Time) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "railyard_certificate_expiry_timestamp_seconds",
		Help: "When the server's certificate, or the authority that signed it, ends.",
	}, func() float64 { return float64(read().Unix()) }))
}

// Ranks exports the count of ranks in each state, which read gives at each scrape. Only the leader gives any.
func (m *Metrics) Ranks(read func() map[state.State]int) {
	ranks := prometheus.NewDesc("railyard_ranks", "The system's ranks, as its leader knows them.", []string{"state"}, nil)
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for rankState, count := range read() {
			out <- prometheus.MustNewConstMetric(ranks, prometheus.GaugeValue, float64(count), string(rankState))
		}
	}))
}
