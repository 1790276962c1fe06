package replica

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
)

var errLeaderUnreadable = errors.New("the leader cannot read its log")

// follow starts copying from the leader of a new epoch.
func (p *Partition) follow() {
	if p.fetcher == nil {
		p.fetcher = p.m.fetchers.join(p)
	}
	p.retryAt, p.suspect, p.prompted, p.refused = time.Time{}, false, false, false
	p.askAgain()
}

// askAgain has the follower's position sent anew. That voids the answer to any
// earlier ask, which was made for another offset or another leader.
func (p *Partition) askAgain() {
	if p.fetcher != nil {
		p.asked = 0
		p.fetcher.enqueue(p)
	}
}

// nextAsk returns the follower's position, if it is ready to vouch for it. If
// not, whatever it is waiting for will call askAgain.
func (p *Partition) nextAsk(f *fetcher) (ask, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fetcher != f {
		return ask{}, false
	}
	p.asked = 0
	end := p.log.End()
	if !p.writing.IsZero() || !p.retryAt.IsZero() || p.stored() < end {
		return ask{}, false
	}
	flags := throttled.when(p.config.FollowerThrottled.Has(p.id.Index, p.m.id)) | suspect.when(p.suspect) | prompted.when(p.prompted)
	flags |= draining.when(p.drain.Load() != nil)
	p.asked, p.prompted = p.m.serials.Add(1), false
	return ask{
		id:            p.id,
		serial:        p.asked,
		leaderEpoch:   p.epoch,
		lastEpoch:     p.log.LastEpoch(),
		Position:      isr.Position{End: end, Start: p.log.Start(), Cleaned: p.log.Compacted()},
		highWatermark: p.log.HighWatermark(),
		compaction:    p.compaction,
		flags:         flags,
	}, true
}

// receive applies the leader's answer to the log, and asks for more.
func (p *Partition) receive(a *answer, batches []byte) {
	p.pen.Lock()
	p.mu.Lock()
	defer p.unlock()
	defer p.pen.Unlock()
	if p.asked != a.serial {
		return
	}
	p.asked = 0
	epoch := p.epoch
	p.beginWrite(time.Now())
	p.mu.Unlock()

	var err error
	switch a.verdict {
	case matched:
		err = p.copy(a, batches, epoch)
	case diverged:
		err = p.cut(a)
	case outOfRange, missedPurge:
		err = p.startOver(a, batches)
	default:
		err = errLeaderUnreadable
	}

	p.mu.Lock()
	now := time.Now()
	switch {
	case err != nil:
		p.retryAt = now.Add(p.m.view.Load().config.Replication.FetchBackoff)
		p.patrol()
	case a.verdict == diverged:
		p.compaction = p.within(p.log.End())
	default:
		if p.compaction = p.merge(a.compaction); p.floor > 0 {
			p.log.FollowPurged(p.floor)
		}
	}
	p.noteCopy(now, err)
	p.suspect, p.prompted = errors.Is(err, kerr.CorruptMessage), err == nil
	p.wakeWatchers()
	p.considerFlush(now)
	p.endWrite(now, err)
	p.advanceDrain(a, err, now)
	if err == nil && p.stored() == p.log.End() {
		p.askAgain()
	}
}

// noteCopy tells the operator, once, of a failure that does not pass.
func (p *Partition) noteCopy(now time.Time, err error) {
	switch {
	case err == nil:
		p.failing, p.complained = time.Time{}, false
	case p.failing.IsZero():
		p.failing = now
	case !p.complained && now.Sub(p.failing) > reportInterval:
		p.complained = true
		p.m.logger.Warn(fmt.Sprintf("Broker %d cannot copy %s from offset %d on, and keeps trying: %v", p.m.id, p, p.log.End(), err))
	}
}

// copy appends the leader's batches. They left straight from its file, which it
// may have rewritten meanwhile as the follower of a later leader: so each is
// checked, and none of a later epoch is taken.
func (p *Partition) copy(a *answer, batches []byte, epoch int32) error {
	var err error
	if len(batches) > 0 {
		if a.flags&oneEpoch != 0 {
			batches = ofEpoch(batches, a.diverging.Epoch)
		}
		var taken int
		if taken, err = p.log.AppendFollower(batches, epoch, a.gapsEnd); err == nil && taken == 0 {
			err = kerr.CorruptMessage
		}
	}
	// A full disk needs these two offsets most: retention and compaction go by them.
	if err == nil || errors.Is(err, storage.ErrFull) {
		p.log.SetHighWatermark(a.highWatermark)
		p.log.FollowStart(a.start)
	}
	return err
}

// ofEpoch returns the batches up to the first that claims another epoch.
func ofEpoch(batches []byte, epoch int32) []byte {
	for rest := batches; ; {
		b, after, err := batch.Next(rest)
		if err != nil || b.LeaderEpoch() != epoch {
			return batches[:len(batches)-len(rest)]
		}
		rest = after
	}
}

// startOver empties a log that the leader's cannot be joined to. It takes over what
// the leader remembers of the producers of deleted batches.
func (p *Partition) startOver(a *answer, producers []byte) error {
	start, end := p.log.Start(), p.log.End()
	if err := p.log.ResetWithProducers(a.start, producers); err != nil {
		return err
	}
	switch {
	case a.verdict == missedPurge:
		p.explain(slog.LevelWarn, event.Repair,
			"Broker %d copies %s anew: its log ended at offset %d, and tombstones up to offset %d were dropped while it was away.",
			p.m.id, p, end, a.floor)
	case start < end:
		p.explain(slog.LevelInfo, event.Truncation,
			"Broker %d emptied its log of %s: it ended at offset %d, and the leader's now starts at %d.", p.m.id, p, end, a.start)
	}
	return nil
}
