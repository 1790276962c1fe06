package replica

import (
	"io"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const (
	maxFetches = 4096 // in one request
	// The flushes for a response of up to smallResponse start together, at its end. In
	// a longer one, the disk can work while the rest arrives.
	smallResponse = 256 << 10
)

// fetcherConn is one connection of a fetcher. The goroutine that receives also flushes a small
// response and sends the request that follows it, so steady copying wakes no other. A
// second goroutine sends what comes up while the first is waiting.
type fetcherConn struct {
	*fetcher
	conn        *wire.Duplex
	version     version
	brokerEpoch int64

	sending   vfs.Mutex
	request   []byte
	fetching  []*follower
	lastSent  int32     // its correlation id
	parked    bool      // the leader may respond to it, or its response is yet to be read
	responses int64     // how many have been read
	arrived   time.Time // when the last began to be

	// These belong to the receiver.
	header    [maxFetchResponseSize]byte
	payload   []byte
	unflushed []*Partition // those in the response whose flush is yet to start
	extended  time.Time    // when the deadlines were last put off
}

// sendDue sends all that is due. With nothing due it still sends a request if the leader holds none.
func (c *fetcherConn) sendDue() error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.send()
}

// sendAfter is sendDue after a response. In lockstep, only that to the latest request
// leaves the leader without one. A leader that streams needs a receipt for each.
func (c *fetcherConn) sendAfter(correlation int32, arrived time.Time) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.responses, c.arrived = c.responses+1, arrived
	c.parked = c.parked && c.version == lockstep && correlation != c.lastSent
	return c.send()
}

func (c *fetcherConn) send() error {
	err := c.conn.Finish()
	for more := true; more && err == nil; {
		more = c.beginRequest()
		err = c.conn.Finish()
	}
	return err
}

// trySend is sendDue for a goroutine that must not wait. It reports whether nothing is left to do.
func (c *fetcherConn) trySend() bool {
	if !c.sending.TryLock() {
		return false
	}
	defer c.sending.Unlock()
	return c.conn.Finished() && !c.beginRequest() && c.conn.Finished()
}

// beginRequest begins to send a request, if one is needed, and reports whether more is due than fits.
func (c *fetcherConn) beginRequest() (more bool) {
	h := c.requestHeader()
	c.request = h.appendTo(c.request[:0], c.version)
	more = c.collect()
	for _, f := range c.fetching {
		if req, ok := f.nextFetch(c); ok {
			c.request = req.appendTo(c.request, c.version)
		}
	}
	clear(c.fetching)
	if len(c.request) > c.version.headerSize() || !c.parked {
		c.lastSent, c.parked = c.conn.BeginSend(replicateKey, int16(c.version), c.request), true
	}
	return more
}

func (c *fetcherConn) requestHeader() requestHeader {
	r, now := &c.m.view.Load().config.Replication, time.Now()
	return requestHeader{
		broker: c.m.id, brokerEpoch: c.brokerEpoch,
		maxWait:  min(max(r.FetchWait, 10*time.Millisecond), r.SocketTimeout/4+time.Millisecond),
		maxBytes: max(r.FetchResponseMaxBytes, 1), partitionBytes: max(r.FetchMaxBytes, 1),
		throttleBytes: burstBytes(r.FollowerRate()),
		throttleDelay: c.m.followerThrottle.delay(r.FollowerRate(), now),
		receipt:       receipt{responses: c.responses, delay: now.Sub(c.arrived)},
	}
}

// collect adds the forgotten partitions to the request, and lists those to fetch
// after them. It reports whether there are more than fit.
func (c *fetcherConn) collect() (more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := min(len(c.forgotten), maxFetches)
	for _, id := range c.forgotten[:n] {
		c.request = (&fetchRequest{id: id}).appendTo(c.request, c.version)
	}
	c.forgotten = slices.Delete(c.forgotten, 0, n)
	n = min(len(c.due), maxFetches-n)
	c.fetching = c.fetching[:0]
	for _, f := range c.due[:n] {
		f.queued, c.fetching = false, append(c.fetching, f)
	}
	c.due = slices.Delete(c.due, 0, n)
	return len(c.forgotten)+len(c.due) > 0
}

// receive applies one response, and sends the request that follows it.
func (c *fetcherConn) receive() error {
	c.extendDeadlines()
	correlation, size, body, err := c.conn.Receive()
	if err != nil {
		return err
	}
	arrived := time.Now()
	if size == 0 {
		c.payload = nil // The leader is idle.
	}
	c.setReceiving(true)
	err = c.apply(body, size)
	if len(c.unflushed) > 0 {
		c.m.flusherOf(c.key.dir).flushInline(c.unflushed)
		clear(c.unflushed)
		c.unflushed = c.unflushed[:0]
	}
	if err != nil {
		return err
	}
	c.setReceiving(false)
	return c.sendAfter(correlation, arrived)
}

// apply applies a response, partition by partition as it arrives.
func (c *fetcherConn) apply(body io.Reader, size int) error {
	header := c.header[:c.version.fetchResponseSize()]
	for rest := size; rest > 0; {
		if _, err := io.ReadFull(body, header); err != nil {
			return err
		}
		resp, err := readFetchResponse(header, rest-len(header), c.version)
		if err != nil {
			return err
		}
		rest -= len(header) + resp.length
		c.payload = slices.Grow(c.payload[:0], resp.length)[:resp.length]
		if _, err := io.ReadFull(body, c.payload); err != nil {
			return err
		}
		if resp.flags&throttled != 0 {
			c.m.followerThrottle.spend(resp.length, c.m.view.Load().config.Replication.FollowerRate(), time.Now())
		}
		if p := c.m.lookup(resp.id); p != nil && p.receiveResponse(&resp, c.payload, size <= smallResponse) {
			c.unflushed = append(c.unflushed, p)
		}
		c.extendDeadlines()
	}
	return nil
}

func (c *fetcherConn) setReceiving(receiving bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.receiving = receiving; !receiving {
		c.heard = time.Now()
	}
}

// extendDeadlines gives the leader replica.socket.timeout.ms from about now.
func (c *fetcherConn) extendDeadlines() {
	timeout := c.m.view.Load().config.Replication.SocketTimeout
	if time.Since(c.extended) < timeout/8 {
		return
	}
	c.extended = time.Now()
	// If these fail, the connection is closed, and its next use says so.
	_ = c.conn.SetReadDeadline(c.extended.Add(timeout))
	_ = c.conn.SetWriteDeadline(c.extended.Add(timeout))
}
