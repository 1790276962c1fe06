package replica

import (
	"io"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const maxFetches = 4096 // in one request

// fetcherConn is one connection of a fetcher. The goroutine that receives also sends
// the request that follows each response, so steady copying wakes no other. A
// second goroutine sends what comes up while the first is waiting.
type fetcherConn struct {
	*fetcher
	conn        *wire.Duplex
	brokerEpoch int64

	sending  vfs.Mutex
	request  []byte
	fetching []*follower
	lastSent int32 // its correlation id
	parked   bool  // the leader holds it, or its response is yet to be read

	// These belong to the receiver.
	header   [fetchResponseSize]byte
	payload  []byte
	extended time.Time // when the deadlines were last put off
}

// send sends all that is due. With nothing due it still sends a request if the
// leader holds none. After a response, answered is its correlation id.
func (c *fetcherConn) send(answered *int32) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if answered != nil && *answered == c.lastSent {
		c.parked = false
	}
	for more := true; more; {
		h := c.requestHeader()
		c.request = h.appendTo(c.request[:0])
		more = c.collect()
		for _, f := range c.fetching {
			if req, ok := f.nextFetch(); ok {
				c.request = req.appendTo(c.request)
			}
		}
		clear(c.fetching)
		if len(c.request) == headerSize && c.parked {
			continue
		}
		var err error
		if c.lastSent, err = c.conn.Send(replicateKey, replicateVersion, c.request); err != nil {
			return err
		}
		c.parked = true
	}
	return nil
}

func (c *fetcherConn) requestHeader() requestHeader {
	r := &c.m.view.Load().config.Replication
	return requestHeader{
		broker: c.m.id, brokerEpoch: c.brokerEpoch,
		maxWait:  min(max(r.FetchWait, 10*time.Millisecond), r.SocketTimeout/4+time.Millisecond),
		maxBytes: max(r.FetchResponseMaxBytes, 1), partitionBytes: max(r.FetchMaxBytes, 1),
		throttleBytes: burstBytes(r.FollowerThrottle),
		throttleDelay: c.m.followerThrottle.delay(r.FollowerThrottle, time.Now()),
	}
}

// collect adds the forgotten partitions to the request, and lists those to fetch
// after them. It reports whether there are more than fit.
func (c *fetcherConn) collect() (more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := min(len(c.forgotten), maxFetches)
	for _, id := range c.forgotten[:n] {
		c.request = (&fetchRequest{id: id}).appendTo(c.request)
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

// receive applies one response, partition by partition as it arrives.
func (c *fetcherConn) receive() error {
	c.extendDeadlines()
	correlation, rest, body, err := c.conn.Receive()
	if err != nil {
		return err
	}
	if rest == 0 {
		c.payload = nil // The leader is idle.
	}
	c.setReceiving(true)
	for rest > 0 {
		if _, err := io.ReadFull(body, c.header[:]); err != nil {
			return err
		}
		resp, err := readFetchResponse(&c.header, rest-fetchResponseSize)
		if err != nil {
			return err
		}
		rest -= fetchResponseSize + resp.length
		c.payload = slices.Grow(c.payload[:0], resp.length)[:resp.length]
		if _, err := io.ReadFull(body, c.payload); err != nil {
			return err
		}
		if resp.flags&throttled != 0 {
			c.m.followerThrottle.spend(resp.length, c.m.view.Load().config.Replication.FollowerThrottle, time.Now())
		}
		if p := c.m.lookup(resp.id); p != nil {
			p.receiveResponse(&resp, c.payload)
		}
		c.extendDeadlines()
	}
	c.setReceiving(false)
	return c.send(&correlation)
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
