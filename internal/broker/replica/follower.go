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
	inFlight          uint64    // the serial of the fetch whose response is awaited, or 0
	retryAt           time.Time // set while it backs off
	sawCorruption     bool      // the last response held a bad batch
	appliedLast       bool      // a response has been applied since the last fetch
	refusedToTruncate bool      // it has logged that it will not truncate committed records
	failingSince      time.Time // since when no response could be applied, or zero
	warned            bool      // it has logged that
}

func newFollower(r *localReplica) *follower {
	f := &follower{localReplica: r}
	r.m.fetchers.add(f)
	return f
}

func (f *follower) beginEpoch() {
	f.retryAt, f.sawCorruption, f.appliedLast, f.refusedToTruncate = time.Time{}, false, false, false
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

// fetchAgain has a new fetch sent. That voids the response to any earlier one, which
// was for another offset or another leader. On a nil follower it does nothing.
func (f *follower) fetchAgain() {
	if f != nil {
		f.inFlight = 0
		f.fetcher.enqueue(f)
	}
}

// nextFetch returns a fetch from the log's end, if the follower is ready to acknowledge
// all before it. If not, whatever it is waiting for will call fetchAgain.
func (f *follower) nextFetch() (fetchRequest, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inFlight = 0
	end := f.log.End()
	if f.stopped || !f.writingSince.IsZero() || !f.retryAt.IsZero() || f.storedEnd() < end {
		return fetchRequest{}, false
	}
	flags := throttled.when(f.config.FollowerThrottled.Has(f.id.Index, f.m.id)) | draining.when(f.drain.Load() != nil) |
		sawCorruption.when(f.sawCorruption) | appliedLast.when(f.appliedLast)
	f.inFlight, f.appliedLast = f.m.fetchSerial.Add(1), false
	return fetchRequest{
		id:            f.id,
		serial:        f.inFlight,
		leaderEpoch:   f.epoch,
		lastEpoch:     f.log.LastEpoch(),
		Position:      isr.Position{End: end, Start: f.log.Start(), Cleaned: f.log.Compacted()},
		highWatermark: f.log.HighWatermark(),
		cleaned:       f.cleaned,
		flags:         flags,
	}, true
}

// receiveResponse applies the leader's response to the log, and fetches again.
func (p *Partition) receiveResponse(resp *fetchResponse, payload []byte) {
	var (
		f     *follower
		epoch int32
	)
	_ = p.changeLog(time.Now(), func() bool { // The follower handles the error.
		if f, epoch = p.follower, p.epoch; f == nil || f.inFlight != resp.serial {
			return false
		}
		f.inFlight = 0
		return true
	}, func() error {
		return f.apply(resp, payload, epoch)
	}, func(now time.Time, err error) {
		f.applied(resp, err, now)
		p.maybeFlush(now)
		p.advanceDrain(resp, err, now)
		if err == nil && p.storedEnd() == p.log.End() {
			p.follower.fetchAgain()
		}
	})
}

// apply writes a response to the log. It runs without mu.
func (f *follower) apply(resp *fetchResponse, payload []byte, epoch int32) error {
	switch resp.status {
	case matched:
		return f.append(resp, payload, epoch)
	case diverged:
		return f.truncate(resp)
	case outOfRange, missedPurge:
		return f.truncateFully(resp, payload)
	default:
		return errLeaderUnreadable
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
		f.failingSince, f.warned = time.Time{}, false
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
func (f *follower) append(resp *fetchResponse, batches []byte, epoch int32) error {
	var err error
	if len(batches) > 0 {
		if resp.flags&oneEpoch != 0 {
			batches = prefixOfEpoch(batches, resp.diverging.Epoch)
		}
		var taken int
		if taken, err = f.log.AppendFollower(batches, epoch, resp.gapsEnd); err == nil && taken == 0 {
			err = kerr.CorruptMessage
		}
	}
	// A full disk needs these two offsets most: retention and compaction go by them.
	if err == nil || errors.Is(err, storage.ErrFull) {
		f.log.SetHighWatermark(resp.highWatermark)
		f.log.FollowStart(resp.start)
	}
	return err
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
