package local

import (
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

type listener struct {
	net.Listener
	plug *plug
}

func (l *listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := l.plug.wrap(inner)
	return accepted{c}, l.plug.track(c)
}

// conn is a connection that stands still while its node is paused.
type conn struct {
	net.Conn
	plug   *plug
	closed chan struct{}
	once   sync.Once
}

func (p *plug) wrap(inner net.Conn) *conn {
	return &conn{Conn: inner, plug: p, closed: make(chan struct{})}
}

// awake waits out a pause, and reports false if the connection closed meanwhile.
func (c *conn) awake() bool {
	return c.plug.board.await(c.closed, func(f *faults) bool { return !f.paused[c.plug.id] })
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.awake() {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	if !c.awake() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.once.Do(func() { close(c.closed) })
	c.plug.forget(c)
	return c.Conn.Close()
}

// accepted exposes its socket, so that replies still leave by sendfile.
type accepted struct{ *conn }

func (a accepted) Write(p []byte) (int, error) {
	if !a.mayReply() {
		return 0, net.ErrClosed
	}
	return a.Conn.Write(p)
}

// mayReply is like awake, and dooms a reply that is about to cross a cut. The far
// end cannot judge that alone: it may not read until the cut has healed.
func (a accepted) mayReply() bool {
	if !a.awake() {
		return false
	}
	if board := a.plug.board; len(board.faults.Load().isolated) > 0 {
		if far, ok := board.dialed.Load(routeOf(a.RemoteAddr(), a.LocalAddr())); ok {
			far.(*dialed).swallow()
		}
	}
	return true
}

func (a accepted) SyscallConn() (syscall.RawConn, error) {
	raw, err := a.Conn.(syscall.Conn).SyscallConn()
	return pausableRaw{raw, a}, err
}

type pausableRaw struct {
	syscall.RawConn
	conn accepted
}

func (r pausableRaw) Read(f func(uintptr) bool) error {
	return r.RawConn.Read(func(fd uintptr) bool { return r.conn.awake() && f(fd) })
}

func (r pausableRaw) Write(f func(uintptr) bool) error {
	return r.RawConn.Write(func(fd uintptr) bool { return r.conn.mayReply() && f(fd) })
}

// dialed is a connection to another node. Across a cut its bytes vanish in both
// directions, and once the cut heals, a connection that lost any is reset.
type dialed struct {
	*conn
	to    int32
	route route
	lost  atomic.Bool
}

// route names a connection in a way that both of its ends can work out.
type route struct{ from, to string }

func routeOf(from, to net.Addr) route { return route{from.String(), to.String()} }

func (d *dialed) Close() error {
	d.plug.board.dialed.CompareAndDelete(d.route, d)
	return d.conn.Close()
}

// swallow reports whether bytes that are passing now get lost.
func (d *dialed) swallow() bool {
	if d.plug.board.faults.Load().cut(d.plug.id, d.to) && !d.lost.Swap(true) {
		go func() { // ends when the connection does, at the latest
			d.plug.board.await(d.closed, func(f *faults) bool { return !f.cut(d.plug.id, d.to) })
			_ = d.Close()
		}()
	}
	return d.lost.Load()
}

func (d *dialed) Read(p []byte) (int, error) {
	for {
		n, err := d.conn.Read(p)
		if n == 0 || !d.swallow() {
			return n, err
		}
	}
}

func (d *dialed) Write(p []byte) (int, error) {
	select {
	case <-d.closed:
		return 0, net.ErrClosed
	default:
	}
	if d.swallow() {
		return len(p), nil
	}
	return d.conn.Write(p)
}
