package replica

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// news tells whether there is anything to answer an ask with, and whether it is
// worth a round trip of its own. The high watermark is not, unless consumers
// read from followers.
func (p *Partition) news(l *line) (some, urgent bool) {
	if p.leader == nil || !l.open || l.standing == unheard {
		return false, false
	}
	a := &l.ask
	if l.standing != matched || a.End < p.leader.End() || a.Start < p.log.Start() || p.leader.Calls(l.session.broker) {
		return true, true
	}
	if a.highWatermark < p.leader.HighWatermark() {
		return true, p.m.view.Load().config.Replication.RackAwareReads
	}
	return a.merge(p.compaction) != a.compaction, false
}

// offer puts the partition on the session's list, if there is news for the line.
func (p *Partition) offer(l *line) {
	if l.urgent {
		return
	}
	switch some, urgent := p.news(l); {
	case urgent:
		l.urgent = true
		// What is not committed yet was just written, and is in the page cache.
		l.session.list(p, l.standing == matched && l.ask.End < p.leader.HighWatermark(), !p.passing)
	case some && !l.lazy:
		l.lazy = true
		l.session.listLazily(p)
	}
}

// replyBuilder is one reply in the making.
type replyBuilder struct {
	session       *session
	terms         terms
	throttleUntil time.Time
	response      *wire.Response

	throttledBytes int           // so far, of those that the follower throttles
	held           []*Partition  // by a throttle
	holdFor        time.Duration // until the first of those may go
}

// parcel is an answer, and the part of the log to send with it.
type parcel struct {
	answer
	from, to int64
	maxBytes int
	metered  bool // the bytes count against the leader's throttle
}

func (b *replyBuilder) add(p *Partition) {
	var out parcel
	if !p.prepare(b, &out) {
		return
	}
	if out.from >= out.to {
		var producers []byte
		if out.verdict == outOfRange || out.verdict == missedPurge {
			producers = p.log.ProducersBelow(out.start)
		}
		out.length = len(producers)
		b.response.Buf = append(out.appendTo(b.response.Buf), producers...)
		return
	}
	slice, err := p.log.Read(out.from, out.to, out.maxBytes, true)
	if slice.Length == 0 && !errors.Is(p.readFailed(err), kerr.OffsetOutOfRange) {
		out.verdict = unreadable
	}
	out.length = int(slice.Length)
	if slice.Length > 0 && slice.Epoch >= 0 {
		out.flags, out.diverging.Epoch = out.flags|oneEpoch, slice.Epoch
	}
	// No later batch is there to contradict a raised offset in the last one, so this does.
	out.gapsEnd = min(p.log.GapsEnd(), slice.Next)
	b.response.Buf = out.appendTo(b.response.Buf)
	b.response.Span(slice.Span)

	if out.flags&throttled != 0 {
		b.throttledBytes += out.length
	}
	if out.metered {
		b.session.m.sending.spend(out.length, b.session.m.view.Load().config.Replication.LeaderThrottle, time.Now())
	}
}

// prepare closes the session's ask and fills in its answer, unless there is no
// news after all, or a throttle holds the partition back.
func (p *Partition) prepare(b *replyBuilder, out *parcel) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.lines, func(l line) bool { return l.session == b.session })
	if i < 0 {
		return false
	}
	l := &p.lines[i]
	l.urgent, l.lazy = false, false
	if p.wantsTail(l) {
		*out = p.prepareTail(l, b.terms.partitionBytes)
		return true
	}
	if some, _ := p.news(l); !some {
		return false
	}
	out.answer = answer{
		id: p.id, serial: l.ask.serial, verdict: l.standing, diverging: l.diverging,
		highWatermark: p.leader.HighWatermark(), start: p.log.Start(), compaction: p.compaction,
	}
	if l.standing == matched {
		out.from, out.to, out.maxBytes = l.ask.End, p.leader.End(), b.terms.partitionBytes
	} else {
		out.gapsEnd = p.log.GapsEnd()
	}
	// Throttles never slow a follower that commits wait for.
	if out.from < out.to && !p.leader.InSync(b.session.broker) {
		out.flags = l.ask.flags & throttled
		out.metered = p.config.LeaderThrottled.Has(p.id.Index, p.m.id)
		if wait := b.throttle(out); wait > 0 {
			l.urgent, b.held = true, append(b.held, p)
			if b.holdFor == 0 || wait < b.holdFor {
				b.holdFor = wait
			}
			return false
		}
	}
	l.open, l.roll = false, p.leader.Roll()
	return true
}

// throttle cuts a parcel down to what the throttles allow, and returns how long
// it must wait.
func (b *replyBuilder) throttle(out *parcel) (wait time.Duration) {
	m, now := b.session.m, time.Now()
	if out.flags&throttled != 0 {
		wait = b.throttleUntil.Sub(now)
		if b.throttledBytes >= b.terms.throttleBytes {
			wait = throttleBurst / 2 // The next request will say how long.
		}
		out.maxBytes = min(out.maxBytes, b.terms.throttleBytes)
	}
	if out.metered {
		rate := m.view.Load().config.Replication.LeaderThrottle
		wait = max(wait, m.sending.delay(rate, now))
		out.maxBytes = min(out.maxBytes, portion(rate))
	}
	return wait
}
