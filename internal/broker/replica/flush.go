package replica

import (
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
)

// storedEnd returns how much of its log the replica may acknowledge. While a flush is
// owed under flush.messages, that is only what is on disk.
func (r *localReplica) storedEnd() int64 {
	end := r.log.End()
	if r.config.FlushMessages == config.Unlimited {
		return end
	}
	if flushed := r.log.Flushed(); end-flushed >= r.config.FlushMessages {
		return flushed
	}
	return end
}

func (r *localReplica) flushes() bool {
	return r.config.FlushMessages != config.Unlimited || r.config.FlushInterval != config.Forever
}

// startFlushes is maybeFlush for partitions whose locks the caller does not hold.
func startFlushes(partitions []*Partition) {
	for _, p := range partitions {
		p.mu.Lock()
		if p.usable() {
			p.maybeFlush(time.Now())
		}
		p.unlock()
	}
}

// maybeFlush starts a flush if the topic's settings call for one.
func (p *Partition) maybeFlush(now time.Time) {
	if !p.flushes() {
		p.dirtySince = time.Time{}
		return
	}
	switch {
	case !p.flushingSince.IsZero():
	case p.flushDue(now):
		p.flushingSince, p.dirtySince = now, time.Time{}
		p.startTicking()
		p.m.flusherOf(p.log.Dir()).add(p)
	case p.dirtySince.IsZero():
		p.onStored(now) // A checkpoint or a move may have done the flush that was owed.
	}
}

// onStored acknowledges up to storedEnd: to the ISR state machine, or to the leader.
func (p *Partition) onStored(now time.Time) {
	if p.leader != nil {
		p.leader.isr.Stored(p.storedEnd())
		p.leader.step(now)
	} else if p.follower != nil {
		p.follower.acknowledge()
	}
}

func (r *localReplica) flushDue(now time.Time) bool {
	unflushed := r.log.End() - r.log.Flushed()
	if unflushed <= 0 {
		r.dirtySince = time.Time{}
		return false
	}
	if r.dirtySince.IsZero() {
		r.dirtySince = now
		r.startTicking()
	}
	// A full disk may fail a flush; the next tick tries again.
	mayRetry := r.fullSince.IsZero() || now.Sub(r.dirtySince) >= tickInterval
	return mayRetry && (unflushed >= r.config.FlushMessages || now.Sub(r.dirtySince) >= r.config.FlushInterval)
}

// flushed takes in the outcome of a flush. That ran beside the writers, so the next
// covers all that arrived meanwhile, and a leader's overlaps those of its followers.
func (p *Partition) flushed(err error, acks *ackBatcher) {
	p.mu.Lock()
	defer p.unlock()
	now := time.Now()
	p.flushingSince = time.Time{}
	if err != nil {
		p.checkDisk(now, err)
		p.updateRole(now)
		return
	}
	if !p.usable() {
		return
	}
	if p.follower != nil {
		acks.hold(p.follower.fetcher)
	}
	p.maybeFlush(now)
	p.onStored(now)
}
