package replica

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
)

const (
	tickInterval = 100 * time.Millisecond
	// A tick that comes this long after the last shows that the process was paused or starved.
	pauseThreshold = 500 * time.Millisecond
)

// tick is one round of deadline checks. Time that the process was paused for is
// held against neither followers nor disks.
type tick struct {
	env     isr.Env
	paused  time.Duration // since the last tick
	resumed time.Time     // the end of the latest pause
}

// afterPause moves a start from before the latest pause to the end of that pause.
func (t tick) afterPause(start time.Time) time.Time {
	if start.Before(t.resumed) {
		return t.resumed
	}
	return start
}

func (t tick) stalled(since time.Time) bool {
	return !since.IsZero() && t.env.Now.Sub(t.afterPause(since)) > t.env.Limits.Stall
}

// startTicking has the partition's deadlines checked until it has none left.
func (r *localReplica) startTicking() {
	if !r.ticking {
		r.ticking = true
		r.m.ticking.push(r.self)
	}
}

// runTicks is the one timer behind every deadline of every partition. It stops
// while all are idle.
func (m *Manager) runTicks(ctx context.Context) {
	for m.ticking.filled.wait(ctx, 0) {
		busy, last := m.ticking.takeAll(nil), time.Now()
		var resumed time.Time
		for len(busy) > 0 && wait.Sleep(ctx, tickInterval) == nil {
			t := tick{env: m.view.Load().env(time.Now())}
			if gap := t.env.Now.Sub(last); gap > pauseThreshold {
				t.paused, resumed = gap, t.env.Now
			}
			t.resumed, last = resumed, t.env.Now
			busy = slices.DeleteFunc(m.ticking.takeAll(busy), func(p partitionRef) bool { return !p.checkDeadlines(t) })
		}
	}
}

// checkDeadlines acts on the deadlines that have passed, and reports whether any are left.
func (p *Partition) checkDeadlines(t tick) (more bool) {
	p.mu.Lock()
	defer p.unlock()
	now := t.env.Now
	more = p.tickDrain(t) || p.tickUnassigned(now)
	if p.usable() {
		p.maybeFlush(now)
		if p.leader != nil {
			handOver, busy := p.leader.tick(t)
			p.requestHandOver(handOver, now)
			more = more || busy
		}
		more = p.follower != nil && p.follower.tick(now) || !p.dirtySince.IsZero() || more
	}
	p.ticking = more
	return more
}
