package mirror

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Metrics is a prometheus.Collector of the last Status that it was given. The seconds
// go on rising while it is given none.
type Metrics struct{ last atomic.Pointer[Status] }

// Set is for Options.Progress.
func (m *Metrics) Set(s Status) { m.last.Store(&s) }

// Describe implements prometheus.Collector. The series are not known beforehand.
func (*Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(to chan<- prometheus.Metric) {
	s, now := m.last.Load(), time.Now()
	if s == nil {
		return
	}
	records := prometheus.NewDesc("tidemark_mirror_lag_records", "Offsets that the copy lacked when the source last answered.", []string{"topic"}, nil)
	seconds := prometheus.NewDesc("tidemark_mirror_lag_seconds", "Time since the source last had nothing that the copy lacks.", []string{"topic"}, nil)
	differences := prometheus.NewDesc("tidemark_mirror_differences", "Things that could not be copied.", nil, nil)
	for _, t := range s.Topics {
		to <- prometheus.MustNewConstMetric(records, prometheus.GaugeValue, float64(t.Lag), t.Topic)
		to <- prometheus.MustNewConstMetric(seconds, prometheus.GaugeValue, t.SecondsBehind(now), t.Topic)
	}
	to <- prometheus.MustNewConstMetric(differences, prometheus.GaugeValue, float64(len(s.Differences)))
}
