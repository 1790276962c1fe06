package wire

import (
	"errors"
	"slices"
	"sync"
)

// largeReply is the size above which a reply's memory is counted. Below it, the
// kernel's buffers for the same connection cost more.
const largeReply = 1 << 20

var errUnread = errors.New("it left a large reply unread while the node was short of memory for replies")

// replyBudget bounds the memory in large replies that are being written. They exist
// already, so nothing is gained by waiting: the oldest are closed.
type replyBudget struct {
	limit int

	mu      sync.Mutex
	bytes   int
	writers []unreadReply // oldest first
}

type unreadReply struct {
	conn  *Conn
	bytes int
}

func (b *replyBudget) add(c *Conn, bytes int) {
	var evicted []*Conn
	b.mu.Lock()
	for b.bytes += bytes; b.bytes > b.limit && len(b.writers) > 0; b.writers = b.writers[1:] {
		b.bytes -= b.writers[0].bytes
		evicted = append(evicted, b.writers[0].conn)
	}
	b.writers = append(b.writers, unreadReply{c, bytes})
	b.mu.Unlock()
	for _, old := range evicted {
		old.Close(errUnread)
	}
}

func (b *replyBudget) remove(c *Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.writers, func(e unreadReply) bool { return e.conn == c }); i >= 0 {
		b.bytes -= b.writers[i].bytes
		b.writers = slices.Delete(b.writers, i, i+1)
	}
}
