package controller

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// logReportTimeout is how long an unclean election waits for more reports after the latest.
const logReportTimeout = 2 * time.Second

// uncleanRecovery gathers the log reports of one leaderless partition, so that the most
// complete log can lead. It is what KIP-966 calls unclean recovery.
type uncleanRecovery struct {
	reports    map[int32]brokerLogReport
	lastReport time.Time
	timedOut   bool // the election was tried again after logReportTimeout
}

// brokerLogReport is void once its broker registers again, since it may have crashed.
type brokerLogReport struct {
	LogReport
	brokerEpoch int64
}

func (e LogReports) decide(d *decision) (any, error) {
	if _, err := d.registered(e.Broker, e.Epoch); err != nil {
		return nil, err
	}
	for _, report := range e.Logs {
		c := d.changePartition(report.PartitionID, "the replicas reported their logs")
		if c == nil || !leaderless(c.old) || c.PartitionEpoch != report.PartitionEpoch || !slices.Contains(c.Replicas, e.Broker) {
			continue
		}
		r := d.recoveries[c.id]
		if r == nil {
			r = &uncleanRecovery{reports: map[int32]brokerLogReport{}}
			d.recoveries[c.id] = r
		}
		// A repeated report must not put the election off for ever.
		if signed := (brokerLogReport{report, e.Epoch}); r.reports[e.Broker] != signed {
			r.reports[e.Broker], r.lastReport, r.timedOut = signed, d.now, false
		}
		c.findLog(e.Broker, report.Directory)
		d.reconcile(c)
	}
	return nil, nil
}

// reportsFor returns the reports that still hold, and whether to wait for more.
func (d *decision) reportsFor(c *partitionChange) (logs map[int32]LogReport, awaitReports bool) {
	r := d.recoveries[c.id]
	if r == nil {
		return nil, true
	}
	logs = map[int32]LogReport{}
	for id, report := range r.reports {
		b := c.image.Broker(id)
		if b != nil && b.Epoch == report.brokerEpoch && report.PartitionEpoch == c.old.PartitionEpoch && !slices.Contains(c.Offline, id) {
			logs[id] = report.LogReport
		}
	}
	return logs, d.now.Sub(r.lastReport) < logReportTimeout
}

// expireReportWaits runs the unclean elections whose wait for more reports has timed out.
func (d *decision) expireReportWaits() {
	var due []metadata.PartitionID
	for id, r := range d.recoveries {
		if d.image().Partition(id) == nil {
			delete(d.recoveries, id)
		} else if !r.timedOut && d.now.Sub(r.lastReport) >= logReportTimeout {
			r.timedOut = true
			due = append(due, id)
		}
	}
	slices.SortFunc(due, func(a, b metadata.PartitionID) int {
		return cmp.Or(bytes.Compare(a.TopicID[:], b.TopicID[:]), cmp.Compare(a.Index, b.Index))
	})
	for _, id := range due {
		d.reconcile(d.changePartition(id, "no more replicas reported their logs"))
	}
}

// allowsUnclean reports whether a partition may lose records to get a leader.
// Unless its topic decides, every broker must agree. Kafka reads only the
// active controller's file, whose value no broker can tell its clients.
func (d *decision) allowsUnclean(c *partitionChange) bool {
	isTrue := func(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "true") }
	if value, ok := c.topic.Config[metadata.UncleanElectionKey]; ok {
		return isTrue(value)
	}
	for b := range c.image.Brokers() {
		if !isTrue(brokerSetting(c.image, b.ID, metadata.UncleanElectionKey)) {
			return false
		}
	}
	return true
}
