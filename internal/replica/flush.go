package replica

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
)

// maxFlushes bounds the fsyncs in progress in one log directory. Each takes a
// thread, and a disk does several faster together than in turn.
const maxFlushes = 64

// stored returns how much of its log the replica may vouch for. While a flush is
// owed under flush.messages, that is only what is on disk.
func (p *Partition) stored() int64 {
	end := p.log.End()
	if p.config.FlushMessages == config.Unlimited {
		return end
	}
	if flushed := p.log.Flushed(); end-flushed >= p.config.FlushMessages {
		return flushed
	}
	return end
}

// considerFlush starts a flush if the topic's settings call for one.
func (p *Partition) considerFlush(now time.Time) {
	if p.config.FlushMessages == config.Unlimited && p.config.FlushInterval == config.Forever {
		p.dirty = time.Time{}
		return
	}
	if p.flushing.IsZero() && p.flushDue(now) {
		p.flushing, p.dirty = now, time.Time{}
		p.patrol()
		p.m.tasks.start(p.flush)
	}
}

func (p *Partition) flushDue(now time.Time) bool {
	unflushed := p.log.End() - p.log.Flushed()
	if unflushed <= 0 {
		p.dirty = time.Time{}
		return false
	}
	if p.dirty.IsZero() {
		p.dirty = now
		p.patrol()
	}
	// A full disk may fail a flush; the patrol tries again.
	mayRetry := p.full.IsZero() || now.Sub(p.dirty) >= patrolInterval
	return mayRetry && (unflushed >= p.config.FlushMessages || now.Sub(p.dirty) >= p.config.FlushInterval)
}

// flush runs beside the writers, so one fsync covers all that arrived during
// the last, and the leader's overlaps those of its followers.
func (p *Partition) flush(context.Context) {
	slots := p.m.flushSlots.of(p.log.Dir())
	slots <- struct{}{}
	err := p.log.Flush()
	<-slots

	p.mu.Lock()
	defer p.unlock()
	now := time.Now()
	p.flushing = time.Time{}
	if err != nil {
		p.noteOutcome(now, err)
		p.takeRole(now)
		return
	}
	if p.retired || p.offline != nil {
		return
	}
	p.considerFlush(now)
	if p.leader != nil {
		p.leader.Stored(p.stored())
		p.step(now)
	} else if p.asked == 0 {
		p.askAgain()
	}
}

// flushSlots holds a semaphore for each log directory.
type flushSlots struct {
	mu    sync.Mutex
	byDir map[string]chan struct{}
}

func (s *flushSlots) of(dir string) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byDir == nil {
		s.byDir = map[string]chan struct{}{}
	}
	if s.byDir[dir] == nil {
		s.byDir[dir] = make(chan struct{}, maxFlushes)
	}
	return s.byDir[dir]
}
