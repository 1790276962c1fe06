package replica

import (
	"slices"
	"time"
)

// maxCarried is the bytes after which a courier takes no more. Larger writes are
// worth waking other goroutines for, which then work beside the writer.
const maxCarried = 256 << 10

// Courier passes on a burst of appends together, and on the writer's goroutine:
// they share one message to each follower, and one fsync. Its zero value is ready
// for one goroutine to use.
//
// Call Deliver before waiting for anything. Timers make up for a writer that is
// stuck, but only after replica.fetch.wait.max.ms.
type Courier struct {
	bytes     int
	sessions  []*session
	unflushed []*Partition
}

// carry reports whether the courier takes on an append. The caller holds p.mu.
func (c *Courier) carry(p *Partition, bytes int) bool {
	if c == nil {
		return false
	}
	if c.bytes += bytes; c.bytes > maxCarried {
		return false
	}
	if p.flushes() && !slices.Contains(c.unflushed, p) {
		c.unflushed = append(c.unflushed, p)
	}
	return true
}

func (c *Courier) owe(s *session) {
	if !slices.Contains(c.sessions, s) {
		c.sessions = append(c.sessions, s)
	}
}

// Deliver passes on what was appended since the last call.
func (c *Courier) Deliver() {
	for _, s := range c.sessions {
		s.hurry()
	}
	for _, p := range c.unflushed {
		p.mu.Lock()
		if p.leader != nil {
			p.considerFlush(time.Now())
		}
		p.unlock()
	}
	clear(c.sessions)
	clear(c.unflushed)
	c.bytes, c.sessions, c.unflushed = 0, c.sessions[:0], c.unflushed[:0]
}
