package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
)

// waiter is a write that is not yet acknowledged, or a call of Confirm.
type waiter struct {
	end             int64 // an offset, or the number of a leadership check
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
	switch l := p.leader; {
	case l == nil || w.Epoch < l.firstEpoch:
		wt.err = kerr.NotLeaderForPartition
	case w.acksOne && l.acksOneEnd(time.Now()) < wt.end:
		l.acksOne = l.addWaiter(l.acksOne, wt)
		return
	case w.acksOne:
	case l.isr.HighWatermark() < wt.end:
		l.acksAll = l.addWaiter(l.acksAll, wt)
		return
	case w.Base <= w.Last && len(l.isr.Assignment().ISR) < p.minISR:
		wt.err = kerr.NotEnoughReplicasAfterAppend
	}
	p.completed = append(p.completed, wt)
}

// acksOneEnd returns the offset below which writes with acks=1 may be acknowledged.
// A leader that may have been replaced, or whose successor would not drain it, acknowledges
// only what is committed. That needs no controller, and costs a sole replica nothing.
func (l *leader) acksOneEnd(now time.Time) int64 {
	if l.m.controller.Leased(now) && l.isr.Drainable(l.m.view.Load().env(now)) {
		return l.isr.StoredEnd()
	}
	return l.isr.HighWatermark()
}

// step lets the ISR state machine act on its latest input.
func (l *leader) step(now time.Time) { l.applyStep(l.isr.Step(l.m.view.Load().env(now))) }

// applyStep acts on a step of the state machine: it sends the proposal, moves the
// log's high watermark, and responds to the producers and followers that wait.
func (l *leader) applyStep(change *isr.Proposal) {
	if change != nil {
		l.m.proposals.push(proposal{leader: l, leaderEpoch: l.epoch, Proposal: change})
	}
	if hw := l.isr.HighWatermark(); hw > l.log.HighWatermark() {
		l.log.SetHighWatermark(hw)
		l.acksAll = l.completeUpTo(l.acksAll, hw)
		l.wakeWatchers()
	}
	if len(l.acksOne) > 0 {
		l.acksOne = l.completeUpTo(l.acksOne, l.acksOneEnd(time.Now()))
	}
	l.checks = l.completeUpTo(l.checks, l.isr.ConfirmedCheck())
	for i := range l.remotes.list {
		l.maybeQueueResponse(&l.remotes.list[i])
	}
	if !l.ticking && !l.isr.Idle() {
		l.startTicking()
	}
}

// addWaiter inserts a waiter in order of offset, which is nearly always at the end.
func (l *leader) addWaiter(waiters []waiter, w waiter) []waiter {
	w.since = time.Now()
	l.startTicking()
	i := len(waiters)
	for i > 0 && waiters[i-1].end > w.end {
		i--
	}
	return slices.Insert(waiters, i, w)
}

// complete takes the first n waiters off a list, for unlock to call back.
func (l *leader) complete(waiters []waiter, n int, err error) []waiter {
	for _, w := range waiters[:n] {
		w.err = err
		l.completed = append(l.completed, w)
	}
	return slices.Delete(waiters, 0, n)
}

// completeUpTo acknowledges the waiters that need no more than end.
func (l *leader) completeUpTo(waiters []waiter, end int64) []waiter {
	n := 0
	for n < len(waiters) && waiters[n].end <= end {
		n++
	}
	return l.complete(waiters, n, nil)
}

// expire fails the waiters whose deadline has passed.
func (l *leader) expire(waiters []waiter, now time.Time) []waiter {
	return slices.DeleteFunc(waiters, func(w waiter) bool {
		if now.Before(w.deadline) {
			return false
		}
		w.err = kerr.RequestTimedOut
		l.completed = append(l.completed, w)
		return true
	})
}
