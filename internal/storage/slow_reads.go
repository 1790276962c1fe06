package storage

import "sync"

// reads holds the store's reads that are waiting for a disk. Their age is counted
// in calls of SlowReads: that costs a read no look at the clock, and a pause of the
// whole process is not held against the disk.
type reads struct {
	mu      sync.Mutex
	round   int64
	pending []pendingRead // by ticket
	free    []int         // tickets
}

type pendingRead struct {
	name  *Name // of the log, or nil if the ticket is free
	round int64
}

// SlowReads is to be called at a steady pace. It names the logs in which a single
// read has been under way for more than so many of the intervals between calls.
func (s *Store) SlowReads(intervals int64) (slow []Name) {
	r := &s.reads
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, read := range r.pending {
		if read.name != nil && r.round-read.round >= intervals {
			slow = append(slow, *read.name)
		}
	}
	r.round++
	return slow
}

// readWatcher registers one log's reads in the store's list.
type readWatcher logState

func (l *readWatcher) BeginRead() (ticket int) {
	r := &l.store.reads
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := len(r.free); n > 0 {
		ticket, r.free = r.free[n-1], r.free[:n-1]
	} else {
		ticket, r.pending = len(r.pending), append(r.pending, pendingRead{})
	}
	r.pending[ticket] = pendingRead{&l.name, r.round}
	return ticket
}

func (l *readWatcher) EndRead(ticket int) {
	r := &l.store.reads
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending[ticket], r.free = pendingRead{}, append(r.free, ticket)
}
