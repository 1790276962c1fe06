package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
)

var errLeaderUnreadable = errors.New("the leader cannot read its log")

// follower is the role of a replica that copies from one leader, through one fetcher.
type follower struct {
	*localReplica
	fetcher *fetcher
	queued  bool // it is in fetcher.due; guarded by fetcher.mu

	// Guarded by mu.
	stopped           bool
	inFlight          uint64       // the serial of the fetch whose responses it applies, or 0
	last              fetchRequest // as it was last sent
	conn              *fetcherConn // on which that was
	streaming         bool         // the leader has left that fetch open
	check             int64        // of the last response that it applied in this epoch
	retryAt           time.Time    // set while it backs off
	sawCorruption     bool         // the last response held a bad batch
	appliedLast       bool         // a response has been applied since the last fetch
	refusedToTruncate bool         // it has logged that it will not truncate committed records
	failingSince      time.Time    // since when no response could be applied, or zero
	warned            bool         // it has logged that
}

func newFollower(r *localReplica) *follower {
	f := &follower{localReplica: r}
	r.m.fetchers.add(f)
	return f
}

func (f *follower) beginEpoch() {
	f.retryAt, f.sawCorruption, f.appliedLast, f.refusedToTruncate = time.Time{}, false, false, false
	f.check = 0
	f.fetchAgain()
}

func (f *follower) stop() {
	f.stopped = true
	f.m.fetchers.remove(f)
	f.wakeWatchers()
}

// tick ends a back-off that is over, and reports whether one goes on.
func (f *follower) tick(now time.Time) (more bool) {
	if !f.retryAt.IsZero() && !now.Before(f.retryAt) {
		f.retryAt = time.Time{}
		f.fetchAgain()
	}
	return !f.retryAt.IsZero()
}

// fetchAgain has a new fetch sent. That voids the responses to any earlier one, which
// were for another offset or another leader. On a nil follower it does nothing.
func (f *follower) fetchAgain() {
	if f != nil {
		f.inFlight = 0
		f.fetcher.enqueue(f)
	}
}

// acknowledge has the leader told how much is stored, unless a fetch that said so awaits its response.
func (f *follower) acknowledge() {
	if f.inFlight == 0 || f.streaming {
		f.fetcher.enqueue(f)
	}
}

// nextFetch returns what to send on a connection, if anything. A new fetch is from the log's
// end, and waits until all before that is stored. Whatever it waits for will queue it again.
func (f *follower) nextFetch(c *fetcherConn) (fetchRequest, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.conn != c {
		f.conn, f.streaming, f.check = c, false, 0
	}
	if !f.streaming {
		f.inFlight = 0
	}
	switch end := f.log.End(); {
	case f.stopped || !f.writingSince.IsZero():
		return fetchRequest{}, false
	case f.inFlight != 0:
		before := f.last
		f.last = f.fetchFrom(max(before.End, f.storedEnd()))
		return f.last, f.last.Position != before.Position || f.last.check != before.check
	case f.retryAt.IsZero() && f.storedEnd() >= end:
		f.inFlight, f.streaming = f.m.fetchSerial.Add(1), false
		f.last, f.appliedLast = f.fetchFrom(end), false
		return f.last, true
	case f.streaming:
		f.streaming = false // Or the leader would go on sending what can only be dropped.
		return fetchRequest{id: f.id, serial: f.last.serial, flags: cancelled}, true
	}
	return fetchRequest{}, false
}

// fetchFrom returns the fetch in flight, as it acknowledges all before an offset.
func (f *follower) fetchFrom(offset int64) fetchRequest {
	return fetchRequest{
		id:            f.id,
		serial:        f.inFlight,
		leaderEpoch:   f.epoch,
		lastEpoch:     f.log.LastEpoch(),
		Position:      isr.Position{End: offset, Start: f.log.Start(), Cleaned: f.log.Compacted()},
		highWatermark: f.log.HighWatermark(),
		cleaned:       f.cleaned,
		check:         f.check,
		flags: throttled.when(f.fetchThrottled) | draining.when(f.drain.Load() != nil) |
			sawCorruption.when(f.sawCorruption) | appliedLast.when(f.appliedLast),
	}
}

// receiveResponse applies the leader's response to the log, and acknowledges it. With deferFlush,
// it may report instead that the leader waits for a flush, which the caller must then start.
func (p *Partition) receiveResponse(resp *fetchResponse, payload []byte, deferFlush bool) (owesFlush bool) {
	var (
		f     *follower
		epoch int32
		whole bool
	)
	_ = p.changeLog(time.Now(), func() bool { // The follower handles the error.
		f, epoch = p.follower, p.epoch
		return f != nil && f.expects(resp)
	}, func() (err error) {
		whole, err = f.apply(resp, payload, epoch)
		p.replicated.Add(int64(len(payload)))
		return err
	}, func(now time.Time, err error) {
		// Later responses go on from the end of this one. In a compacted log, what is
		// missing before them would pass for a gap.
		if err != nil || !whole {
			f.inFlight = 0
		}
		f.applied(resp, err, now)
		if owesFlush = deferFlush && !f.streaming && p.storedEnd() < p.log.End(); !owesFlush {
			p.maybeFlush(now)
		}
		p.advanceDrain(resp, err, now)
		if p.follower != nil && (f.streaming || err == nil && p.storedEnd() == p.log.End()) {
			p.follower.acknowledge()
		}
	})
	return owesFlush
}

// expects reports whether a response is to be applied, and notes whether more will follow it.
func (f *follower) expects(resp *fetchResponse) bool {
	if resp.serial != f.last.serial {
		return false
	}
	expected := f.inFlight == resp.serial
	if f.streaming = resp.flags&staysOpen != 0; !f.streaming {
		f.inFlight = 0
	} else if !expected {
		f.fetcher.enqueue(f) // It must cancel the fetch, or replace it.
	}
	return expected
}

// apply writes a response to the log, and reports whether it took all the batches. It runs without mu.
func (f *follower) apply(resp *fetchResponse, payload []byte, epoch int32) (whole bool, err error) {
	switch resp.status {
	case matched:
		taken, err := f.append(resp, payload, epoch)
		return taken == len(payload), err
	case diverged:
		return false, f.truncate(resp)
	case outOfRange, missedPurge:
		return false, f.truncateFully(resp, payload)
	default:
		return false, errLeaderUnreadable
	}
}

// applied takes in the outcome of apply. It warns, once, of a failure that lasts.
func (f *follower) applied(resp *fetchResponse, err error, now time.Time) {
	switch {
	case err != nil:
		f.retryAt = now.Add(f.m.view.Load().config.Replication.FetchBackoff)
		f.startTicking()
	case resp.status == diverged:
		f.cleaned = f.cleaned.upTo(f.log.End())
	default:
		if f.cleaned = f.cleaned.merge(resp.cleaned); f.cleaned.byAll > 0 {
			f.log.FollowPurged(f.cleaned.byAll)
		}
	}
	switch {
	case err == nil:
		f.failingSince, f.warned, f.check = time.Time{}, false, resp.check
	case f.failingSince.IsZero():
		f.failingSince = now
	case !f.warned && now.Sub(f.failingSince) > reportInterval:
		f.warned = true
		f.m.logger.Warn(fmt.Sprintf("Broker %d cannot copy %s from offset %d on, and keeps trying: %v", f.m.id, f, f.log.End(), err))
	}
	f.sawCorruption, f.appliedLast = errors.Is(err, kerr.CorruptMessage), err == nil
	f.wakeWatchers()
}

// append appends the leader's batches. They left straight from its file, which it
// may have rewritten meanwhile as the follower of a later leader: so each is
// checked, and none of a later epoch is taken.
func (f *follower) append(resp *fetchResponse, batches []byte, epoch int32) (taken int, err error) {
	if len(batches) > 0 {
		if resp.flags&oneEpoch != 0 {
			batches = prefixOfEpoch(batches, resp.diverging.Epoch)
		}
		if taken, err = f.log.AppendFollower(batches, epoch, resp.gapsEnd); err == nil && taken == 0 {
			err = kerr.CorruptMessage
		}
	}
	// A full disk needs these two offsets most: retention and compaction go by them.
	if err == nil || errors.Is(err, storage.ErrFull) {
		f.log.SetHighWatermark(resp.highWatermark)
		f.log.FollowStart(resp.start)
	}
	return taken, err
}

// prefixOfEpoch returns the batches before the first that claims another epoch.
func prefixOfEpoch(batches []byte, epoch int32) []byte {
	for rest := batches; ; {
		b, after, err := batch.Next(rest)
		if err != nil || b.LeaderEpoch() != epoch {
			return batches[:len(batches)-len(rest)]
		}
		rest = after
	}
}
