package wire

import (
	"errors"
	"syscall"
	"time"
)

// outbox is a connection's requests whose replies have not left, oldest first.
// Conn.mu guards it.
type outbox struct {
	head, tail *Request
	// requests and bytes also count those whose replies are being written.
	requests, bytes int
	barrier         bool     // the newest request is not pipelined
	handling        *Request // the request whose handler is running
	writing         bool     // a goroutine has the right to write
	awaited         bool     // the connection's goroutine waits for progress
}

// shipment is the replies that share a write.
type shipment struct {
	response        *Response // nil if none of the requests has a reply
	requests, bytes int
}

// admits reports whether r may start.
func (o *outbox) admits(r *Request, limits *Limits) bool {
	return o.requests == 0 || r.pipelined && !o.barrier &&
		o.requests < limits.PipelinedRequests && o.bytes < limits.PipelinedBytes
}

func (o *outbox) push(r *Request) {
	if o.head == nil {
		o.head = r
	} else {
		o.tail.next = r
	}
	o.tail, o.handling, o.barrier = r, r, !r.pipelined
	o.requests++
	o.bytes += r.size
}

func (o *outbox) ready() bool {
	return o.head != nil && o.head.answered && o.head != o.handling
}

// take removes the replies that are ready.
func (o *outbox) take() shipment {
	var s shipment
	for o.ready() {
		r := o.head
		switch {
		case s.response == nil:
			s.response = r.response
		case r.response != nil:
			s.response.absorb(r.response)
		}
		s.requests++
		s.bytes += r.size
		o.head = r.next
		r.retire()
	}
	if o.head == nil {
		o.tail = nil
	}
	return s
}

// abandon empties the outbox, and returns the replies that it held.
func (o *outbox) abandon() []*Response {
	var unsent []*Response
	for r := o.head; r != nil; r = r.next {
		if r.response != nil {
			unsent = append(unsent, r.response)
		}
	}
	o.head, o.tail = nil, nil
	return unsent
}

// answer queues resp, which may be nil, and sees to it that it leaves.
func (c *Conn) answer(r *Request, resp *Response) {
	if c.server.answered != nil {
		c.server.answered(r.Key, time.Since(c.opened)-r.arrived)
	}
	c.mu.Lock()
	if c.closed || r.answered {
		c.mu.Unlock()
		if resp != nil {
			resp.Release()
		}
		return
	}
	r.answered, r.response = true, resp
	o := &c.out
	if o.writing || r == o.handling || !o.ready() {
		c.mu.Unlock() // Whoever is writing or handling, or answers the head, will send it.
		return
	}
	o.writing = true
	s := o.take()
	c.mu.Unlock()
	c.writeWithoutBlocking(s)
}

// flush writes the replies that are ready, unless another goroutine is at it.
func (c *Conn) flush() {
	c.mu.Lock()
	if c.closed || c.out.writing || !c.out.ready() {
		c.mu.Unlock()
		return
	}
	c.out.writing = true
	s := c.out.take()
	c.mu.Unlock()
	c.write(s)
}

// write sends s and whatever becomes ready meanwhile. Its caller has the right
// to write, and gives it up by this call.
func (c *Conn) write(s shipment) {
	for more := true; more; s, more = c.shipped(s) {
		if s.response != nil {
			c.send(s.response)
		}
	}
}

func (c *Conn) send(resp *Response) {
	if size := cap(resp.Buf); size > largeReply && !c.exempt.Load() {
		c.server.unread.add(c, size)
		defer c.server.unread.remove(c)
	}
	// A peer that has gone may have sent writes with acks=0 first. Reading serves
	// those, and then meets the end of the stream.
	if err := c.sock.send(resp, c.touch); err != nil && !peerClosed(err) {
		c.fail(err)
	}
}

func peerClosed(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}

// writeWithoutBlocking is write for a goroutine that must wait for neither the
// peer nor the disk. It leaves to a new goroutine what the socket does not take.
func (c *Conn) writeWithoutBlocking(s shipment) {
	for more := true; more; s, more = c.shipped(s) {
		if s.response != nil && !c.sock.trySend(s.response) && c.handOver(s) {
			return
		}
	}
}

// handOver starts a goroutine to write s. The connection's own goroutine is
// counted as running until it is closed, so the server cannot be done waiting.
func (c *Conn) handOver(s shipment) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.server.running.Go(func() { c.write(s) })
	}
	return !c.closed
}

// shipped retires s. It returns the next shipment, or gives up the right to
// write.
func (c *Conn) shipped(s shipment) (next shipment, more bool) {
	if s.response != nil {
		s.response.Release()
		c.touch()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &c.out
	o.requests -= s.requests
	o.bytes -= s.bytes
	if o.awaited {
		select {
		case c.progress <- struct{}{}:
		default:
		}
	}
	if o.writing = !c.closed && o.ready(); !o.writing {
		return shipment{}, false
	}
	return o.take(), true
}
