package faultnet

import (
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

type listener struct {
	net.Listener
	host *Host
}

func (l *listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := l.host.wrap(inner)
	return accepted{c}, l.host.track(c)
}

// conn is a connection that stands still while its node is paused.
type conn struct {
	net.Conn
	host   *Host
	closed chan struct{}
	once   sync.Once
}

func (h *Host) wrap(inner net.Conn) *conn {
	return &conn{Conn: inner, host: h, closed: make(chan struct{})}
}

// awaitUnpaused waits out a pause, and reports false if the connection closed meanwhile.
func (c *conn) awaitUnpaused() bool {
	return c.host.network.await(c.closed, func(f *faults) bool { return !f.paused[c.host.id] })
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.awaitUnpaused() {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	if !c.awaitUnpaused() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.once.Do(func() { close(c.closed) })
	c.host.forget(c)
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

// mayReply is like awaitUnpaused, and marks a reply that is about to cross a cut as
// lost. The far end cannot do that alone: it may not read until the cut has healed.
func (a accepted) mayReply() bool {
	if !a.awaitUnpaused() {
		return false
	}
	if network := a.host.network; len(network.faults.Load().isolated) > 0 {
		if far, ok := network.dialed.Load(routeOf(a.RemoteAddr(), a.LocalAddr())); ok {
			far.(*dialed).drop()
		}
	}
	return true
}

// SetLinger lets a node that is killed reset its connections, as a process does.
func (a accepted) SetLinger(seconds int) error { return a.Conn.(*net.TCPConn).SetLinger(seconds) }

func (a accepted) SyscallConn() (syscall.RawConn, error) {
	raw, err := a.Conn.(syscall.Conn).SyscallConn()
	return pausableRaw{raw, a}, err
}

type pausableRaw struct {
	syscall.RawConn
	conn accepted
}

func (r pausableRaw) Read(f func(uintptr) bool) error {
	return r.RawConn.Read(func(fd uintptr) bool { return r.conn.awaitUnpaused() && f(fd) })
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
	d.host.network.dialed.CompareAndDelete(d.route, d)
	return d.conn.Close()
}

// drop reports whether bytes that are passing now get lost.
func (d *dialed) drop() bool {
	if d.host.network.faults.Load().cut(d.host.id, d.to) && !d.lost.Swap(true) {
		go func() { // ends when the connection does, at the latest
			d.host.network.await(d.closed, func(f *faults) bool { return !f.cut(d.host.id, d.to) })
			_ = d.Close()
		}()
	}
	return d.lost.Load()
}

func (d *dialed) Read(p []byte) (int, error) {
	for {
		n, err := d.conn.Read(p)
		if n == 0 || !d.drop() {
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
	if d.drop() {
		return len(p), nil
	}
	return d.conn.Write(p)
}
