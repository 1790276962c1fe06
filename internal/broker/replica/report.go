package replica

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// reportInterval is how often a report is repeated. The controller stores none.
const reportInterval = 5 * time.Second

// report is what the controller should hear about a replica. It is derived
// from the replica's state, and so lasts until metadata shows it dealt with.
type report struct {
	partitionEpoch               int32
	leaderless, damaged, offline bool
	handOver                     string
}

func (p *Partition) report() (r report) {
	switch {
	case p.closed:
	case p.offline != nil:
		r.offline = !slices.Contains(p.state.Offline, p.m.id)
	default:
		// The log must have stopped changing for the controller to compare it.
		r.leaderless = p.state.Leader == metadata.NoBroker && p.writingSince.IsZero() && !p.damage.hidesEnd()
		r.damaged = p.damage != nil && !p.outOfService()
		if p.leader != nil {
			r.handOver = p.leader.handOver
		}
	}
	if r != (report{}) {
		r.partitionEpoch = p.state.PartitionEpoch
	}
	return r
}

// maybeReport has a report sent at once if it has changed.
func (p *Partition) maybeReport() {
	switch r := p.report(); {
	case r == report{}:
		p.reported = r
	case r == p.reported:
	case p.reporting:
		p.m.toReport.filled.raise()
	default:
		p.reporting = true
		p.m.toReport.push(p)
	}
}

// requestHandOver asks for another leader, if there is a reason and a replica to take over.
func (p *Partition) requestHandOver(reason string, now time.Time) {
	if l := p.leader; l != nil && reason != "" && len(p.state.ISR) > 1 && now.Sub(l.handOverAt) >= time.Second {
		l.handOver, l.handOverAt = reason, now
		p.maybeReport()
	}
}

// sendReports sends and repeats the reports of all replicas.
func (m *Manager) sendReports(ctx context.Context) {
	var reporting []*Partition
	for pause := time.Duration(0); m.toReport.filled.wait(ctx, pause); {
		var r reportBatch
		reporting = slices.DeleteFunc(m.toReport.takeAll(reporting), func(p *Partition) bool { return !r.add(p) })
		switch err := m.sendBatch(ctx, &r); {
		case len(reporting) == 0:
			pause = 0
		case err != nil:
			pause = controllerRetry
		default:
			pause = reportInterval
		}
	}
}

// reportBatch is one round of messages to the controller.
type reportBatch struct {
	troubles []controller.ReplicaTrouble
	logs     []controller.LogReport
}

// validEnd returns where the log ends, short of any batch from an epoch that has
// not begun. Below cluster level 2 no leader epoch file covers the last batch
// before a crash, and a bit that flips there would otherwise make this the best log.
func (r *localReplica) validEnd() EpochEnd {
	if last := r.log.LastEpoch(); last <= r.state.LeaderEpoch {
		return EpochEnd{Epoch: last, End: r.log.End()}
	}
	_, end := r.log.EndOfEpoch(r.state.LeaderEpoch)
	if end <= r.log.Start() {
		return EpochEnd{Epoch: -1, End: r.log.Start()}
	}
	return EpochEnd{Epoch: r.log.EpochAt(end - 1), End: end}
}

// add takes in the partition's report, and returns whether it has one.
func (r *reportBatch) add(p *Partition) bool {
	p.mu.Lock()
	defer p.unlock()
	p.maybeRepair()
	rep := p.report()
	if rep.offline {
		r.trouble(p, controller.Offline, "its log directory has failed")
	}
	if rep.damaged {
		r.trouble(p, controller.Damaged, "its log is damaged")
	}
	if rep.handOver != "" {
		r.trouble(p, controller.HandOver, rep.handOver)
	}
	if rep.leaderless {
		last := p.validEnd()
		log := controller.LogReport{
			PartitionID: p.id, PartitionEpoch: rep.partitionEpoch,
			LastEpoch: last.Epoch, End: last.End, HighWatermark: p.log.HighWatermark(),
		}
		if id, ok := p.log.DirectoryID(); ok {
			log.Directory = metadata.FormatID(id)
		}
		r.logs = append(r.logs, log)
	}
	// A hand-over is not repeated blindly: the next tick asks again if it must.
	if p.leader != nil {
		p.leader.handOver = ""
	}
	p.reporting, p.reported = rep != report{}, p.report()
	return p.reporting
}

func (r *reportBatch) trouble(p *Partition, kind controller.Trouble, reason string) {
	i := slices.IndexFunc(r.troubles, func(t controller.ReplicaTrouble) bool { return t.Reason == reason })
	if i < 0 {
		i, r.troubles = len(r.troubles), append(r.troubles, controller.ReplicaTrouble{Trouble: kind, Reason: reason})
	}
	r.troubles[i].Replicas = append(r.troubles[i].Replicas, controller.TroubledReplica{PartitionID: p.id, LeaderEpoch: p.epoch})
}

func (m *Manager) sendBatch(ctx context.Context, r *reportBatch) (err error) {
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
