package metrics

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/monitor"
	"github.com/tidemark-log/tidemark/internal/broker/telemetry"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/security/audit"
	"github.com/tidemark-log/tidemark/internal/web"
)

// counts writes the four counters of some traffic, whose names start with a prefix.
func (s *scrape) counts(prefix, whose string, t status.Traffic, labels ...string) {
	s.counter(prefix+"_produced_bytes_total", "Bytes of batches written "+whose+".", t.BytesIn, labels...)
	s.counter(prefix+"_produced_records_total", "Records written "+whose+".", t.RecordsIn, labels...)
	s.counter(prefix+"_fetched_bytes_total", "Bytes of batches read "+whose+".", t.BytesOut, labels...)
	s.counter(prefix+"_fetched_records_total", "Records read "+whose+".", t.RecordsOut, labels...)
}

func (s *scrape) topics(node *monitor.Node, viewer *web.Request) {
	totals, rates, sizes := node.TopicTraffic(), map[string]int64{}, map[string]int64{}
	for topic := range totals {
		rates[topic] = 0
	}
	for _, l := range node.Replicas.Loads() {
		rates[l.Topic] += l.Rate.BytesIn + l.Rate.BytesOut
		sizes[l.Topic] += l.Bytes
	}
	for _, topic := range topTopics(rates, viewer) {
		s.counts("topic", "by clients, by topic", totals[topic], "topic", topic)
	}
	for _, topic := range topTopics(sizes, viewer) {
		s.gauge("topic_size_bytes", "Size of a topic's replicas on this broker.", float64(sizes[topic]), "topic", topic)
	}
	backlogs, sum := node.Replicas.CleanerBacklog(), int64(0)
	for _, bytes := range backlogs {
		sum += bytes
	}
	s.gauge("cleaner_backlog_bytes", "Bytes of compacted logs that are due to be compacted.", float64(sum))
	for _, topic := range topTopics(backlogs, viewer) {
		s.gauge("topic_cleaner_backlog_bytes", "The same by topic, for compacted ones.", float64(backlogs[topic]), "topic", topic)
	}
}

// topTopics returns those with the greatest values that the viewer may see.
func topTopics(values map[string]int64, viewer *web.Request) []string {
	topics := slices.DeleteFunc(slices.Collect(maps.Keys(values)), func(topic string) bool { return !viewer.SeesTopic(topic) })
	slices.SortFunc(topics, func(a, b string) int { return cmp.Or(cmp.Compare(values[b], values[a]), cmp.Compare(a, b)) })
	return topics[:min(len(topics), maxNamed)]
}

func (s *scrape) clients(clients *monitor.Clients) {
	for _, c := range clients.Traffic() {
		labels := []string{"user", c.User, "client_id", c.ClientID}
		s.counts("client", "by a user's client", c.Traffic, labels...)
		s.add(prometheus.CounterValue, "client_throttled_seconds_total", "Time that quotas had a client's connections wait.", c.Throttled.Seconds(), labels)
	}
}

// telemetry puts what clients push under one name, so that none can pass for the node's own.
func (s *scrape) telemetry(service *telemetry.Service, viewer *web.Request) {
	pushes, dropped := service.Latest(time.Now(), viewer.SeesTopic)
	s.counter("client_telemetry_dropped_total", "Pushes of clients' metrics for which the broker had no room.", dropped)
	if viewer.LoginSkipped {
		return
	}
	for _, push := range pushes {
		for _, p := range push.Points {
			s.gauge("client_telemetry", "A metric that a client pushed.", p.Value,
				"user", push.User, "client_id", push.ClientID, "client_instance", push.Instance, "metric", p.Metric, "topic", p.Topic, "labels", p.Labels)
		}
	}
}

func (s *scrape) errors(counts *monitor.Errors) {
	for e, n := range counts.All() {
		name := "CODE_" + strconv.Itoa(int(e.Code))
		if known := kerr.TypedErrorForCode(e.Code); known.Code == e.Code {
			name = known.Message
		}
		s.counter("request_errors_total", "Error codes in responses. Each partition or other item counts.", n, "api", kmsg.NameForKey(e.Key), "error", name)
	}
}

func (s *scrape) security(viewer *web.Request) {
	refusals, failedLogins := viewer.Guard.Audit.Counts()
	for resource, n := range refusals {
		s.counter("refusals_total", "What the ACLs refused, by kind of resource. The audit log says whom.", n, "resource", resource)
	}
	for _, kind := range []audit.Login{audit.SASL, audit.TLS, audit.HTTP} {
		s.counter("failed_logins_total", "Failed logins and TLS handshakes. The audit log says from where.", failedLogins[kind], "kind", string(kind))
	}
	seen := map[[3]string]bool{}
	for _, e := range viewer.Guard.Expiries() {
		if key := [3]string{e.Listener, e.Store, labelValue(e.Subject)}; !seen[key] {
			seen[key] = true
			s.gauge("certificate_expiry_timestamp_seconds", "When a certificate in a listener's key store or trust store expires.",
				float64(e.NotAfter.Unix()), "listener", e.Listener, "store", e.Store, "subject", e.Subject)
		}
	}
}
