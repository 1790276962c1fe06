package memnet

import (
	"context"
	"net"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// dialTimeout is when Linux gives up on an unanswered dial.
const dialTimeout = 127 * time.Second

type addr struct {
	host string
	port int
}

func (addr) Network() string  { return "tcp" }
func (a addr) String() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

// Host is one process's view of the network. It is a wire.Network.
type Host struct {
	net  *Net
	name string
	dead bool
}

// Host returns a new view from the named host. Its addresses are "name:port".
// Take a new view for each life of a process, as Kill is final.
func (n *Net) Host(name string) *Host { return &Host{net: n, name: name} }

// Kill closes the view's sockets as the kernel does for a dead process, and
// fails its later calls. A pause of the host ends. For a loss of power, where
// peers hear nothing, isolate the host first.
func (h *Host) Kill() {
	n := h.net
	n.edit(func() {
		h.dead = true
		delete(n.paused, h.name)
		for _, l := range n.listeners {
			if l.host == h {
				l.close()
			}
		}
		for c := range n.conns {
			if c.host == h {
				c.close()
			}
		}
	})
}

// resolve parses an address. The usual names for "this machine" mean this host.
func (h *Host) resolve(address string) (addr, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return addr{}, err
	}
	switch host {
	case "", "0.0.0.0", "::", "localhost", "127.0.0.1", "::1":
		host = h.name
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	return addr{host, int(port)}, err
}

// freePort returns an address on which nothing listens.
func (h *Host) freePort() addr {
	for {
		h.net.lastPort = 32768 + (h.net.lastPort+1)%32768
		if a := (addr{h.name, h.net.lastPort}); h.net.listeners[a] == nil {
			return a
		}
	}
}

// Listen listens on one of the host's ports; port 0 picks a free one.
func (h *Host) Listen(address string) (net.Listener, error) {
	n := h.net
	n.mu.Lock()
	defer n.mu.Unlock()
	a, err := h.resolve(address)
	switch {
	case err != nil:
	case h.dead:
		err = net.ErrClosed
	case a.host != h.name:
		err = syscall.EADDRNOTAVAIL
	case n.listeners[a] != nil:
		err = syscall.EADDRINUSE
	case a.port == 0:
		a = h.freePort()
	}
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Addr: a, Err: err}
	}
	l := &listener{host: h, addr: a}
	l.changed.L = &n.mu
	n.listeners[a] = l
	return l, nil
}

// Dial connects to an address, which takes one round trip. It is refused if
// nothing listens there.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	n := h.net
	defer context.AfterFunc(ctx, n.changed.ring)()
	n.mu.Lock()
	defer n.mu.Unlock()
	a, err := h.resolve(address)
	if err == nil {
		err = h.reach(ctx, route{h.name, a.host})
	}
	l := n.listeners[a]
	if err == nil && l == nil {
		err = syscall.ECONNREFUSED
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: a, Err: err}
	}
	out, in := newPipe(n, route{h.name, a.host}), newPipe(n, route{a.host, h.name})
	client := &conn{host: h, local: h.freePort(), remote: a, in: in, out: out}
	server := &conn{host: l.host, local: a, remote: client.local, in: out, out: in}
	n.conns[client], n.conns[server] = struct{}{}, struct{}{}
	l.backlog = append(l.backlog, server)
	l.changed.Signal()
	return client, nil
}

// reach waits for a round trip over r.
func (h *Host) reach(ctx context.Context, r route) error {
	n := h.net
	giveUp := time.Now().Add(dialTimeout)
	answer := time.Now().Add(n.links[r].delay + n.links[r.reverse()].delay)
	for {
		switch {
		case h.dead:
			return net.ErrClosed
		case ctx.Err() != nil:
			return ctx.Err()
		case !passed(answer):
			n.changed.waitUntil(answer)
		case !n.blocked(r) && !n.blocked(r.reverse()) && !n.paused[h.name]:
			return nil
		case passed(giveUp):
			return os.ErrDeadlineExceeded
		default:
			n.changed.waitUntil(giveUp)
		}
	}
}

type listener struct {
	host    *Host
	addr    addr
	changed sync.Cond
	backlog []*conn
	closed  bool
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	n := l.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for !l.closed {
		if len(l.backlog) > 0 && !n.paused[l.host.name] {
			c := l.backlog[0]
			l.backlog = l.backlog[1:]
			return c, nil
		}
		l.changed.Wait()
	}
	return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.addr, Err: net.ErrClosed}
}

func (l *listener) Close() error {
	l.host.net.mu.Lock()
	defer l.host.net.mu.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	if l.closed {
		return
	}
	for _, c := range l.backlog {
		c.close()
	}
	l.closed, l.backlog = true, nil
	delete(l.host.net.listeners, l.addr)
	l.changed.Broadcast()
}
