package replica

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// aheadTimeout is how long a reader that is ahead waits for the followers.
const aheadTimeout = 500 * time.Millisecond

// ConfirmAhead calls done once, with whether the leader that gave an answer with Ahead
// still led then. The followers show that exactly. Where too few are in sync, or one is
// slow, the controller's lease has to do, or a wrong offset would never be refused.
func (p *Partition) ConfirmAhead(f Fetched, done func(leads bool)) {
	p.Confirm(f.epoch, time.Now().Add(aheadTimeout), func(err error) {
		unknown := errors.Is(err, kerr.NotEnoughReplicas) || errors.Is(err, kerr.RequestTimedOut)
		done(err == nil || unknown && p.m.controller.Leased(time.Now()))
	})
}

// Confirm calls done once: with nil if the in-sync followers show that no later
// leader had taken over when Confirm was called. What was read from this leader
// before the call is then not stale.
//
// It costs a round trip, which concurrent calls share, and writes nothing. Like
// acks=all it needs min ISR. The deadline and done are as in AwaitCommit.
func (p *Partition) Confirm(epoch int32, deadline time.Time, done func(error)) {
	p.mu.Lock()
	defer p.unlock()
	w := waiter{deadline: deadline, done: done}
	if w.err = p.checkLeader(epoch); w.err == nil {
		w.err = p.checkAcks(AcksAll)
	}
	if w.err != nil {
		p.finished = append(p.finished, w)
		return
	}
	now := time.Now()
	w.end = p.leader.CallRoll(now)
	p.confirming = p.enlist(p.confirming, w)
	p.step(now)
}
