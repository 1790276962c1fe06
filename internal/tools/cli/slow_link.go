package cli

import (
	"net"
	"slices"
	"sync"
	"time"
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
