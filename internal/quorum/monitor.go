package quorum

import (
	"context"
	"sync"
	"time"
)

// monitor is a mutex under which a goroutine can wait for a condition, and
// give up when its context ends.
type monitor struct {
	sync.Mutex
	changed chan struct{}
}

// update runs f under the lock, and wakes all waiters.
func (m *monitor) update(f func()) {
	m.Lock()
	defer m.Unlock()
	f()
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// await returns once done, which runs under the lock, reports true.
func (m *monitor) await(ctx context.Context, done func() bool) error {
	for {
		m.Lock()
		if done() {
			m.Unlock()
			return nil
		}
		if m.changed == nil {
			m.changed = make(chan struct{})
		}
		changed := m.changed
		m.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// awaitFor is await with a limit on the time.
func (m *monitor) awaitFor(ctx context.Context, limit time.Duration, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return m.await(ctx, done)
}

// nudge wakes the goroutine that receives from c, which has room for one.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
