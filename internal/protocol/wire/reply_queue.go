package wire

import (
	"errors"
	"syscall"
	"time"
)

// replyQueue is a connection's requests whose replies have not left, oldest first.
// Conn.mu guards it.
type replyQueue struct {
	head, tail *Request
	// requests and bytes also count those whose replies are being written.
	requests, bytes int
	barrier         bool     // the newest request is not pipelined
	handling        *Request // the request whose handler is running
	writing         bool     // a goroutine has the right to write
	streamed        bool     // a Stream has that right for good
	awaited         bool     // the connection's goroutine waits for progress
}

// replyBatch holds the replies that share a write.
type replyBatch struct {
	response        *Response // nil if none of the requests has a reply
	requests, bytes int
}

// admits reports whether r may start.
func (o *replyQueue) admits(r *Request, limits *Limits) bool {
	return o.requests == 0 || r.pipelined && !o.barrier &&
		o.requests < limits.PipelinedRequests && o.bytes < limits.PipelinedBytes
}

func (o *replyQueue) push(r *Request) {
	if o.head == nil {
		o.head = r
	} else {
		o.tail.next = r
	}
	o.tail, o.handling, o.barrier = r, r, !r.pipelined
	o.requests++
	o.bytes += r.size
}

func (o *replyQueue) ready() bool {
	return o.head != nil && o.head.answered && o.head != o.handling
}

// take removes the replies that are ready.
func (o *replyQueue) take() replyBatch {
	var s replyBatch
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
		r.recycle()
	}
	if o.head == nil {
		o.tail = nil
	}
	return s
}

// abandon empties the queue, and returns the replies that it held.
func (o *replyQueue) abandon() []*Response {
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
	if refused := c.out.streamed && resp != nil; refused || c.closed || r.answered {
		c.mu.Unlock()
		if resp != nil {
			resp.Release()
		}
		if refused {
			c.Close(errStreamed)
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
func (c *Conn) write(s replyBatch) {
	for more := true; more; s, more = c.finishWrite(s) {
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
func (c *Conn) writeWithoutBlocking(s replyBatch) {
	for more := true; more; s, more = c.finishWrite(s) {
		if s.response != nil && !c.sock.trySend(s.response) && c.writeInBackground(s) {
			return
		}
	}
}

// writeInBackground starts a goroutine to write s. The connection's own goroutine is
// counted as running until it is closed, so the server cannot be done waiting.
func (c *Conn) writeInBackground(s replyBatch) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.server.running.Go(func() { c.write(s) })
	}
	return !c.closed
}

// finishWrite accounts for s. It returns the next batch, or gives up the right to
// write.
func (c *Conn) finishWrite(s replyBatch) (next replyBatch, more bool) {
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
		return replyBatch{}, false
	}
	return o.take(), true
}
