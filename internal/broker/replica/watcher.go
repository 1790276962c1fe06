package replica

import (
	"slices"
	"sync"
)

// Watcher tells a reader which of its partitions have changed: the high
// watermark or the log start moved, or the role changed. Its work follows the
// changes, not the number of partitions.
//
// One goroutine at a time may use it. To miss nothing, Add a partition before
// reading it.
type Watcher struct {
	watches map[*Partition]*watch
	drained []*Partition
	ready   signal

	mu      sync.Mutex
	changed []*watch
}

type watch struct {
	w      *Watcher
	p      *Partition
	listed bool // it is in w.changed; guarded by w.mu
}

// NewWatcher returns a Watcher of no partitions. Close it.
func NewWatcher() *Watcher {
	return &Watcher{watches: map[*Partition]*watch{}, ready: newSignal()}
}

// Add starts watching a partition, if it is not watched already.
func (w *Watcher) Add(p *Partition) {
	if w.watches[p] != nil {
		return
	}
	added := &watch{w: w, p: p}
	w.watches[p] = added
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(p.watchers, added)
}

// Remove stops watching a partition.
func (w *Watcher) Remove(p *Partition) {
	removed := w.watches[p]
	if removed == nil {
		return
	}
	delete(w.watches, p)
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.watchers, removed)
	p.watchers = slices.Delete(p.watchers, i, i+1)
}

// Ready returns a channel that delivers when Drain may have something.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// Drain returns the partitions that have changed since the last call, in the
// order of their first change. The next call reuses the slice.
func (w *Watcher) Drain() []*Partition {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.ready:
	default:
	}
	w.drained = w.drained[:0]
	for _, c := range w.changed {
		c.listed = false
		if w.watches[c.p] == c {
			w.drained = append(w.drained, c.p)
		}
	}
	clear(w.changed)
	w.changed = w.changed[:0]
	return w.drained
}

// Close stops watching every partition.
func (w *Watcher) Close() {
	for p := range w.watches {
		w.Remove(p)
	}
}

func (r *localReplica) wakeWatchers() {
	for _, c := range r.watchers {
		c.w.mu.Lock()
		if !c.listed {
			c.listed = true
			c.w.changed = append(c.w.changed, c)
			c.w.ready.raise()
		}
		c.w.mu.Unlock()
	}
}
