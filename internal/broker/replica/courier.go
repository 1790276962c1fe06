package replica

import (
	"slices"
	"time"
)

const (
	// maxCarried is the load after which a courier takes no more. A larger burst
	// is worth waking other goroutines for, which then work beside the writer.
	maxCarried = 256 << 10
	// appendLoad is what an append counts for, beyond its bytes.
	appendLoad = 4 << 10
)

// Courier passes on a burst of appends together, and on the writer's goroutine:
// they share one message to each follower, and one fsync. Its zero value is ready
// for one goroutine to use.
//
// Call Deliver before waiting for anything. Timers make up for a writer that is
// stuck, but only after replica.fetch.wait.max.ms.
type Courier struct {
	load      int
	sessions  []*session
	unflushed []*Partition
}

// passOn sends an append on its way to the followers and the disk.
func (p *Partition) passOn(w Write, now time.Time) {
	c := w.Courier
	if c != nil {
		if c.load += appendLoad + len(w.Records); c.load > maxCarried {
			c = nil
		}
	}
	if c == nil {
		p.considerFlush(now)
	} else if p.flushes() && !slices.Contains(c.unflushed, p) {
		c.unflushed = append(c.unflushed, p)
	}
	p.passing = true
	p.step(now)
	p.passing = false
	// Also where the news was listed before: its courier may be stuck.
	for i := range p.lines {
		if l := &p.lines[i]; l.urgent {
			l.session.alert(c)
		}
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
	c.load, c.sessions, c.unflushed = 0, c.sessions[:0], c.unflushed[:0]
}
