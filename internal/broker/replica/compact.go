package replica

import (
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// minAbsence keeps a short delete.retention.ms from making every restart copy a log anew.
const minAbsence = time.Hour

// cleanerProgress is how far a partition's replicas have compacted. Each follower reports
// its own offset in its fetches; the leader sums them up, and responds with the result.
//
// A replica that never saw a tombstone would keep the deleted key for ever. So
// time alone does not make a tombstone or a transaction marker safe to drop:
// every assigned replica, running or not, must have compacted past it. One that is
// away for longer than delete.retention.ms is not waited for, and is copied anew.
type cleanerProgress struct {
	byAll int64 // every replica has passed it, so tombstones and markers below it may go
	byAny int64 // one has reached it, so the others should too
}

func (c cleanerProgress) merge(other cleanerProgress) cleanerProgress {
	return cleanerProgress{byAll: max(c.byAll, other.byAll), byAny: max(c.byAny, other.byAny)}
}

// upTo forgets the progress past a log's end, as those offsets will be written anew.
func (c cleanerProgress) upTo(end int64) cleanerProgress {
	return cleanerProgress{byAll: min(c.byAll, end), byAny: min(c.byAny, end)}
}

// compact visits the compacted logs, one at a time, so one buffer serves all.
func (m *Manager) compact(ctx context.Context) {
	var rate throttle
	pace := rate.pace(func() int64 { return m.view.Load().config.Log.CleanerRate })
	pass := func(p *Partition) (bool, error) {
		progress, wanted := p.updateCleanerProgress()
		cfg := &m.view.Load().config.Log
		if !wanted || !cfg.CleanerEnable {
			return false, nil
		}
		done, err := p.log.Compact(ctx, storage.Compaction{
			PurgeBelow: progress.byAll, CatchUp: progress.byAny, BufferBytes: cfg.CleanerBufferBytes, Throttle: pace,
		})
		if done {
			p.mu.Lock()
			p.follower.fetchAgain() // The leader must learn how far this replica has come.
			p.mu.Unlock()
		}
		return done, err
	}
	for pause := m.view.Load().config.Log.CleanerBackoff; wait.Sleep(ctx, pause) == nil; {
		pause = max(m.view.Load().config.Log.CleanerBackoff, time.Millisecond)
		if m.forEachLog(ctx, pass) {
			pause = min(pause, time.Second) // One pass may not have been enough.
		}
	}
}

// updateCleanerProgress returns the replicas' progress, and whether to compact at all.
func (p *Partition) updateCleanerProgress() (progress cleanerProgress, wanted bool) {
	p.mu.Lock()
	defer p.unlock()
	if p.config.Compact && p.leader != nil {
		now := time.Now()
		cutoff := now.Add(-max(p.config.DeleteRetention, minAbsence))
		progress.byAll, progress.byAny = p.leader.isr.Cleaned(p.log.Compacted(), cutoff, p.electable)
		if p.remote != nil && p.config.Remote.Uploaded() && !p.config.Remote.CopyDisabled {
			progress.byAll = min(progress.byAll, p.remote.Copied()) // The bucket must see each tombstone too.
		}
		p.cleaned = p.cleaned.merge(progress)
		p.leader.step(now)
	}
	return p.cleaned, p.config.Compact
}
