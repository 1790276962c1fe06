package replica

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// aheadTimeout is how long a consumer that is ahead of the leader waits for a leadership check.
const aheadTimeout = 500 * time.Millisecond

// Confirm is a leadership check, as in Raft's ReadIndex. It calls done once: with nil
// if the ISR shows that no later leader had taken over when Confirm was called. What
// was read from this leader before the call is then not stale.
//
// It costs a round trip, which concurrent calls share, and writes nothing. Like
// acks=all it needs min ISR. The deadline and done are as in AwaitCommit.
func (p *Partition) Confirm(epoch int32, deadline time.Time, done func(error)) {
	p.mu.Lock()
	defer p.unlock()
	l, w := p.leader, waiter{deadline: deadline, done: done}
	if w.err = p.checkLeader(epoch); w.err == nil {
		w.err = l.checkMinISR()
	}
	if w.err != nil {
		p.completed = append(p.completed, w)
		return
	}
	now := time.Now()
	w.end = l.isr.StartCheck(now)
	l.checks = l.addWaiter(l.checks, w)
	l.step(now)
}

// ConfirmAhead calls done once, with whether the leader that set f.Ahead still led then.
// If the ISR is too small or too slow to tell, the controller's lease decides:
// otherwise a wrong offset would never be refused.
func (p *Partition) ConfirmAhead(f Fetched, done func(leads bool)) {
	p.Confirm(f.epoch, time.Now().Add(aheadTimeout), func(err error) {
		unknown := errors.Is(err, kerr.NotEnoughReplicas) || errors.Is(err, kerr.RequestTimedOut)
		done(err == nil || unknown && p.m.controller.Leased(time.Now()))
	})
}
