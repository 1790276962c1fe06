package replica

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// reportInterval is how often a concern is repeated. The controller stores none.
const reportInterval = 5 * time.Second

// concern is what the controller should hear about a replica. It is derived
// from the replica's state, and so lasts until metadata shows it dealt with.
type concern struct {
	partitionEpoch               int32
	leaderless, damaged, offline bool
	handOver                     string
}

func (p *Partition) concern() (c concern) {
	switch {
	case p.retired:
	case p.offline != nil:
		c.offline = !slices.Contains(p.state.Offline, p.m.id)
	default:
		// The log must have stopped changing for the controller to compare it.
		c.leaderless = p.state.Leader == metadata.NoBroker && p.writing.IsZero() && !p.damage.hidesEnd()
		c.damaged = p.damage != nil && !p.excused()
		c.handOver = p.handOver
	}
	if c != (concern{}) {
		c.partitionEpoch = p.state.PartitionEpoch
	}
	return c
}

// considerReport has the controller told at once of a concern that is new.
func (p *Partition) considerReport() {
	c := p.concern()
	switch {
	case c == concern{}:
		p.reported = c
	case c == p.reported:
	case p.concerned:
		p.m.concerns.filled.raise()
	default:
		p.concerned = true
		p.m.concerns.push(p)
	}
}

// requestHandOver asks for another leader, if there is one to be had.
func (p *Partition) requestHandOver(reason string, now time.Time) {
	if len(p.state.ISR) > 1 && now.Sub(p.handOverAt) >= time.Second {
		p.handOver, p.handOverAt = reason, now
		p.considerReport()
	}
}

// report keeps the controller told of every concern.
func (m *Manager) report(ctx context.Context) {
	var concerned []*Partition
	for pause := time.Duration(0); m.concerns.filled.wait(ctx, pause); {
		var r reports
		concerned = keep(m.concerns.drain(concerned), r.add)
		switch err := m.send(ctx, &r); {
		case len(concerned) == 0:
			pause = 0
		case err != nil:
			pause = controllerRetry
		default:
			pause = reportInterval
		}
	}
}

// reports is one round of messages to the controller.
type reports struct {
	troubles []controller.ReplicaTrouble
	logs     []controller.LogReport
}

// credibleEnd returns where the log ends, short of any batch from an epoch that has
// not begun. Below cluster level 2 no leader epoch file vouches for the last batch
// before a crash, and a bit that flips there would otherwise make this the best log.
func (p *Partition) credibleEnd() EpochEnd {
	if last := p.log.LastEpoch(); last <= p.state.LeaderEpoch {
		return EpochEnd{Epoch: last, End: p.log.End()}
	}
	_, end := p.log.EndOfEpoch(p.state.LeaderEpoch)
	if end <= p.log.Start() {
		return EpochEnd{Epoch: -1, End: p.log.Start()}
	}
	return EpochEnd{Epoch: p.log.EpochAt(end - 1), End: end}
}

// add takes in the partition's concern, and reports whether it has one.
func (r *reports) add(p *Partition) bool {
	p.mu.Lock()
	defer p.unlock()
	p.considerRepair()
	c := p.concern()
	if c.offline {
		r.trouble(p, controller.Offline, "its log directory has failed")
	}
	if c.damaged {
		r.trouble(p, controller.Damaged, "its log is damaged")
	}
	if c.handOver != "" {
		r.trouble(p, controller.HandOver, c.handOver)
	}
	if c.leaderless {
		last := p.credibleEnd()
		report := controller.LogReport{
			PartitionID: p.id, PartitionEpoch: c.partitionEpoch,
			LastEpoch: last.Epoch, End: last.End, HighWatermark: p.log.HighWatermark(),
		}
		if id, ok := p.log.DirectoryID(); ok {
			report.Directory = metadata.FormatID(id)
		}
		r.logs = append(r.logs, report)
	}
	// A hand-over is not repeated blindly: the patrol asks again if it must.
	p.handOver, p.concerned = "", c != concern{}
	p.reported = p.concern()
	return p.concerned
}

func (r *reports) trouble(p *Partition, kind controller.Trouble, reason string) {
	i := slices.IndexFunc(r.troubles, func(t controller.ReplicaTrouble) bool { return t.Reason == reason })
	if i < 0 {
		i, r.troubles = len(r.troubles), append(r.troubles, controller.ReplicaTrouble{Trouble: kind, Reason: reason})
	}
	r.troubles[i].Replicas = append(r.troubles[i].Replicas, controller.TroubledReplica{PartitionID: p.id, LeaderEpoch: p.epoch})
}

func (m *Manager) send(ctx context.Context, r *reports) (err error) {
	ctx, cancel := context.WithTimeout(ctx, controllerTimeout)
	defer cancel()
	for _, t := range r.troubles {
		t.Broker, t.Epoch = m.id, m.controller.Epoch()
		err = errors.Join(err, m.controller.ReportTrouble(ctx, t))
	}
	if len(r.logs) > 0 {
		err = errors.Join(err, m.controller.ReportLogs(ctx, controller.LogReports{Broker: m.id, Epoch: m.controller.Epoch(), Logs: r.logs}))
	}
	return err
}
