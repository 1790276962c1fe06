package wire

import (
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
)

// serve is the connection's goroutine.
func (c *Conn) serve(opts ListenerOptions) {
	defer c.end()
	c.anonymous.Store(opts.TLS != nil || opts.Authenticate)
	c.expire()
	c.sock.setBuffers(c.server.limits.SendBuffer, c.server.limits.ReceiveBuffer)
	if opts.TLS != nil {
		var err error
		if c.TLS, err = c.sock.acceptTLS(opts.TLS); err != nil {
			if _, refused := errors.AsType[closeReason](err); refused && c.server.handshakeFailed != nil {
				c.server.handshakeFailed(c.Listener, Host(c.RemoteAddr), err)
			}
			c.fail(err)
			return
		}
		c.anonymous.Store(opts.Authenticate)
	}
	var clientID string
	for !c.finishing.Load() {
		r, err := c.nextRequest(clientID)
		if err != nil {
			c.fail(err)
			return
		}
		clientID = r.ClientID
		c.handle(r)
	}
	c.await(func() bool { return c.out.requests == 0 })
}

// nextRequest reads a request and waits for its turn.
func (c *Conn) nextRequest(clientID string) (*Request, error) {
	if !c.in.hasFrame() {
		c.endBurst()
	}
	if !c.awaitUnmuted() { // Better to wait now than with a request in memory.
		return nil, net.ErrClosed
	}
	limit := c.server.limits.RequestBytes
	if c.anonymous.Load() {
		limit = min(limit, c.server.limits.AnonymousBytes)
	}
	frame, err := c.in.peek(limit)
	if err != nil {
		return nil, err
	}
	c.touch()
	r := requests.Get().(*Request)
	*r = Request{Key: TokenKey, ClientID: clientID, Body: frame, Conn: c, size: len(frame)}
	if !c.expectToken.Swap(false) {
		if err := c.server.flexibleVersions.parse(r, frame); err != nil {
			return nil, closeReason(err.Error())
		}
	}
	if c.server.answered != nil {
		r.arrived = time.Since(c.opened)
	}
	r.pipelined = c.server.pipelined(r.Key)
	if !r.pipelined {
		c.endBurst()
		c.in.compact()
	}
	if !c.await(func() bool { return c.out.admits(r, &c.server.limits) }) || !c.awaitUnmuted() {
		return nil, net.ErrClosed
	}
	end := lengthSize + r.size
	r.Body = c.in.unread()[end-len(r.Body) : end : end] // compact may have moved it
	return r, nil
}

// endBurst does what was put off while requests kept coming. It comes before every wait.
func (c *Conn) endBurst() {
	if f := c.afterBurst; f != nil {
		c.afterBurst = nil
		f()
	}
	c.flush()
}

// await waits until ready, which runs under mu, holds. It returns false if the
// connection closes first.
func (c *Conn) await(ready func() bool) bool {
	check := func() (done, open bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.out.awaited = !c.closed && !ready()
		return !c.out.awaited, !c.closed
	}
	if done, open := check(); done {
		return open
	}
	c.endBurst()
	c.in.compact()
	c.watcher.begin(c.in.unread())
	defer c.watcher.end()
	for {
		if done, open := check(); done {
			return open
		}
		select {
		case <-c.progress:
		case <-c.ctx.Done():
		}
	}
}

func (c *Conn) awaitUnmuted() bool {
	for {
		until := c.mutedUntil.Load()
		if until == 0 {
			return true
		}
		if left := time.Duration(until) - time.Since(c.opened); left > 0 {
			c.endBurst()
			c.in.compact()
			if wait.Sleep(c.ctx, left) != nil {
				return false
			}
		}
		c.mutedUntil.CompareAndSwap(until, 0)
	}
}

func (c *Conn) handle(r *Request) {
	c.mu.Lock()
	c.out.push(r)
	c.mu.Unlock()
	barrier := !r.pipelined
	if barrier {
		c.watcher.begin(c.in.unread()[lengthSize+r.size:])
	} else if c.in.budget != nil {
		// Unlike a long poll, this handler waits for nothing that a peer decides.
		c.in.budget.stopStallTimer(c)
	}
	c.runHandler(r)
	c.in.discard(r.size)
	r.Body = nil // or a request that waits would keep the buffer from the collector
	c.mu.Lock()
	c.out.handling = nil
	c.mu.Unlock()
	if barrier {
		c.flush()
		c.watcher.end()
	}
}

func (c *Conn) runHandler(r *Request) {
	defer func() {
		if p := recover(); p != nil {
			c.server.log.Error("A request's handler panicked, so its connection was closed. Please report this as a bug.",
				"key", r.Key, "version", r.Version, "peer", c.RemoteAddr, "panic", fmt.Sprint(p), "stack", string(debug.Stack()))
			c.Close(nil)
		}
	}()
	c.server.handler(r)
}

// read fills some of p, of which the peer owes at least due bytes.
func (c *Conn) read(p []byte, due int) (int, error) {
	switch {
	case c.watcher.holdsBytes():
		return c.watcher.take(p), nil
	case c.ctx.Err() != nil:
		return 0, net.ErrClosed
	case due > bulk && c.sock.raw != nil:
		return c.sock.raw.readBulk(p, due)
	}
	return c.sock.Read(p)
}

// end frees all that the connection holds.
func (c *Conn) end() {
	c.Close(nil)
	c.endBurst()
	c.server.closeConn(c.sock.plain)
	c.watcher.stop()
	c.in.release()

	c.mu.Lock()
	if c.expiry != nil {
		c.expiry.Stop()
	}
	unsent := c.out.abandon()
	callbacks := c.onClose
	c.onClose, c.ended = nil, true
	c.mu.Unlock()

	for _, resp := range unsent {
		resp.Release()
	}
	for _, f := range callbacks {
		f()
	}
	c.server.forget(c)
}
