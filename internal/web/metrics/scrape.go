package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// scrape is a collector of values that have been read already.
type scrape struct{ metrics []prometheus.Metric }

// Describe says nothing, which tells the registry that the series vary.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

func (s *scrape) Collect(out chan<- prometheus.Metric) {
	for _, m := range s.metrics {
		out <- m
	}
}

func (s *scrape) gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

func (s *scrape) counter(name, help string, value int64, labels ...string) {
	s.add(prometheus.CounterValue, name, help, float64(value), labels)
}

// add takes labels as a name, then its value.
func (s *scrape) add(kind prometheus.ValueType, name, help string, value float64, pairs []string) {
	labels := prometheus.Labels{}
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = labelValue(pairs[i+1])
	}
	if m, err := prometheus.NewConstMetric(prometheus.NewDesc("tidemark_"+name, help, nil, labels), kind, value); err == nil {
		s.metrics = append(s.metrics, m)
	}
}

const maxLabelBytes = 255

// labelValue fits a name that a client chose to Prometheus's rules. It leaves its
// own result as it is, or series that were told apart by it could collide, and
// that fails the whole scrape.
func labelValue(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	return strings.ToValidUTF8(text[:min(len(text), maxLabelBytes)], "")
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
