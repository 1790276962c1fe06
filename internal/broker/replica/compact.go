package replica

import (
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/storage"
)

// minAbsence keeps a short delete.retention.ms from making every restart copy a log anew.
const minAbsence = time.Hour

// compaction is how far a partition's replicas have compacted. Each reports its
// own progress in its asks; the leader works this out, and its answers pass it on.
//
// A replica that never saw a tombstone would keep the deleted key for ever. So
// time alone does not make a tombstone or a transaction marker safe to drop:
// every assigned replica, running or not, must have compacted past it. One that is
// away for longer than delete.retention.ms is not waited for, and is copied anew.
type compaction struct {
	floor    int64 // all have passed it, so tombstones and markers below it may go
	frontier int64 // one has reached it, so the others should, to raise the floor
}

func (c compaction) merge(other compaction) compaction {
	return compaction{floor: max(c.floor, other.floor), frontier: max(c.frontier, other.frontier)}
}

// within forgets what was said of offsets that will be written anew.
func (c compaction) within(end int64) compaction {
	return compaction{floor: min(c.floor, end), frontier: min(c.frontier, end)}
}

// compact visits the compacted logs, one at a time, so one buffer serves all.
func (m *Manager) compact(ctx context.Context) {
	var rate throttle
	pace := rate.pace(func() int64 { return m.view.Load().config.Log.CleanerRate })
	pass := func(p *Partition) (bool, error) {
		progress, wanted := p.surveyCompaction()
		cfg := &m.view.Load().config.Log
		if !wanted || !cfg.CleanerEnable {
			return false, nil
		}
		done, err := p.log.Compact(ctx, storage.Compaction{
			PurgeBelow: progress.floor, CatchUp: progress.frontier, BufferBytes: cfg.CleanerBufferBytes, Pace: pace,
		})
		if done {
			p.mu.Lock()
			p.askAgain() // The leader must learn how far this replica has come.
			p.mu.Unlock()
		}
		return done, err
	}
	for pause := m.view.Load().config.Log.CleanerBackoff; sleep(ctx, pause); {
		pause = max(m.view.Load().config.Log.CleanerBackoff, time.Millisecond)
		if m.sweep(ctx, pass) {
			pause = min(pause, time.Second) // One pass may not have been enough.
		}
	}
}

// surveyCompaction returns the replicas' progress, and whether to compact at all.
func (p *Partition) surveyCompaction() (progress compaction, wanted bool) {
	p.mu.Lock()
	defer p.unlock()
	if p.config.Compact && p.leader != nil {
		now := time.Now()
		cutoff := now.Add(-max(p.config.DeleteRetention, minAbsence))
		progress.floor, progress.frontier = p.leader.Cleaned(p.log.Compacted(), cutoff, p.reliedOn)
		p.compaction = p.merge(progress)
		p.step(now)
	}
	return p.compaction, p.config.Compact
}
