package replica

import (
	"io"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/lock"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

const maxAsks = 4096 // in one request

// link is one connection of a fetcher. The goroutine that receives also sends
// the request that follows each reply, so steady copying wakes no other. A
// second goroutine sends what comes up while the first is waiting.
type link struct {
	*fetcher
	conn        *wire.Duplex
	brokerEpoch int64

	sending  lock.Mutex
	request  []byte
	asking   []*Partition
	lastSent int32 // its correlation id
	parked   bool  // the leader holds it, or its reply is yet to be read

	// These belong to the receiver.
	header   [answerSize]byte
	batches  []byte
	extended time.Time // when the deadlines were last put off
}

// send sends all that is due. With nothing due it still sends a request if the
// leader holds none. After a reply, answered is its correlation id.
func (l *link) send(answered *int32) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	if answered != nil && *answered == l.lastSent {
		l.parked = false
	}
	for more := true; more; {
		t := l.terms()
		l.request = t.appendTo(l.request[:0])
		more = l.collect()
		for _, p := range l.asking {
			if a, ok := p.nextAsk(l.fetcher); ok {
				l.request = a.appendTo(l.request)
			}
		}
		clear(l.asking)
		if len(l.request) == termsSize && l.parked {
			continue
		}
		var err error
		if l.lastSent, err = l.conn.Send(replicateKey, replicateVersion, l.request); err != nil {
			return err
		}
		l.parked = true
	}
	return nil
}

func (l *link) terms() terms {
	r := &l.m.view.Load().config.Replication
	t := terms{
		broker: l.m.id, brokerEpoch: l.brokerEpoch,
		maxWait:  min(max(r.FetchWait, 10*time.Millisecond), r.SocketTimeout/4+time.Millisecond),
		maxBytes: max(r.FetchResponseMaxBytes, 1), partitionBytes: max(r.FetchMaxBytes, 1),
		throttleBytes: portion(r.FollowerThrottle),
	}
	t.throttleDelay = l.m.receiving.delay(r.FollowerThrottle, time.Now())
	return t
}

// collect adds withdrawals to the request and lists the partitions to ask for
// after them. It reports whether there are more than fit.
func (l *link) collect() (more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(len(l.withdrawn), maxAsks)
	for _, id := range l.withdrawn[:n] {
		l.request = (&ask{id: id}).appendTo(l.request)
	}
	l.withdrawn = slices.Delete(l.withdrawn, 0, n)
	n = min(len(l.due), maxAsks-n)
	l.asking = l.asking[:0]
	for _, m := range l.due[:n] {
		m.due, l.asking = false, append(l.asking, m.p)
	}
	l.due = slices.Delete(l.due, 0, n)
	return len(l.withdrawn)+len(l.due) > 0
}

// receive applies one reply, partition by partition as it arrives.
func (l *link) receive() error {
	l.extendDeadlines()
	correlation, rest, body, err := l.conn.Receive()
	if err != nil {
		return err
	}
	if rest == 0 {
		l.batches = nil // The leader is idle.
	}
	l.setReceiving(true)
	for rest > 0 {
		if _, err := io.ReadFull(body, l.header[:]); err != nil {
			return err
		}
		a, err := readAnswer(&l.header, rest-answerSize)
		if err != nil {
			return err
		}
		rest -= answerSize + a.length
		l.batches = slices.Grow(l.batches[:0], a.length)[:a.length]
		if _, err := io.ReadFull(body, l.batches); err != nil {
			return err
		}
		if a.flags&throttled != 0 {
			l.m.receiving.spend(a.length, l.m.view.Load().config.Replication.FollowerThrottle, time.Now())
		}
		if p := l.m.lookup(a.id); p != nil {
			p.receive(&a, l.batches)
		}
		l.extendDeadlines()
	}
	l.setReceiving(false)
	return l.send(&correlation)
}

func (l *link) setReceiving(receiving bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.receiving = receiving; !receiving {
		l.heard = time.Now()
	}
}

// extendDeadlines gives the leader replica.socket.timeout.ms from about now.
func (l *link) extendDeadlines() {
	timeout := l.m.view.Load().config.Replication.SocketTimeout
	if time.Since(l.extended) < timeout/8 {
		return
	}
	l.extended = time.Now()
	// If these fail, the connection is closed, and its next use says so.
	_ = l.conn.SetReadDeadline(l.extended.Add(timeout))
	_ = l.conn.SetWriteDeadline(l.extended.Add(timeout))
}
