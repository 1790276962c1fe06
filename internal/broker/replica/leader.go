package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
)

// leader is the role of a replica that leads, through one or more leader epochs in a
// row. Its log is not truncated in that time, so a waiting write may outlive an epoch.
// Its methods run under mu.
type leader struct {
	*localReplica
	remotes    *remoteReplicas
	isr        *isr.Leader // of the current epoch; nil once stopped
	firstEpoch int32

	// Kafka's purgatory. Each list is in the order of what it waits for.
	acksAll, acksOne, checks []waiter

	handOver   string    // why another replica should lead, until the controller is told
	handOverAt time.Time // when that was last requested
	appending  bool      // replicate is running, and will wake the fetch sessions itself
	verifying  bool      // it is checking a batch that a follower found corrupt
}

// update takes in the replica's metadata.
func (l *leader) update(newEpoch bool, now time.Time) {
	a := isr.Assignment{
		Replicas:       l.state.Replicas,
		ISR:            l.state.ISR,
		Offline:        l.state.Offline,
		PartitionEpoch: l.state.PartitionEpoch,
		MinISR:         l.minISR,
		Recovering:     l.state.Recovering,
	}
	if newEpoch || l.isr == nil {
		l.beginEpoch(a, now)
	} else {
		l.logISRChanges(a)
		l.isr.Update(a, now)
		l.isr.Stored(l.storedEnd())
	}
	for i := range l.remotes.list {
		l.handleFetch(&l.remotes.list[i], now)
	}
	l.step(now)
}

func (l *leader) beginEpoch(a isr.Assignment, now time.Time) {
	l.checks = l.complete(l.checks, len(l.checks), kerr.NotLeaderForPartition) // Their numbers start anew.
	l.log.BeginEpoch(l.epoch)
	l.isr = isr.New(l.m.id, a, isr.Log{End: l.log.End(), Stored: l.storedEnd(), HighWatermark: l.log.HighWatermark()}, now)
	if l.resigned != nil {
		if pending := l.isr.Succeed(l.resigned); pending != nil {
			l.m.proposals.push(proposal{leader: l, leaderEpoch: l.epoch, Proposal: pending})
		}
	}
	l.resigned = nil
	l.handOver, l.fullSince, l.cleaned = "", time.Time{}, l.cleaned.upTo(l.log.End())
	l.remotes.beginEpoch()
	l.announceRole(true)
	l.wakeWatchers()
}

// stop fails the waiting writes. They may commit all the same, or their
// offsets may come to hold other records: this replica can no longer tell.
func (l *leader) stop() {
	l.isr, l.resigned, l.remotes.tailSent = nil, l.isr, time.Now()
	for _, waiters := range [][]waiter{l.acksAll, l.acksOne, l.checks} {
		l.complete(waiters, len(waiters), kerr.NotLeaderForPartition)
	}
	l.announceRole(false)
	l.wakeWatchers()
}

// tick expires waiters and lets the ISR shrink. It returns a reason if another
// replica should lead, and whether more ticks are needed.
func (l *leader) tick(t tick) (handOver string, more bool) {
	now := t.env.Now
	l.acksAll, l.acksOne, l.checks = l.expire(l.acksAll, now), l.expire(l.acksOne, now), l.expire(l.checks, now)
	l.isr.DiscountPause(t.paused)

	var oldest isr.Write
	if len(l.acksAll) > 0 {
		oldest = isr.Write{End: l.acksAll[0].end, Since: t.afterPause(l.acksAll[0].since)}
	}
	switch {
	case t.stalled(l.writingSince) || t.stalled(l.flushingSince):
		handOver = "its disk is not answering"
	case l.isr.Isolated(t.env):
		handOver = "none of its followers can reach it"
	}
	l.applyStep(l.isr.Tick(t.env, oldest))
	return handOver, !l.isr.Idle() || len(l.acksAll)+len(l.acksOne)+len(l.checks) > 0 || !l.writingSince.IsZero() || !l.flushingSince.IsZero()
}
