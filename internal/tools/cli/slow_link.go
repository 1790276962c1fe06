package cli

import (
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// writePiece is how much must be written within a timeout.
const writePiece = 32 << 10

// slowLinkConn turns a connection's deadlines into limits on silence. The client allows
// a fixed time for a whole request or reply, and would repeat for ever one that is too
// large for the link.
type slowLinkConn struct {
	net.Conn
	read, write slidingDeadline
}

func allowSlowLink(conn net.Conn) net.Conn {
	return &slowLinkConn{Conn: conn, read: slidingDeadline{apply: conn.SetReadDeadline}, write: slidingDeadline{apply: conn.SetWriteDeadline}}
}

func (c *slowLinkConn) SetReadDeadline(t time.Time) error  { return c.read.set(t) }
func (c *slowLinkConn) SetWriteDeadline(t time.Time) error { return c.write.set(t) }

func (c *slowLinkConn) SetDeadline(t time.Time) error {
	if err := c.read.set(t); err != nil {
		return err
	}
	return c.write.set(t)
}

func (c *slowLinkConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.read.extend()
	}
	return n, err
}

func (c *slowLinkConn) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, writePiece) {
		n, err := c.Conn.Write(piece)
		if written += n; err != nil {
			return written, err
		}
		c.write.extend()
	}
	return written, nil
}

type slidingDeadline struct {
	apply func(time.Time) error

	mu sync.Mutex
	// timeout is not positive if there is no deadline, or if one was set in the past to interrupt a call.
	timeout time.Duration
}

func (d *slidingDeadline) set(t time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.timeout = time.Until(t)
	return d.apply(t)
}

func (d *slidingDeadline) extend() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timeout > 0 {
		_ = d.apply(time.Now().Add(d.timeout)) // It fails only on a closed connection, whose next call fails too.
	}
}

const (
	minSendWindow, maxSendWindow = 64 << 10, 1 << 30
	// recordOverhead is about what a record takes in a batch, beside its content.
	recordOverhead = 10
)

// sendWindow bounds the bytes that a producer reads ahead of their delivery. A record's
// delivery timeout runs while it waits in the buffer, which a file fills at once. So the window
// starts small, and grows to what the last one shows can be delivered in a sixth of that time.
type sendWindow struct {
	deliveryTimeout time.Duration // zero for none
	size, used      int
	opened          time.Time
}

// add reports whether all that was sent must be delivered before more is read.
func (w *sendWindow) add(r *kgo.Record, now time.Time) (full bool) {
	if w.used == 0 {
		w.opened = now
	}
	w.used += recordOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		w.used += len(h.Key) + len(h.Value)
	}
	return w.deliveryTimeout > 0 && w.used >= w.size
}

func (w *sendWindow) delivered(now time.Time) {
	const maxGrowth = 4
	growth := min(maxGrowth, w.deliveryTimeout.Seconds()/6/max(now.Sub(w.opened), time.Nanosecond).Seconds())
	w.size, w.used = int(min(max(float64(w.used)*growth, minSendWindow), maxSendWindow)), 0
}
