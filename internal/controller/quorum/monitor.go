package quorum

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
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

// notify wakes the goroutine that receives from c, which has room for one.
func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Backoff is the pause before a retry between nodes that has been failing since start.
func Backoff(start time.Time) time.Duration {
	return wait.Backoff{Min: 5 * time.Millisecond, Max: 500 * time.Millisecond}.Since(start)
}

// mergeContexts returns a context that ends with either of two.
func mergeContexts(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() { stop(); cancel(nil) }
}
