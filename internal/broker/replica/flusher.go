package replica

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/storage"
)

const (
	// The flushes that share a write are complete at maxGroupBytes or maxGroupLogs. It
	// cannot begin before they are all copied.
	maxGroupBytes = 1 << 20
	maxGroupLogs  = 256
	// Beside a flush that takes longer than fastFlush, waking a goroutine costs nothing to speak of.
	fastFlush = time.Millisecond
)

// flushers holds a flusher for each log directory.
type flushers struct {
	mu    sync.Mutex
	byDir map[string]*flusher
}

func (m *Manager) flusherOf(dir string) *flusher {
	fs := &m.flushers
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.byDir[dir] == nil {
		fs.byDir[dir] = &flusher{wake: newSignal(), syncers: syncers{ready: make(chan struct{}, maxSyncs)}}
		m.tasks.start(fs.byDir[dir].run)
	}
	return fs.byDir[dir]
}

// flusher runs one directory's flushes. On a fast disk, waking a goroutine costs about as much as a
// small flush. So one goroutine at a time does all that are due, with one write to the write-ahead
// log, and hands only the others to the syncers.
type flusher struct {
	wake    signal
	syncers syncers

	mu      sync.Mutex
	due     []*Partition // each at most once
	claimed bool         // a goroutine is to call flushDue
	slow    bool         // its last work took longer than fastFlush

	// These belong to that goroutine.
	taken []*Partition
	group []pendingFlush
	acks  ackBatcher
}

type pendingFlush struct {
	storage.PendingFlush
	partition *Partition
	done      bool
}

func (f *flusher) add(p *Partition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.due = append(f.due, p); !f.claimed {
		f.wake.raise()
	}
}

func (f *flusher) run(ctx context.Context) {
	for f.wake.wait(ctx, 0) {
		if f.claim(true) {
			f.flushDue()
		}
	}
}

// flushInline starts the flushes that some partitions owe. If the disk is fast and
// idle, it does the small ones on the caller's goroutine.
func (f *flusher) flushInline(partitions []*Partition) {
	if f.claim(false) {
		defer f.flushDue()
	}
	startFlushes(partitions)
}

func (f *flusher) claim(evenIfSlow bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.claimed || f.slow && !evenIfSlow {
		return false
	}
	f.claimed = true
	return true
}

// flushDue flushes the partitions that are due now, and gives up the claim.
func (f *flusher) flushDue() {
	f.mu.Lock()
	f.taken, f.due = f.due, f.taken[:0]
	f.mu.Unlock()

	began := time.Now()
	for rest := f.taken; len(rest) > 0; {
		rest = f.beginGroup(rest)
		f.endGroup()
	}
	clear(f.taken)

	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.taken) > 0 {
		f.slow = time.Since(began) > fastFlush
	}
	if f.claimed = false; len(f.due) > 0 {
		f.wake.raise()
	}
}

// beginGroup begins as many flushes as share a write, and returns the other partitions.
func (f *flusher) beginGroup(partitions []*Partition) []*Partition {
	bytes := int64(0)
	for i, p := range partitions {
		if bytes >= maxGroupBytes || len(f.group) == maxGroupLogs {
			return partitions[i:]
		}
		if begun, ok := p.log.BeginFlush(); ok {
			f.group, bytes = append(f.group, pendingFlush{PendingFlush: begun, partition: p}), bytes+begun.Bytes
		} else {
			f.syncers.add(p)
		}
	}
	return nil
}

// endGroup ends every flush before it locks any partition, since each holds a lock of its log.
func (f *flusher) endGroup() {
	for i := range f.group {
		f.group[i].done = f.group[i].End()
	}
	for _, flush := range f.group {
		if flush.done {
			flush.partition.flushed(nil, &f.acks)
		} else {
			f.syncers.add(flush.partition)
		}
	}
	f.acks.dispatch()
	clear(f.group)
	f.group = f.group[:0]
}
