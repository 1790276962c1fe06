package controller

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// patience is how long after the latest report an unclean election waits for
// more.
const patience = 2 * time.Second

// recovery gathers the reports about one leaderless partition.
type recovery struct {
	reports   map[int32]signedReport
	lastHeard time.Time
	overdue   bool // the election was tried again when patience ran out
}

// signedReport is void once its broker registers again: it may have crashed.
type signedReport struct {
	LogReport
	brokerEpoch int64
}

func (e LogReports) decide(d *decision) (any, error) {
	if _, err := d.registered(e.Broker, e.Epoch); err != nil {
		return nil, err
	}
	for _, report := range e.Logs {
		c := d.changeOf(report.PartitionID, "the replicas reported their logs")
		if c == nil || !leaderless(c.old) || c.PartitionEpoch != report.PartitionEpoch || !slices.Contains(c.Replicas, e.Broker) {
			continue
		}
		r := d.recoveries[c.id]
		if r == nil {
			r = &recovery{reports: map[int32]signedReport{}}
			d.recoveries[c.id] = r
		}
		// A repeated report must not put the election off for ever.
		if signed := (signedReport{report, e.Epoch}); r.reports[e.Broker] != signed {
			r.reports[e.Broker], r.lastHeard, r.overdue = signed, d.now, false
		}
		c.findLog(e.Broker, report.Directory)
		d.settle(c)
	}
	return nil, nil
}

// reportsFor returns the reports that still hold, and whether to wait for more.
func (d *decision) reportsFor(c *change) (logs map[int32]LogReport, patient bool) {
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
	return logs, d.now.Sub(r.lastHeard) < patience
}

// endPatience holds the elections that waited only for optional reports.
func (d *decision) endPatience() {
	var due []metadata.PartitionID
	for id, r := range d.recoveries {
		if d.image().Partition(id) == nil {
			delete(d.recoveries, id)
		} else if !r.overdue && d.now.Sub(r.lastHeard) >= patience {
			r.overdue = true
			due = append(due, id)
		}
	}
	slices.SortFunc(due, func(a, b metadata.PartitionID) int {
		return cmp.Or(bytes.Compare(a.TopicID[:], b.TopicID[:]), cmp.Compare(a.Index, b.Index))
	})
	for _, id := range due {
		d.settle(d.changeOf(id, "no more replicas reported their logs"))
	}
}
