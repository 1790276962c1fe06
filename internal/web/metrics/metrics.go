// Package metrics is what one node tells Prometheus. docs/monitoring.md lists
// the series.
//
// Only durations and counts are recorded as they happen, without a lock. All else is read
// from the node at the moment of a scrape, so it costs nothing in between.
package metrics

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/inspect"
	"github.com/tidemark-log/tidemark/internal/broker/monitor"
	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/broker/telemetry"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/web"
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
	t := &Timings{
		requests: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tidemark_request_duration_seconds", Buckets: buckets,
			Help: "Time from a request's arrival to its answer, waits for replicas and for records included.",
		}, []string{"api"}),
		fsync: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "tidemark_fsync_duration_seconds", Buckets: buckets, Help: "Time that an fsync of a segment took.",
		}),
	}
	// A rule on the rate of these has a zero to start from. All APIs would make a thousand series.
	for _, key := range []kmsg.Key{kmsg.Produce, kmsg.Fetch} {
		t.requests.WithLabelValues(key.Name())
	}
	return t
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
	Node        *monitor.Node
	Cluster     *inspect.Client
	Timings     *Timings
	Clients     *monitor.Clients
	Errors      *monitor.Errors
	Telemetry   *telemetry.Service
	Shares      *share.Service
	Bucket      func() *status.Bucket
	Controlling func() bool
	Connections func() int
}

// Route returns /metrics. source returns nil while no node is running. Where no login
// is possible, the route asks for none, so that Prometheus works over plain HTTP,
// and leaves out every topic, group and user.
func Route(source func() *Source) web.Route {
	return web.Route{Pattern: "GET /metrics", Access: web.LoggedInIfSecure, Handle: func(w http.ResponseWriter, r *web.Request) error {
		s := source()
		if s == nil {
			return web.ErrNoNode
		}
		if err := r.RequireCluster(); err != nil && !r.LoginSkipped {
			return err
		}
		promhttp.HandlerFor(s.registry(r), promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r.Request)
		return nil
	}}
}

func (s *Source) registry(viewer *web.Request) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		s.Timings.requests, s.Timings.fsync, s.read(viewer),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector(),
	)
	return registry
}

func (s *Source) read(viewer *web.Request) *scrape {
	out, node := new(scrape), s.Node
	out.cluster(node, s.Controlling())
	out.events(node.Timeline)
	out.gauge("connections", "Open connections, from clients and from nodes.", float64(s.Connections()))
	out.errors(s.Errors)
	if viewer.Guard != nil {
		out.security(viewer)
	}
	if !viewer.LoginSkipped {
		out.clients(s.Clients)
	}
	if node.Replicas != nil {
		out.topics(node, viewer)
		out.telemetry(s.Telemetry, viewer)
		out.traffic(node)
		out.disks(node)
		out.bucket(s.Bucket())
		out.replicas(node, viewer)
		groups := node.Commits(viewer.Context())
		s.Cluster.LoadLags(viewer.Context(), groups)
		out.consumers(groups, viewer)
		out.queues(s.Shares.Coordinated(viewer.Context()), node.Image(), viewer)
	}
	return out
}
