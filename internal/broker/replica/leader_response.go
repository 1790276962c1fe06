package replica

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// hasUpdate reports whether there is anything to respond to a fetch with, and whether
// it is worth a round trip of its own. The high watermark is not, unless consumers
// read from followers.
func (l *leader) hasUpdate(r *remoteReplica) (some, urgent bool) {
	switch req := &r.fetch; {
	case !r.open || r.status == parked:
		return false, false
	case r.status != matched || req.End < l.isr.End() || req.Start < l.log.Start() || l.isr.OwesCheck(r.session.broker):
		return true, true
	case req.highWatermark < l.isr.HighWatermark():
		return true, l.m.view.Load().config.Replication.RackAwareReads
	default:
		return req.cleaned.merge(l.cleaned) != req.cleaned, false
	}
}

// maybeQueueResponse queues the partition in the follower's session, if there is an update for it.
func (l *leader) maybeQueueResponse(r *remoteReplica) {
	if r.urgent {
		return
	}
	switch some, urgent := l.hasUpdate(r); {
	case urgent:
		r.urgent = true
		// What is not committed yet was just written, and is in the page cache.
		r.session.addUrgent(l.self, r.status == matched && r.fetch.End < l.isr.HighWatermark(), !l.appending)
	case some && r.lazyUntil <= r.session.lazyRound.Load():
		r.lazyUntil = r.session.addLazy(l.self)
	}
}

// responseBuilder builds one response to a follower.
type responseBuilder struct {
	session       *fetchSession
	header        requestHeader
	throttleUntil time.Time
	response      *wire.Response

	throttledBytes int            // so far, of those that the follower throttles
	throttled      []partitionRef // left out by a throttle
	throttleFor    time.Duration  // until the first of those may go
}

// partitionData is a partition's response, and the range of the log to send with it.
type partitionData struct {
	fetchResponse
	from, to        int64
	maxBytes        int
	leaderThrottled bool
}

func (p *Partition) addToResponse(b *responseBuilder) {
	var out partitionData
	if !p.prepareResponse(b, &out) {
		return
	}
	if out.from >= out.to {
		var producers []byte
		if p.m.view.Load().level2 && (out.status == outOfRange || out.status == missedPurge) {
			producers = p.log.ProducersBelow(out.start)
		}
		out.length = len(producers)
		b.response.Buf = append(out.appendTo(b.response.Buf), producers...)
		return
	}
	slice, err := p.log.Read(out.from, out.to, out.maxBytes, true)
	if slice.Length == 0 && !errors.Is(p.readFailed(err), kerr.OffsetOutOfRange) {
		out.status = unreadable
	}
	out.length = int(slice.Length)
	if p.m.view.Load().level2 && slice.Length > 0 && slice.Epoch >= 0 {
		out.flags, out.diverging.Epoch = out.flags|oneEpoch, slice.Epoch
	}
	// The follower needs this bound to detect a corrupt base offset in the last batch.
	out.gapsEnd = min(p.log.GapsEnd(), slice.Next)
	b.response.Buf = out.appendTo(b.response.Buf)
	b.response.Span(slice.Span)

	if out.flags&throttled != 0 {
		b.throttledBytes += out.length
	}
	if out.leaderThrottled {
		p.m.leaderThrottle.spend(out.length, p.m.view.Load().config.Replication.LeaderThrottle, time.Now())
	}
}

// prepareResponse does the part of addToResponse that needs mu, and reports whether
// there is anything to send.
func (p *Partition) prepareResponse(b *responseBuilder, out *partitionData) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.remotes.list, func(r remoteReplica) bool { return r.session == b.session })
	if i < 0 {
		return false
	}
	r := &p.remotes.list[i]
	r.urgent = false
	if p.remotes.wantsTail(r) {
		*out = p.remotes.prepareTail(r, b.header.partitionBytes)
		return true
	}
	return p.leader != nil && p.leader.respondTo(r, b, out)
}

// respondTo closes a fetch and fills in its response, unless there is no update
// after all, or a throttle holds the partition back.
func (l *leader) respondTo(r *remoteReplica, b *responseBuilder, out *partitionData) bool {
	if some, _ := l.hasUpdate(r); !some {
		return false
	}
	out.fetchResponse = fetchResponse{
		id: l.id, serial: r.fetch.serial, status: r.status, diverging: r.diverging,
		highWatermark: l.isr.HighWatermark(), start: l.log.Start(), cleaned: l.cleaned,
	}
	if r.status == matched {
		out.from, out.to, out.maxBytes = r.fetch.End, l.isr.End(), b.header.partitionBytes
	} else {
		out.gapsEnd = l.log.GapsEnd()
	}
	// Throttles never slow a follower that commits wait for.
	if out.from < out.to && !l.isr.InSync(b.session.broker) {
		out.flags = r.fetch.flags & throttled
		out.leaderThrottled = l.config.LeaderThrottled.Has(l.id.Index, l.m.id)
		if delay := b.throttle(out); delay > 0 {
			r.urgent, b.throttled = true, append(b.throttled, l.self)
			if b.throttleFor == 0 || delay < b.throttleFor {
				b.throttleFor = delay
			}
			return false
		}
	}
	r.open, r.check = false, l.isr.LatestCheck()
	return true
}

// throttle limits a partition's bytes to what the throttles allow, and returns how
// long it must wait.
func (b *responseBuilder) throttle(out *partitionData) (delay time.Duration) {
	m, now := b.session.m, time.Now()
	if out.flags&throttled != 0 {
		delay = b.throttleUntil.Sub(now)
		if b.throttledBytes >= b.header.throttleBytes {
			delay = throttleBurst / 2 // The next request will say how long.
		}
		out.maxBytes = min(out.maxBytes, b.header.throttleBytes)
	}
	if out.leaderThrottled {
		rate := m.view.Load().config.Replication.LeaderThrottle
		delay = max(delay, m.leaderThrottle.delay(rate, now))
		out.maxBytes = min(out.maxBytes, burstBytes(rate))
	}
	return delay
}
