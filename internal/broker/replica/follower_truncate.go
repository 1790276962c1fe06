package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
)

const (
	// maxUncommittedKept bounds, for each log directory, the uncommitted records that are set aside.
	maxUncommittedKept = 1 << 30
	// pruneInterval lets the truncations that follow one failure share a look at the disk.
	pruneInterval = time.Second
)

var errWillNotTruncate = errors.New("refusing to cut committed records")

// truncate sets aside the records that the leader does not have (KIP-101, KIP-279). The
// leader has named its last epoch that this log may share; the logs agree no further
// than where either of them ends that epoch. It may take several rounds.
func (f *follower) truncate(resp *fetchResponse) error {
	_, own := f.log.EndOfEpoch(resp.diverging.Epoch)
	offset := min(resp.diverging.End, own)
	end, hw := f.log.End(), f.log.HighWatermark()
	if offset < 0 || offset >= end {
		return errMalformed
	}
	lossy, err := f.mayTruncate(offset, hw, resp.gapsEnd > 0)
	if err != nil {
		return err
	}
	var aside string
	if lossy || offset < hw {
		aside, err = f.log.TruncateTo(offset, true)
	} else {
		aside, err = f.log.TruncateUncommitted(offset)
		f.m.pruneNow.raise()
	}
	if err != nil {
		return err
	}
	offset = f.log.End()
	switch {
	case lossy && offset < hw:
		f.logEvent(slog.LevelError, event.PossibleLoss,
			"Broker %d truncated offsets %d to %d of %s, as the leader lacks them, having been elected when no replica was known to be complete. Those below %d were committed, and are lost. They are kept in %s.",
			f.m.id, offset, end-1, f, hw, aside)
	case lossy:
		f.logEvent(slog.LevelWarn, event.PossibleLoss,
			"Broker %d truncated offsets %d to %d of %s, as the leader lacks them, having been elected when no replica was known to be complete. Some may have been acknowledged. They are kept in %s.",
			f.m.id, offset, end-1, f, aside)
	case aside == "":
		f.logEvent(slog.LevelWarn, event.Truncation,
			"Broker %d truncated offsets %d to %d of %s, where its log diverges from the new leader's. Its disk has no room to keep them.", f.m.id, offset, end-1, f)
	default:
		f.logEvent(slog.LevelInfo, event.Truncation,
			"Broker %d truncated offsets %d to %d of %s, where its log diverges from the new leader's. They are kept in %s.", f.m.id, offset, end-1, f, aside)
	}
	return nil
}

// mayTruncate guards committed records, and tells whether the truncation may lose some.
//
// Only an unclean election explains a leader that lacks committed records. If
// none took place, something has gone wrong that should not cost the last copy.
func (f *follower) mayTruncate(offset, hw int64, leaderHasGaps bool) (lossy bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.state.LossEpoch > f.log.LastEpoch():
		return true, nil
	case offset >= hw:
		return false, nil
	case offset >= f.validEnd().End:
		// Their epoch is damaged, so they only seem to differ from the leader's.
		return false, nil
	case leaderHasGaps && !f.electable(f.m.id):
		// A leader that copied a compacted log may never have seen some epochs.
		return false, nil
	case f.config.UncleanElection:
		return true, nil
	}
	if !f.refusedToTruncate {
		f.refusedToTruncate = true
		f.logEvent(slog.LevelError, event.PossibleLoss,
			"Broker %d will not follow the leader of %s, which lacks committed offsets %d to %d although no unclean election took place. "+
				"Check broker %d's disk. To give those records up, set unclean.leader.election.enable=true on the topic; they are then kept aside.",
			f.m.id, f, offset, hw-1, f.state.Leader)
	}
	return false, errWillNotTruncate
}

// truncateFully empties a log that cannot be continued from the leader's, and starts it at
// the leader's start. It takes over the leader's producer state for the deleted batches.
func (f *follower) truncateFully(resp *fetchResponse, producers []byte) error {
	start, end := f.log.Start(), f.log.End()
	if err := f.log.ResetWithProducers(resp.start, producers); err != nil {
		return err
	}
	switch {
	case resp.status == missedPurge:
		f.logEvent(slog.LevelWarn, event.Repair,
			"Broker %d copies %s anew: its log ended at offset %d, and tombstones up to offset %d were dropped while it was away.",
			f.m.id, f, end, resp.cleaned.byAll)
	case start < end:
		f.logEvent(slog.LevelInfo, event.Truncation,
			"Broker %d emptied its log of %s: it ended at offset %d, and the leader's now starts at %d.", f.m.id, f, end, resp.start)
	}
	return nil
}

// pruneSetAside keeps the uncommitted records that were truncated within their bound.
func (m *Manager) pruneSetAside(ctx context.Context) {
	for m.pruneNow.wait(ctx, 0) && wait.Sleep(ctx, pruneInterval) == nil {
		deleted, err := m.store.PruneUncommitted(maxUncommittedKept)
		for _, folder := range deleted {
			m.logger.Info(fmt.Sprintf("Broker %d deleted %s, to make room for uncommitted records that were cut later.", m.id, folder))
		}
		if err != nil {
			m.logger.Warn(fmt.Sprintf("Broker %d cannot delete old uncommitted records from set-aside: %v", m.id, err))
		}
	}
}
