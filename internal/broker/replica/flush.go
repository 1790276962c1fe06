package replica

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
)

// maxFlushes bounds the fsyncs in progress in one log directory. Each takes a
// thread, and a disk does several faster together than in turn.
const maxFlushes = 64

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
		p.m.flushers.of(p.log.Dir()).add(p)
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

// flush runs beside the writers, so one fsync covers all that arrived during
// the last, and the leader's overlaps those of its followers.
func (p *Partition) flush() {
	err := p.log.Flush()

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
	p.maybeFlush(now)
	p.onStored(now)
}

// flushers holds a flusher for each log directory.
type flushers struct {
	mu    sync.Mutex
	byDir map[string]*flusher
}

func (fs *flushers) of(dir string) *flusher {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.byDir[dir] == nil {
		fs.byDir[dir] = &flusher{ready: make(chan struct{}, maxFlushes)}
	}
	return fs.byDir[dir]
}

// flusher runs one directory's flushes. It keeps its workers, since a new
// goroutine would have to grow its stack for every fsync.
type flusher struct {
	ready chan struct{} // holds a token for each idle worker that is to wake

	mu            sync.Mutex
	workers, idle int
	waiting       []*Partition // from head on, each at most once
	head          int
}

func (f *flusher) add(p *Partition) {
	f.mu.Lock()
	f.waiting = append(f.waiting, p)
	spawn := f.idle == 0 && f.workers < maxFlushes
	if spawn {
		f.workers++
	} else if f.idle > 0 {
		f.idle--
		f.ready <- struct{}{}
	}
	f.mu.Unlock()
	if spawn {
		p.m.tasks.start(f.work)
	}
}

func (f *flusher) work(ctx context.Context) {
	for ctx.Err() == nil {
		if p := f.next(); p != nil {
			p.flush()
		} else {
			signal(f.ready).wait(ctx, 0)
		}
	}
}

// next returns a partition to flush, or else counts the worker as idle.
func (f *flusher) next() *Partition {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.waiting) == 0 {
		f.idle++
		return nil
	}
	p := f.waiting[f.head]
	// Moving the rest down, in place of slicing, lets add reuse the array.
	if f.head++; 2*f.head >= len(f.waiting) {
		f.waiting, f.head = slices.Delete(f.waiting, 0, f.head), 0
	}
	return p
}
