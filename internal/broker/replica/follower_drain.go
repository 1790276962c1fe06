package replica

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// maxRequestWait is how far into a drain requests wait for the new leader, before
// they are refused and their clients back off.
const maxRequestWait = time.Second

// drain is a follower's copying of what is left on a leader that has been replaced
// but is still running. That leader may have acknowledged those records with acks=1.
//
// The follower puts off the metadata that names the new leader. To the rest of the
// cluster that is the same as metadata arriving late, so no rule of safety depends on
// it. Every in-sync follower drains, as any of them may be the next to lead.
type drain struct {
	elected bool // this replica is the new leader
	began   time.Time
	done    chan struct{}

	// Guarded by the replica's mu.
	next       *metadata.Partition
	progressed time.Time
}

// setState takes in the partition's metadata: at once, or after a drain.
func (p *Partition) setState(next *metadata.Partition, now time.Time) {
	d := p.drain.Load()
	if !p.shouldDrain(next, now) {
		p.state = next
		if d != nil {
			p.drain.Store(nil)
			close(d.done)
		}
		return
	}
	if d == nil {
		d = &drain{elected: next.Leader == p.m.id, began: now, progressed: now, done: make(chan struct{})}
		p.drain.Store(d)
		p.follower.fetchAgain()
		p.startTicking()
	}
	d.next = next
}

func (p *Partition) shouldDrain(next *metadata.Partition, now time.Time) bool {
	if p.follower == nil || next.Leader == p.state.Leader || !slices.Contains(next.ISR, p.m.id) && !slices.Contains(next.ELR, p.m.id) {
		return false
	}
	v := p.m.view.Load()
	topic, old := v.image.TopicByID(p.id.TopicID), v.image.Broker(p.state.Leader)
	switch {
	case topic == nil || topic.Internal():
		return false // Coordinators acknowledge only what is committed.
	case old == nil || old.Fenced && !old.ShuttingDown:
		return false
	case old.MaxLevel < metadata.Level2:
		return false // Its release does not serve drains.
	}
	// An idle leader sends a heartbeat at least every second FetchWait.
	return now.Sub(p.follower.fetcher.lastHeard()) < v.limits.Stall+2*v.config.Replication.FetchWait
}

// advanceDrain takes in the outcome of a response. The drain ends at the end of the old epoch.
func (p *Partition) advanceDrain(resp *fetchResponse, err error, now time.Time) {
	switch d := p.drain.Load(); {
	case d == nil || resp.flags&draining == 0:
	case err != nil || p.log.End() >= resp.diverging.End:
		p.endDrain(d, now)
	default:
		d.progressed = now
	}
}

// tickDrain gives up a drain that stalls or takes too long. It reports whether one goes on.
func (p *Partition) tickDrain(t tick) bool {
	d, now, limits := p.drain.Load(), t.env.Now, t.env.Limits
	switch {
	case d == nil:
		return false
	case !p.shouldDrain(d.next, now):
	case t.stalled(d.progressed) || now.Sub(d.began) > limits.Lag:
		if d.next.Leader == p.m.id {
			p.logEvent(slog.LevelWarn, event.Election,
				"Broker %d leads %s from offset %d on, having waited %v for the last records of broker %d. Any later ones that were written with acks=0 or 1 are set aside there.",
				p.m.id, p, p.log.End(), now.Sub(d.began).Round(tickInterval), p.state.Leader)
		}
	default:
		return true
	}
	p.endDrain(d, now)
	return false
}

func (p *Partition) endDrain(d *drain, now time.Time) {
	p.state = d.next
	p.drain.Store(nil)
	close(d.done)
	p.updateRole(now)
	p.remotes.offerTail()
}

// awaitDrain holds up a request to a replica that is about to lead.
func (p *Partition) awaitDrain() {
	d := p.drain.Load()
	if d == nil || !d.elected {
		return
	}
	limit := time.NewTimer(maxRequestWait - time.Since(d.began))
	defer limit.Stop()
	select {
	case <-d.done:
	case <-limit.C:
	}
}

// AwaitDrains returns once no replica is draining another or being drained, or ctx
// ends. A broker that has handed over its partitions calls it before it stops.
func (m *Manager) AwaitDrains(ctx context.Context) {
	busy, backoff := m.all(), wait.Backoff{Min: time.Millisecond, Max: tickInterval}
	for pause := backoff.Min; ; pause = backoff.Next(pause) {
		if busy = slices.DeleteFunc(busy, (*Partition).drained); len(busy) == 0 || wait.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func (p *Partition) drained() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.drain.Load() == nil && !p.beingDrained(time.Now())
}
