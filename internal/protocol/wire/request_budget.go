package wire

import (
	"errors"
	"slices"
	"sync"
	"time"
)

// stallTime is how long a connection may keep a request in memory, half sent or
// waiting, while others wait for that memory.
const stallTime = 2 * time.Second

var errStalled = errors.New("it kept a large request unfinished while other connections waited for memory")

// requestBudget bounds the memory that holds requests being received or handled.
//
// A buffer grows as its bytes arrive, so connections that each hold a part could
// all wait for more. To keep that from being a deadlock, one of them at a time
// may overdraw until its request is done.
type requestBudget struct {
	limit int

	mu        sync.Mutex
	used      int
	overdrawn *Conn
	holders   map[*Conn]holding
	waiters   []*budgetWaiter // smallest frame first
}

type holding struct {
	bytes int
	// since is when the share was granted, and zero while the delay is the
	// node's own: a wait for more memory, or for the disk.
	since time.Time
}

type budgetWaiter struct {
	conn         *Conn
	bytes, frame int
	granted      chan struct{}
}

func newRequestBudget(limit int) *requestBudget {
	return &requestBudget{limit: limit, holders: make(map[*Conn]holding)}
}

// hold raises c's share to bytes, for a frame of the given size. It waits for
// room, and returns false if c closes first.
func (b *requestBudget) hold(c *Conn, bytes, frame int) bool {
	b.mu.Lock()
	if b.grant(c, bytes) {
		b.mu.Unlock()
		return true
	}
	w := &budgetWaiter{c, bytes, frame, make(chan struct{})}
	at, _ := slices.BinarySearchFunc(b.waiters, frame+1, func(w *budgetWaiter, size int) int { return w.frame - size })
	b.waiters = slices.Insert(b.waiters, at, w)
	b.holders[c] = holding{bytes: b.holders[c].bytes}
	b.mu.Unlock()

	check := time.NewTicker(stallTime / 4)
	defer check.Stop()
	for {
		select {
		case <-w.granted:
			return true
		case <-c.ctx.Done():
			b.release(c)
			return false
		case <-check.C:
			for _, stalled := range b.stalled(w) {
				stalled.Close(errStalled)
			}
		}
	}
}

func (b *requestBudget) grant(c *Conn, bytes int) bool {
	more := bytes - b.holders[c].bytes
	if b.used+more > b.limit {
		if b.overdrawn != nil && b.overdrawn != c {
			return false
		}
		b.overdrawn = c
	}
	b.used += more
	b.holders[c] = holding{bytes, time.Now()}
	return true
}

// stalled lists the connections to close. Only the first waiter looks.
func (b *requestBudget) stalled(w *budgetWaiter) []*Conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiters) == 0 || b.waiters[0] != w {
		return nil
	}
	var conns []*Conn
	for c, h := range b.holders {
		if !h.since.IsZero() && time.Since(h.since) >= stallTime {
			conns = append(conns, c)
		}
	}
	return conns
}

// stopStallTimer notes that the node, not the peer, now keeps c's share in use.
func (b *requestBudget) stopStallTimer(c *Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holders[c] = holding{bytes: b.holders[c].bytes}
}

// release gives up c's share, and its place among the waiters.
func (b *requestBudget) release(c *Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= b.holders[c].bytes
	delete(b.holders, c)
	if b.overdrawn == c {
		b.overdrawn = nil
	}
	b.waiters = slices.DeleteFunc(b.waiters, func(w *budgetWaiter) bool {
		if w.conn == c {
			return true
		}
		granted := b.grant(w.conn, w.bytes)
		if granted {
			close(w.granted)
		}
		return granted
	})
}
