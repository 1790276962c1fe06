package metrics

import (
	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/web"
)

// queues adds up each share group's partitions by topic. The backlog is left out while the
// leader of one of them does not answer, since a part of it would look like progress.
func (s *scrape) queues(summaries []share.Summary, image *metadata.Image, viewer *web.Request) {
	totals, backlogs, unknown := map[pair]share.Summary{}, map[pair]float64{}, map[pair]bool{}
	for _, m := range summaries {
		t := image.TopicByID(m.Topic)
		if t == nil || !viewer.SeesGroup(m.Group) || !viewer.SeesTopic(t.Name) {
			continue
		}
		key := pair{labelValue(m.Group), t.Name}
		sum := totals[key]
		sum.InFlight, sum.Redeliveries, sum.DeadLetters = sum.InFlight+m.InFlight, sum.Redeliveries+m.Redeliveries, sum.DeadLetters+m.DeadLetters
		totals[key], backlogs[key] = sum, backlogs[key]+float64(max(m.Lag, 0))
		unknown[key] = unknown[key] || m.Lag < 0 && m.Start != share.Unset
	}
	for _, key := range highest(backlogs) {
		sum, labels := totals[key], []string{"group", key[0], "topic", key[1]}
		if !unknown[key] {
			s.gauge("queue_backlog_records", "Records of a topic that a share group has not finished, those in flight included.", backlogs[key], labels...)
			s.gauge("queue_in_flight_records", "Records that the group's members hold.", float64(sum.InFlight), labels...)
		}
		s.counter("queue_redeliveries_total", "Deliveries of records after their first.", sum.Redeliveries, labels...)
		s.counter("queue_dead_letters_total", "Records that were archived with a dead letter.", sum.DeadLetters, labels...)
	}
}
