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
	header   [maxFetchResponseSize]byte
	payload  []byte
	extended time.Time // when the deadlines were last put off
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
	for more := true; more; {
		h := c.requestHeader()
		c.request = h.appendTo(c.request[:0], c.version)
		more = c.collect()
		for _, f := range c.fetching {
			if req, ok := f.nextFetch(c); ok {
				c.request = req.appendTo(c.request, c.version)
			}
		}
		clear(c.fetching)
		if len(c.request) == c.version.headerSize() && c.parked {
			continue
		}
		var err error
		if c.lastSent, err = c.conn.Send(replicateKey, int16(c.version), c.request); err != nil {
			return err
		}
		c.parked = true
	}
	return nil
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

// receive applies one response, partition by partition as it arrives.
func (c *fetcherConn) receive() error {
	c.extendDeadlines()
	correlation, rest, body, err := c.conn.Receive()
	if err != nil {
		return err
	}
	arrived, header := time.Now(), c.header[:c.version.fetchResponseSize()]
	if rest == 0 {
		c.payload = nil // The leader is idle.
	}
	c.setReceiving(true)
	for rest > 0 {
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
		if p := c.m.lookup(resp.id); p != nil {
			p.receiveResponse(&resp, c.payload)
		}
		c.extendDeadlines()
	}
	c.setReceiving(false)
	return c.sendAfter(correlation, arrived)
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
