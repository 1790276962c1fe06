package replica

import (
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/storage"
)

// startUpkeep starts the loops that decide when logs are trimmed, compacted and
// checked. They wait for metadata, as a log does not know its own settings.
func (m *Manager) startUpkeep() {
	m.tasks.start(m.retain)
	m.tasks.start(m.compact)
	m.tasks.start(m.scrub)
}

// sweep runs a job on every usable log, and follows up on those that report a
// change. A log remembers its own failures, so an error needs only a refresh.
func (m *Manager) sweep(ctx context.Context, job func(*Partition) (changed bool, err error)) (changedAny bool) {
	for _, p := range m.all() {
		if ctx.Err() != nil {
			break
		}
		if p.log == nil || p.log.Err() != nil {
			continue
		}
		if changed, err := job(p); changed || err != nil {
			changedAny = changedAny || changed
			p.refresh()
		}
	}
	return changedAny
}

func (m *Manager) retain(ctx context.Context) {
	for m.retainNow.wait(ctx, m.view.Load().config.Log.RetentionCheckInterval) {
		m.sweep(ctx, func(p *Partition) (bool, error) {
			start := p.log.Start()
			err := p.log.Retain(time.Now())
			return p.log.Start() != start, err
		})
	}
}

func (m *Manager) compact(ctx context.Context) {
	var rate throttle
	pace := rate.pace(func() int64 { return m.view.Load().config.Log.CleanerRate })
	pass := func(p *Partition) (bool, error) {
		floor, compacted := p.raiseFloor()
		cfg := &m.view.Load().config.Log
		if !compacted || !cfg.CleanerEnable {
			return false, nil
		}
		done, err := p.log.Compact(ctx, storage.Compaction{PurgeBelow: floor, BufferBytes: cfg.CleanerBufferBytes, Pace: pace})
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

// raiseFloor returns the offset below which tombstones and transaction markers
// may go, and whether the topic is compacted.
//
// A replica that never saw a tombstone would keep the deleted key for ever. So
// time alone does not make one safe to drop: every assigned replica, running or
// not, must have compacted past it. The leader works that out, and its answers
// pass it on.
func (p *Partition) raiseFloor() (floor int64, compacted bool) {
	p.mu.Lock()
	defer p.unlock()
	if p.config.Compact && p.leader != nil {
		if cleaned := p.leader.Cleaned(p.log.Compacted()); cleaned > p.floor {
			p.floor = cleaned
			p.step(time.Now())
		}
	}
	return p.floor, p.config.Compact && p.damage == nil
}

// scrub reads every log now and then, beginning at start-up, so that damage is
// found while other copies are still good.
func (m *Manager) scrub(ctx context.Context) {
	var rate throttle
	perSecond := m.view.Load().config.Log.ScrubRate
	if perSecond == 0 {
		return
	}
	pace := rate.pace(func() int64 { return perSecond })
	for {
		began := time.Now()
		m.sweep(ctx, func(p *Partition) (bool, error) {
			return false, p.log.Verify(ctx, p.log.Start(), p.log.End(), pace)
		})
		if !sleep(ctx, m.view.Load().config.Log.ScrubInterval-time.Since(began)) {
			return
		}
	}
}
