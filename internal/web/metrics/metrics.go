// Package metrics is what one node tells Prometheus. docs/monitoring.md lists
// the series.
//
// Only durations are recorded as they happen, without a lock. All else is read
// from the node at the moment of a scrape, so it costs nothing in between.
package metrics

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
)

// Timings are a node's histograms.
type Timings struct {
	requests *prometheus.HistogramVec
	byKey    [kmsg.MaxKey + 1]atomic.Pointer[prometheus.Observer] // saves a lookup by name
	fsync    prometheus.Histogram
}

// NewTimings returns empty histograms.
func NewTimings() *Timings {
	buckets := []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .1, .25, 1, 5}
	return &Timings{
		requests: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tidemark_request_duration_seconds", Buckets: buckets,
			Help: "Time from a request's arrival to its answer, waits for replicas and for records included.",
		}, []string{"api"}),
		fsync: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "tidemark_fsync_duration_seconds", Buckets: buckets, Help: "Time that an fsync of a segment took.",
		}),
	}
}

// Request records the duration of one of Kafka's requests, and ignores others.
func (t *Timings) Request(key int16, took time.Duration) {
	if key < 0 || int(key) >= len(t.byKey) {
		return
	}
	observer := t.byKey[key].Load()
	if observer == nil {
		observer = new(t.requests.WithLabelValues(kmsg.NameForKey(key)))
		t.byKey[key].Store(observer)
	}
	(*observer).Observe(took.Seconds())
}

// Fsync records the duration of an fsync.
func (t *Timings) Fsync(took time.Duration) { t.fsync.Observe(took.Seconds()) }

// Source is the node that is measured.
type Source struct {
	Cluster     *inspect.Cluster
	Timings     *Timings
	Controlling func() bool
	Connections func() int
}

// Viewer says which names a scrape may be told.
type Viewer interface {
	SeesTopic(name string) bool
	SeesGroup(id string) bool
}

// Serve answers a scrape.
func (s *Source) Serve(w http.ResponseWriter, r *http.Request, viewer Viewer) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		s.Timings.requests, s.Timings.fsync, s.read(r.Context(), viewer),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector(),
	)
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
}

func (s *Source) read(ctx context.Context, viewer Viewer) *scrape {
	out, node := new(scrape), s.Cluster.Local
	out.cluster(node, s.Controlling())
	out.events(node.Timeline)
	out.gauge("connections", "Open connections, from clients and from nodes.", float64(s.Connections()))
	if node.Replicas != nil {
		out.traffic(node)
		out.disks(node)
		out.replicas(node, viewer)
		out.consumers(s.Cluster.OwnGroups(ctx), viewer)
	}
	return out
}
