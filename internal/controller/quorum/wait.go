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

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Backoff returns how long to wait before trying again something that has been
// failing since start. The wait is a tenth of the time already spent, so it
// adds little to a short outage and costs little in a long one.
func Backoff(start time.Time) time.Duration {
	return min(max(time.Since(start)/10, 5*time.Millisecond), 500*time.Millisecond)
}

// joined returns a context that ends with either of two.
func joined(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() { stop(); cancel(nil) }
}
