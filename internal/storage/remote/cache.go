package remote

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// unreadTimeout is how long what was loaded keeps its place in the cache without being read.
	unreadTimeout = 2 * time.Second
	// failureTimeout is how long a failed load is remembered, for the readers that asked for it.
	failureTimeout = time.Second
	// maxLoads bounds the loads that are under way or wait for room.
	maxLoads = 1024
	// readersPeriod is how long a partition counts as being read.
	readersPeriod = 10 * time.Second
	// itemOverhead is about what the cache spends on an item besides its value.
	itemOverhead = 1 << 10
)

// errPending says that a value is not in the cache yet.
var errPending = errors.New("it is being loaded")

// Waker is told when something that it asked for has been loaded, or has failed to be. Wake must not block.
type Waker interface{ Wake() }

// cache holds what was read from the bucket, and never makes a caller wait.
//
// A load first takes its size from one of two budgets, and holds it until its value is read. So
// many readers wait their turn rather than evict each other's unread values, and reading ahead
// takes nothing from a reader that waits. The rest is for values that were read, the latest first.
type cache struct {
	capacity      int64
	wanted, ahead budget
	start         func(func(context.Context)) bool
	buffers       buffers

	mu    sync.Mutex
	items map[cacheKey]*item
	idle  list.List // the items that may be evicted, the next at the back
	used  int64
	loads int
	// readers has the partitions that were read since turnedAt, and lastReaders counts those of the period before.
	readers     map[string]struct{}
	lastReaders int
	turnedAt    time.Time
}

type budget struct {
	*semaphore.Weighted
	size int64
}

func newBudget(size int64) budget { return budget{semaphore.NewWeighted(size), size} }

type cacheKey struct {
	object string
	part   int64
}

// load says how to get a value of about some size.
type load struct {
	key  cacheKey
	size int64
	run  func(context.Context) (any, error)
}

type item struct {
	load
	budget *budget // the one that it takes from

	value   any
	err     error
	loaded  bool
	wakers  map[Waker]struct{}
	expiry  *time.Timer   // set while it is loaded and holds its budget
	element *list.Element // in idle
}

// weight leaves room for a small load that another is waiting for.
func (it *item) weight() int64 { return min(it.size, it.budget.size/2) }

func newCache(capacity int64, start func(func(context.Context)) bool) *cache {
	return &cache{capacity: capacity, wanted: newBudget(capacity / 4), ahead: newBudget(capacity / 2), start: start, items: map[cacheKey]*item{}}
}

// get returns a value, and whether it had been read ahead. If it is not there, get starts to load it
// and returns errPending. Without a waker it is only read ahead, which is left out if there is no room.
// With a waker, a value that is a buffer is returned as a Chunk.
func (c *cache) get(l load, w Waker) (value any, readAhead bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	it := c.items[l.key]
	if it == nil {
		if it = c.begin(l, w == nil); it == nil {
			return nil, false, errPending
		}
	}
	switch {
	case !it.loaded && w != nil:
		it.wakers[w] = struct{}{}
		fallthrough
	case !it.loaded:
		return nil, it.budget == &c.ahead, errPending
	case w != nil && it.err == nil:
		c.release(it)
		c.idle.MoveToFront(it.element)
		if b, ok := it.value.(*buffer); ok {
			return b.hold(), it.budget == &c.ahead, nil
		}
	}
	return it.value, it.budget == &c.ahead, it.err
}

// share returns how many bytes one partition may read ahead. All together take a quarter of the
// cache, so that what they load is still there when they come to it.
func (c *cache) share(partition string) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.turnedAt) > readersPeriod {
		c.readers, c.lastReaders, c.turnedAt = map[string]struct{}{}, len(c.readers), time.Now()
	}
	c.readers[partition] = struct{}{}
	return c.capacity / 4 / int64(max(len(c.readers), c.lastReaders))
}

func (c *cache) begin(l load, ahead bool) *item {
	it := &item{load: l, budget: &c.wanted, wakers: map[Waker]struct{}{}}
	if it.size += itemOverhead; ahead {
		it.budget = &c.ahead
	}
	if c.loads >= maxLoads || ahead && !c.ahead.TryAcquire(it.weight()) || !c.start(func(ctx context.Context) { c.run(ctx, it) }) {
		return nil
	}
	c.items[l.key] = it
	c.loads++
	return it
}

func (c *cache) run(ctx context.Context, it *item) {
	if it.budget == &c.wanted && c.wanted.Acquire(ctx, it.weight()) != nil {
		return // The broker is stopping.
	}
	c.mu.Lock()
	for c.used += it.size; c.used > c.capacity && c.idle.Len() > 0; {
		c.drop(c.idle.Remove(c.idle.Back()).(*item))
	}
	c.mu.Unlock()

	value, err := it.run(ctx)

	c.mu.Lock()
	wakers := it.wakers
	it.value, it.err, it.loaded, it.wakers, it.run = value, err, true, nil, nil
	c.loads--
	if err == nil {
		it.expiry = c.after(unreadTimeout, func() { c.release(it) })
	} else {
		it.budget.Release(it.weight())
		c.used, it.size = c.used-it.size, 0
		c.after(failureTimeout, func() { c.drop(it) })
	}
	c.mu.Unlock()
	for w := range wakers {
		w.Wake()
	}
}

func (c *cache) after(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		f()
	})
}

// release lets a loaded item be evicted.
func (c *cache) release(it *item) {
	if it.expiry != nil {
		it.expiry.Stop()
		it.budget.Release(it.weight())
		it.expiry, it.element = nil, c.idle.PushFront(it)
	}
}

func (c *cache) drop(it *item) {
	delete(c.items, it.key)
	c.used -= it.size
	if b, ok := it.value.(*buffer); ok {
		b.release()
	}
}
