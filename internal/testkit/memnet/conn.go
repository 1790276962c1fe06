package memnet

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// conn is one end of a connection.
type conn struct {
	host          *Host
	local, remote addr
	in, out       *pipe

	closed                      bool
	writing                     bool // a Write is in progress, and others must not interleave
	readDeadline, writeDeadline time.Time
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) fail(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.local, Addr: c.remote, Err: err}
}

func (c *conn) paused() bool { return c.host.net.paused[c.host.name] }

func (c *conn) Read(b []byte) (int, error) {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	for {
		next := c.in.deliver()
		switch {
		case c.closed:
			return 0, c.fail("read", net.ErrClosed)
		case passed(c.readDeadline):
			return 0, c.fail("read", os.ErrDeadlineExceeded)
		case c.paused():
		case c.in.reset:
			return 0, c.fail("read", syscall.ECONNRESET)
		case c.in.arrived > 0 || len(b) == 0:
			return c.in.receive(b), nil
		case c.in.ended:
			return 0, io.EOF
		}
		c.in.changed.waitUntil(earlier(next, c.readDeadline))
	}
}

// writable returns the error that a write meets now, and otherwise when the
// peer's close might next arrive.
func (c *conn) writable() (recheck time.Time, err error) {
	recheck = c.in.deliver()
	switch {
	case c.closed:
		err = net.ErrClosed
	case passed(c.writeDeadline):
		err = os.ErrDeadlineExceeded
	case c.paused():
	case c.out.reset:
		err = syscall.ECONNRESET
	case c.in.ended:
		err = syscall.EPIPE
	}
	return recheck, err
}

func (c *conn) Write(b []byte) (written int, err error) {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	for c.writing {
		c.out.changed.Wait()
	}
	c.writing = true
	defer func() { c.writing = false }()
	for waited := false; ; waited = true {
		recheck, err := c.writable()
		if err != nil {
			return written, c.fail("write", err)
		}
		if !c.paused() {
			written += c.out.send(b[written:])
		}
		if written == len(b) {
			return written, nil
		}
		if !waited {
			defer c.out.changed.Broadcast() // Only now can others come to wait their turn.
		}
		c.out.changed.waitUntil(earlier(recheck, c.writeDeadline))
	}
}

// TryWrite implements wire.TryWriter.
func (c *conn) TryWrite(b []byte) int {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	if _, err := c.writable(); err != nil || c.writing || c.paused() {
		return 0
	}
	return c.out.send(b)
}

func (c *conn) Close() error {
	c.locked(c.close)
	return nil
}

func (c *conn) close() {
	if !c.closed {
		c.closed = true
		c.out.launch(0)
		c.in.changed.Broadcast() // The peer may be waiting for room to write.
		delete(c.host.net.conns, c)
	}
}

func (c *conn) SetDeadline(t time.Time) error {
	c.locked(func() { c.readDeadline, c.writeDeadline = t, t })
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.locked(func() { c.readDeadline = t })
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.locked(func() { c.writeDeadline = t })
	return nil
}

// locked makes a change, and has all who wait on the connection look again.
func (c *conn) locked(change func()) {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	change()
	c.in.changed.Broadcast()
	c.out.changed.Broadcast()
}
