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

func (p *Partition) flushes() bool {
	return p.config.FlushMessages != config.Unlimited || p.config.FlushInterval != config.Forever
}

// considerFlush starts a flush if the topic's settings call for one.
func (p *Partition) considerFlush(now time.Time) {
	if !p.flushes() {
		p.dirty = time.Time{}
		return
	}
	switch {
	case !p.flushing.IsZero():
	case p.flushDue(now):
		p.flushing, p.dirty = now, time.Time{}
		p.patrol()
		p.m.flushers.of(p.log.Dir()).add(p)
	case p.dirty.IsZero():
		p.vouch(now) // A checkpoint or a move may have done the flush that was owed.
	}
}

// vouch acts on what has come to be stored.
func (p *Partition) vouch(now time.Time) {
	if p.leader != nil {
		p.leader.Stored(p.stored())
		p.step(now)
	} else if p.asked == 0 {
		p.askAgain()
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
func (p *Partition) flush() {
	err := p.log.Flush()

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
	p.vouch(now)
}

// flushers holds a flusher for each log directory.
type flushers struct {
	mu    sync.Mutex
	byDir map[string]*flusher
}

func (fs *flushers) of(dir string) *flusher {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.byDir == nil {
		fs.byDir = map[string]*flusher{}
	}
	if fs.byDir[dir] == nil {
		fs.byDir[dir] = &flusher{ready: make(chan struct{}, maxFlushes)}
	}
	return fs.byDir[dir]
}

// flusher runs one directory's flushes. It keeps its workers, since a new
// goroutine would have to grow its stack for every fsync.
type flusher struct {
	ready chan struct{} // holds a token for each idle worker that has been called

	mu            sync.Mutex
	workers, idle int
	waiting       []*Partition // from head on, each at most once
	head          int
}

func (f *flusher) add(p *Partition) {
	f.mu.Lock()
	f.waiting = append(f.waiting, p)
	hire := f.idle == 0 && f.workers < maxFlushes
	if hire {
		f.workers++
	} else if f.idle > 0 {
		f.idle--
		f.ready <- struct{}{}
	}
	f.mu.Unlock()
	if hire {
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
