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
	switch told := &r.told; {
	case !r.open || r.status == parked:
		return false, false
	case r.status != matched || told.end < l.isr.End() || told.start < l.log.Start():
		return true, true
	case told.check < l.isr.LatestCheck() && l.isr.OwesCheck(r.session.broker):
		return true, true
	case told.highWatermark < l.isr.HighWatermark():
		return true, l.m.view.Load().config.Replication.RackAwareReads
	default:
		return told.cleaned.merge(l.cleaned) != told.cleaned, false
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
		r.session.addUrgent(l.self, r.status == matched && r.told.end < l.isr.HighWatermark(), !l.appending)
	case some && r.lazyUntil <= r.session.lazyRound.Load():
		r.lazyUntil = r.session.addLazy(l.self)
	}
}

// responseBuilder builds one response to a follower.
type responseBuilder struct {
	session       *fetchSession
	header        requestHeader
	throttleUntil time.Time
	asked         bool          // as in the session, when it began
	parked        *wire.Request // likewise
	maxBytes      int
	ahead         bool // fetches may stay open
	cold          bool // the records may have to come from the disk
	response      *wire.Response

	unfinished     []partitionRef // still open, with records that did not fit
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
	ahead           bool // the fetch was left open, as if all of the range would fit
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
		b.response.Buf = append(out.appendTo(b.response.Buf, b.session.version), producers...)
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
	if slice.Length == 0 {
		out.flags &^= staysOpen
	}
	if out.ahead && slice.Next != out.to {
		p.sentPart(b, &out, slice.Next)
	}
	b.response.Buf = out.appendTo(b.response.Buf, b.session.version)
	b.response.Span(slice.Span)

	if out.flags&throttled != 0 {
		b.throttledBytes += out.length
	}
	if out.leaderThrottled {
		p.m.leaderThrottle.spend(out.length, p.m.view.Load().config.Replication.LeaderRate(), time.Now())
	}
}

// prepareResponse does the part of addToResponse that needs mu, and reports whether
// there is anything to send.
func (p *Partition) prepareResponse(b *responseBuilder, out *partitionData) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.remotes.of(b.session)
	if r == nil {
		return false
	}
	r.urgent = false
	if p.remotes.wantsTail(r) {
		*out = p.remotes.prepareTail(r, b.header.partitionBytes)
		return true
	}
	return p.leader != nil && p.leader.respondTo(r, b, out)
}

// sentPart notes that a response to an open fetch ends at an offset short of its range.
func (p *Partition) sentPart(b *responseBuilder, out *partitionData, end int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.remotes.of(b.session)
	if r == nil || r.fetch.serial != out.serial {
		return
	}
	r.told.end, r.open = end, r.open && out.flags&staysOpen != 0
	if r.open && !r.urgent {
		r.urgent, b.unfinished = true, append(b.unfinished, p)
	}
}

func (rs *remoteReplicas) of(s *fetchSession) *remoteReplica {
	if i := slices.IndexFunc(rs.list, func(r remoteReplica) bool { return r.session == s }); i >= 0 {
		return &rs.list[i]
	}
	return nil
}

// respondTo fills in the response to a fetch, unless there is no update
// after all, or a throttle holds the partition back.
func (l *leader) respondTo(r *remoteReplica, b *responseBuilder, out *partitionData) bool {
	if some, _ := l.hasUpdate(r); !some {
		return false
	}
	out.fetchResponse = fetchResponse{
		id: l.id, serial: r.fetch.serial, status: r.status, diverging: r.diverging,
		highWatermark: l.isr.HighWatermark(), start: l.log.Start(), cleaned: l.cleaned, check: l.isr.LatestCheck(),
	}
	if r.status == matched {
		out.from, out.to, out.maxBytes = r.told.end, l.isr.End(), b.header.partitionBytes
	} else {
		out.gapsEnd = l.log.GapsEnd()
	}
	if r.status == outOfRange {
		out.start = l.copyFrom()
	}
	// Throttles never slow a follower that commits wait for.
	if out.from < out.to && !l.isr.InSync(b.session.broker) {
		out.flags = r.fetch.flags & throttled
		out.leaderThrottled = l.m.view.Load().throttlesLeader(l.id.Index, l.m.id, b.session.broker, l.state, l.config)
		if delay := b.throttle(out); delay > 0 {
			r.urgent, b.throttled = true, append(b.throttled, l.self)
			if b.throttleFor == 0 || delay < b.throttleFor {
				b.throttleFor = delay
			}
			return false
		}
	}
	// A throttle needs each request, and a drain must start from the end of the follower's log.
	out.ahead = b.ahead && r.status == matched && out.flags&throttled == 0 && !out.leaderThrottled && r.fetch.flags&draining == 0
	if out.flags |= staysOpen.when(out.ahead); out.ahead && b.cold {
		out.maxBytes = min(out.maxBytes, b.maxBytes)
	}
	r.open, r.streaming = out.ahead, r.streaming || out.ahead
	r.told = followerState{start: out.start, end: out.to, highWatermark: out.highWatermark, cleaned: r.told.cleaned.merge(out.cleaned), check: out.check}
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
		rate := m.view.Load().config.Replication.LeaderRate()
		delay = max(delay, m.leaderThrottle.delay(rate, now))
		out.maxBytes = min(out.maxBytes, burstBytes(rate))
	}
	return delay
}
