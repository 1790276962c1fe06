package replica

import (
	"context"
	"sync"
	"time"
)

// tasks owns the package's goroutines. Unlike a bare WaitGroup, it may be asked
// to start one at any moment, and declines once cancelled.
type tasks struct {
	ctx  context.Context
	stop context.CancelFunc

	mu      sync.RWMutex
	running sync.WaitGroup
}

func newTasks() *tasks {
	t := &tasks{}
	t.ctx, t.stop = context.WithCancel(context.Background())
	return t
}

func (t *tasks) start(task func(context.Context)) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.running.Go(func() { task(t.ctx) })
	return true
}

func (t *tasks) cancel() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stop()
}

func (t *tasks) wait() { t.running.Wait() }

// signal wakes one goroutine. Signals that it has not yet seen count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns true once the signal is raised or the limit, unless it is zero,
// has passed. It returns false if ctx ends first.
func (s signal) wait(ctx context.Context, limit time.Duration) bool {
	var expired <-chan time.Time
	if limit > 0 {
		timer := time.NewTimer(limit)
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-s:
	case <-expired:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// queue hands work to one goroutine. Its users bound it, by never adding the
// same partition twice.
type queue[T any] struct {
	filled signal

	mu    sync.Mutex
	items []T
}

func newQueue[T any]() queue[T] { return queue[T]{filled: newSignal()} }

func (q *queue[T]) push(item T) {
	q.mu.Lock()
	q.items = append(q.items, item)
	q.mu.Unlock()
	q.filled.raise()
}

// takeAll moves the queue's items to the end of dst.
func (q *queue[T]) takeAll(dst []T) []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	dst = append(dst, q.items...)
	q.items = nil
	return dst
}
