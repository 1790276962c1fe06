package replica

import (
	"context"
	"slices"
	"sync"
)

// maxSyncs bounds the fsyncs in progress in one log directory. Each takes a
// thread, and a disk does several faster together than in turn.
const maxSyncs = 64

// syncers runs the flushes that sync a log's own files. It keeps its workers, since a new
// goroutine would have to grow its stack for every fsync.
type syncers struct {
	ready chan struct{} // holds a token for each idle worker that is to wake

	mu            sync.Mutex
	workers, idle int
	waiting       []*Partition // from head on, each at most once
	head          int
}

func (s *syncers) add(p *Partition) {
	s.mu.Lock()
	s.waiting = append(s.waiting, p)
	spawn := s.idle == 0 && s.workers < maxSyncs
	if spawn {
		s.workers++
	} else if s.idle > 0 {
		s.idle--
		s.ready <- struct{}{}
	}
	s.mu.Unlock()
	if spawn {
		p.m.tasks.start(s.work)
	}
}

func (s *syncers) work(ctx context.Context) {
	var acks ackBatcher
	for ctx.Err() == nil {
		if p := s.next(); p != nil {
			p.flushed(p.log.Flush(), &acks)
			acks.dispatch()
		} else {
			signal(s.ready).wait(ctx, 0)
		}
	}
}

// next returns a partition to flush, or else counts the worker as idle.
func (s *syncers) next() *Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		s.idle++
		return nil
	}
	p := s.waiting[s.head]
	// Moving the rest down, in place of slicing, lets add reuse the array.
	if s.head++; 2*s.head >= len(s.waiting) {
		s.waiting, s.head = slices.Delete(s.waiting, 0, s.head), 0
	}
	return p
}
