package replica

import (
	"context"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
)

const (
	patrolInterval = 100 * time.Millisecond
	// A round that is this late shows that the process was paused or starved.
	patrolLate = 500 * time.Millisecond
)

// patrol puts the partition on the list of those for which time matters. It
// stays there until a round finds nothing going on.
func (p *Partition) patrol() {
	if !p.patrolled {
		p.patrolled = true
		p.m.patrolled.push(p)
	}
}

// patrol is the one timer behind every deadline of every partition. It stops
// while all are idle.
func (m *Manager) patrol(ctx context.Context) {
	for m.patrolled.filled.wait(ctx, 0) {
		busy, last := m.patrolled.drain(nil), time.Now()
		var resumed time.Time
		for len(busy) > 0 && sleep(ctx, patrolInterval) {
			r := round{env: m.view.Load().env(time.Now())}
			if gap := r.env.Now.Sub(last); gap > patrolLate {
				r.lost, resumed = gap, r.env.Now
			}
			r.resumed, last = resumed, r.env.Now
			busy = keep(m.patrolled.drain(busy), func(p *Partition) bool { return p.tick(r) })
		}
	}
}

// round is one pass of the patrol.
type round struct {
	env isr.Env
	// Time that this process slept through is not held against its followers.
	lost    time.Duration
	resumed time.Time
}

// keep visits each partition once, and returns those for which visit is true.
func keep(partitions []*Partition, visit func(*Partition) bool) []*Partition {
	kept := partitions[:0]
	for _, p := range partitions {
		if visit(p) {
			kept = append(kept, p)
		}
	}
	clear(partitions[len(kept):])
	return kept
}

// tick lets time pass, and reports whether the partition needs more of that.
func (p *Partition) tick(r round) bool {
	p.mu.Lock()
	defer p.unlock()
	now := r.env.Now
	inDrain := p.tickDrain(r) || p.tickUnassigned(now)
	if p.retired || p.offline != nil {
		p.patrolled = inDrain
		return inDrain
	}
	p.considerFlush(now)
	if !p.retryAt.IsZero() && !now.Before(p.retryAt) {
		p.retryAt = time.Time{}
		p.askAgain()
	}
	p.patrolled = p.leader != nil && p.tickLeader(r) || !p.dirty.IsZero() || !p.retryAt.IsZero() || inDrain
	return p.patrolled
}

func (p *Partition) tickLeader(r round) (busy bool) {
	now := r.env.Now
	p.committing, p.storing = p.expire(p.committing, now), p.expire(p.storing, now)
	p.confirming = p.expire(p.confirming, now)
	p.leader.Pardon(r.lost)

	// Whatever was under way when the process paused starts afresh.
	since := func(start time.Time) time.Time {
		if start.Before(r.resumed) {
			return r.resumed
		}
		return start
	}
	stuck := func(start time.Time) bool { return !start.IsZero() && now.Sub(since(start)) > r.env.Limits.Stall }
	var oldest isr.Write
	if len(p.committing) > 0 {
		oldest = isr.Write{End: p.committing[0].end, Since: since(p.committing[0].since)}
	}
	switch {
	case stuck(p.writing) || stuck(p.flushing):
		p.requestHandOver("its disk is not answering", now)
	case p.leader.CutOff(r.env):
		p.requestHandOver("none of its followers can reach it", now)
	}
	p.carryOut(p.leader.Tick(r.env, oldest))
	return !p.leader.Idle() || len(p.committing)+len(p.storing)+len(p.confirming) > 0 || !p.writing.IsZero() || !p.flushing.IsZero()
}
