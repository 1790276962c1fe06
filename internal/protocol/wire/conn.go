package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// closeReason is why this node closed a connection, as opposed to a failure of the
// socket, which is not worth a line in the log.
type closeReason string

func (r closeReason) Error() string { return string(r) }

// Conn is one accepted connection. Its methods are safe for concurrent use.
type Conn struct {
	// Listener is the name of the listener that accepted it.
	Listener string
	// RemoteAddr is the peer's address.
	RemoteAddr net.Addr
	// TLS is the result of the handshake, or nil on a plain connection.
	TLS *tls.ConnectionState

	server  *Server
	sock    *socket
	ctx     context.Context
	cancel  context.CancelFunc
	in      reader
	watcher closeWatcher
	opened  time.Time
	// progress wakes the connection's goroutine when replies have left.
	progress   chan struct{}
	afterBurst func() // belongs to the connection's goroutine

	active      atomic.Int64 // when it last made progress, as a duration after opened
	mutedUntil  atomic.Int64 // likewise; zero when not muted
	anonymous   atomic.Bool  // the limits before authentication apply
	exempt      atomic.Bool
	expectToken atomic.Bool
	finishing   atomic.Bool

	mu      sync.Mutex
	closed  bool
	out     replyQueue
	expiry  *time.Timer
	values  []keyValue
	onClose []func()
	ended   bool // onClose has run
}

type keyValue struct{ key, value any }

// Context ends when the peer goes, the connection is closed or the server stops.
// That holds while a handler blocks too, unless its request, or one that has
// arrived behind it, is pipelined.
func (c *Conn) Context() context.Context { return c.ctx }

// Opened returns when the connection was accepted.
func (c *Conn) Opened() time.Time { return c.opened }

// Value returns what SetValue stored under key, or nil.
func (c *Conn) Value(key any) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, kv := range c.values {
		if kv.key == key {
			return kv.value
		}
	}
	return nil
}

// SetValue keeps a value for the life of the connection. As with a context, the
// key should be of a type that the caller owns.
func (c *Conn) SetValue(key, value any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, kv := range c.values {
		if kv.key == key {
			c.values[i].value = value
			return
		}
	}
	c.values = append(c.values, keyValue{key, value})
}

// OnClose has f called once the connection has closed and its last handler has
// returned. If that has already happened, it calls f itself.
func (c *Conn) OnClose(f func()) {
	c.mu.Lock()
	ended := c.ended
	if !ended {
		c.onClose = append(c.onClose, f)
	}
	c.mu.Unlock()
	if ended {
		f()
	}
}

// AfterBurst has f called once, on the connection's goroutine, as soon as that has
// no more pipelined requests at hand. So a burst of them can share some work.
// Call it from a pipelined handler; it replaces any f that is still to be called.
func (c *Conn) AfterBurst(f func()) { c.afterBurst = f }

// Authenticated lifts the limits of ListenerOptions.Authenticate.
func (c *Conn) Authenticated() { c.anonymous.Store(false) }

// Exempt frees the connection from the node's bound on request memory. It is for
// peers known to be nodes, whose traffic must flow for that memory to be freed.
func (c *Conn) Exempt() { c.exempt.Store(true) }

// ExpectToken makes the next frame a Request with Key TokenKey, whose reply has
// no header either. SASL works that way after a version 0 handshake. Call it
// from a handler.
func (c *Conn) ExpectToken() { c.expectToken.Store(true) }

// Mute starts no further request for d, to enforce a quota. Replies still leave.
func (c *Conn) Mute(d time.Duration) {
	until := int64(time.Since(c.opened) + d)
	for {
		old := c.mutedUntil.Load()
		if until <= old || c.mutedUntil.CompareAndSwap(old, until) {
			return
		}
	}
}

// CloseAfterReplies closes the connection once its replies have left. Call it from a
// handler; no later request is served. The reason is logged.
func (c *Conn) CloseAfterReplies(reason error) {
	c.finishing.Store(true)
	c.server.logClose(c.Listener, c.RemoteAddr, reason)
}

// Close closes the connection at once, without blocking. A reason that is not
// nil is logged.
func (c *Conn) Close(reason error) {
	c.mu.Lock()
	already := c.closed
	c.closed = true
	c.mu.Unlock()
	if already {
		return
	}
	if reason != nil {
		c.server.logClose(c.Listener, c.RemoteAddr, reason)
	}
	c.cancel()
	// Closing a socket waits for calls in progress, such as a sendfile from a
	// slow disk. So only interrupt them here, and let the connection's goroutine
	// do the waiting.
	c.sock.interrupt()
}

// fail closes the connection because of err, which may be the socket's own.
func (c *Conn) fail(err error) {
	if _, ours := errors.AsType[closeReason](err); !ours {
		err = nil
	}
	c.Close(err)
}

func (c *Conn) touch() { c.active.Store(int64(time.Since(c.opened))) }

// expire closes the connection if it has been idle or anonymous for too long,
// and otherwise sets its one timer for the next moment at which it could be.
func (c *Conn) expire() {
	limits, age := &c.server.limits, time.Since(c.opened)
	left := limits.IdleTime - (age - time.Duration(c.active.Load()))
	if left <= 0 {
		c.Close(nil)
		return
	}
	if c.anonymous.Load() {
		if left = min(left, limits.AuthenticationTime-age); left <= 0 {
			c.Close(closeReason("it did not authenticate within " + limits.AuthenticationTime.String()))
			return
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
	case c.expiry == nil:
		c.expiry = time.AfterFunc(left, c.expire)
	default:
		c.expiry.Reset(left)
	}
}
