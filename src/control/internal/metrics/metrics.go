// Package metrics serves a server's state to Prometheus.
package metrics

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Metrics is what one server exports.
type Metrics struct {
	registry                        *prometheus.Registry
	linkUp, linkRate                *prometheus.GaugeVec
	engineState                     *prometheus.GaugeVec
	engineRestarts, calls, callTime *prometheus.CounterVec

	findings atomic.Pointer[finding.List]
	flaps    atomic.Pointer[map[string]uint64]
}

// New makes the metrics, with those of the Go runtime and the process.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: "railyard_" + name, Help: help}, labels)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		options := prometheus.CounterOpts{Name: "railyard_" + name, Help: help}
		return promauto.With(registry).NewCounterVec(options, labels)
	}
	m := &Metrics{
		registry:       registry,
		linkUp:         gauge("link_up", "Whether a planned interface or RDMA port can carry traffic.", "link"),
		linkRate:       gauge("link_rate_bits_per_second", "The rate of a planned interface or RDMA port, if known.", "link"),
		engineState:    gauge("engine_state", "1 for the state that an engine is in.", "engine", "state"),
		engineRestarts: counter("engine_restarts_total", "Times that an engine ended unasked and was restarted.", "engine"),
		calls:          counter("rpcs_total", "Calls that this server has answered.", "method", "code"),
		callTime:       counter("rpc_seconds_total", "Time spent answering calls.", "method"),
	}
	m.registerChecks()
	return m
}

// Link records a link's state.
func (m *Metrics) Link(name string, up bool, rateGbps float64) {
	m.linkUp.WithLabelValues(name).Set(oneIf(up))
	if rateGbps > 0 {
		m.linkRate.WithLabelValues(name).Set(rateGbps * 1e9)
	} else {
		m.linkRate.DeleteLabelValues(name)
	}
}

// ForgetLinks drops the states that Link has recorded.
func (m *Metrics) ForgetLinks() {
	m.linkUp.Reset()
	m.linkRate.Reset()
}

// Engine records an engine's new state.
func (m *Metrics) Engine(index int, state string, restarted bool) {
	engine := strconv.Itoa(index)
	m.engineState.DeletePartialMatch(prometheus.Labels{"engine": engine})
	m.engineState.WithLabelValues(engine, state).Set(1)
	m.engineRestarts.WithLabelValues(engine).Add(oneIf(restarted))
}

// Intercept counts calls. gRPC passes it only registered methods, so the labels are few.
func (m *Metrics) Intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (
	any, error,
) {
	began := time.Now()
	reply, err := handle(ctx, request)
	m.calls.WithLabelValues(info.FullMethod, status.Code(err).String()).Inc()
	m.callTime.WithLabelValues(info.FullMethod).Add(time.Since(began).Seconds())
	return reply, err
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
