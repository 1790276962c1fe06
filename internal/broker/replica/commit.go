package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
)

// waiter is a write that is not yet acknowledged, or a call of Confirm.
type waiter struct {
	end             int64 // an offset, or the number of a roll call
	since, deadline time.Time
	done            func(error)
	err             error
}

// AwaitCommit calls done once: with nil when the write may be acknowledged,
// or else with an error after which it may or may not commit. The deadline is
// kept to within a tenth of a second.
//
// done may run before AwaitCommit returns, and before or at the same time as
// that of an earlier write. It must not block.
func (p *Partition) AwaitCommit(w Written, deadline time.Time, done func(error)) {
	p.mu.Lock()
	defer p.unlock()
	wt := waiter{end: w.Last + 1, deadline: deadline, done: done}
	switch {
	case p.leader == nil || w.Epoch < p.ledSince:
		wt.err = kerr.NotLeaderForPartition
	case w.local && p.acknowledged(time.Now()) < wt.end:
		p.storing = p.enlist(p.storing, wt)
		return
	case w.local:
	case p.leader.HighWatermark() < wt.end:
		p.committing = p.enlist(p.committing, wt)
		return
	case w.Base <= w.Last && len(p.leader.Assignment().ISR) < p.minISR:
		wt.err = kerr.NotEnoughReplicasAfterAppend
	}
	p.finished = append(p.finished, wt)
}

// acknowledged returns the offset below which writes with acks=1 may be acknowledged.
// A leader that may have been replaced, or may soon be without a drain, acknowledges
// only what is committed. That needs no controller, and costs a sole replica nothing.
func (p *Partition) acknowledged(now time.Time) int64 {
	if p.m.controller.Leased(now) && p.leader.Followed(p.m.view.Load().env(now)) {
		return p.leader.StoredEnd()
	}
	return p.leader.HighWatermark()
}

// enlist adds a waiter in order of offset, which is nearly always at the end.
func (p *Partition) enlist(waiters []waiter, w waiter) []waiter {
	w.since = time.Now()
	p.patrol()
	i := len(waiters)
	for i > 0 && waiters[i-1].end > w.end {
		i--
	}
	return slices.Insert(waiters, i, w)
}

// finish takes the first n waiters off a list, for unlock to answer.
func (p *Partition) finish(waiters []waiter, n int, err error) []waiter {
	for _, w := range waiters[:n] {
		w.err = err
		p.finished = append(p.finished, w)
	}
	return slices.Delete(waiters, 0, n)
}

// release acknowledges the writes that lie below an offset.
func (p *Partition) release(waiters []waiter, offset int64) []waiter {
	n := 0
	for n < len(waiters) && waiters[n].end <= offset {
		n++
	}
	return p.finish(waiters, n, nil)
}

// expire fails the writes whose deadline has passed.
func (p *Partition) expire(waiters []waiter, now time.Time) []waiter {
	return slices.DeleteFunc(waiters, func(w waiter) bool {
		if now.Before(w.deadline) {
			return false
		}
		w.err = kerr.RequestTimedOut
		p.finished = append(p.finished, w)
		return true
	})
}

// step lets the leader's state machine act on its latest input.
func (p *Partition) step(now time.Time) {
	p.carryOut(p.leader.Step(p.m.view.Load().env(now)))
}

// carryOut does what follows from a step of the state machine.
func (p *Partition) carryOut(change *isr.Proposal) {
	if change != nil {
		p.m.proposals.push(proposal{p: p, leaderEpoch: p.epoch, Proposal: change})
	}
	if hw := p.leader.HighWatermark(); hw > p.log.HighWatermark() {
		p.log.SetHighWatermark(hw)
		p.committing = p.release(p.committing, hw)
		p.wakeWatchers()
	}
	if len(p.storing) > 0 {
		p.storing = p.release(p.storing, p.acknowledged(time.Now()))
	}
	p.confirming = p.release(p.confirming, p.leader.Confirmed())
	for i := range p.lines {
		p.offer(&p.lines[i])
	}
	if !p.patrolled && !p.leader.Idle() {
		p.patrol()
	}
}
