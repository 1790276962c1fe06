package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
)

const (
	// maxUncommittedKept bounds, for each log directory, the uncommitted records that are set aside.
	maxUncommittedKept = 1 << 30
	// pruneInterval lets the cuts that follow one failure share a look at the disk.
	pruneInterval = time.Second
)

var errWillNotCut = errors.New("refusing to cut committed records")

// cut sets aside the records that the leader does not have. The leader has named its
// last epoch that this log may share; the logs agree no further than where
// either of them ends that epoch. It may take several rounds.
func (p *Partition) cut(a *answer) error {
	_, own := p.log.EndOfEpoch(a.diverging.Epoch)
	offset := min(a.diverging.End, own)
	end, hw := p.log.End(), p.log.HighWatermark()
	if offset < 0 || offset >= end {
		return errMalformed
	}
	lossy, err := p.mayCut(offset, hw, a.gapsEnd > 0)
	if err != nil {
		return err
	}
	var aside string
	if lossy || offset < hw {
		aside, err = p.log.TruncateTo(offset, true)
	} else {
		aside, err = p.log.TruncateUncommitted(offset)
		p.m.setAside.raise()
	}
	if err != nil {
		return err
	}
	offset = p.log.End()
	switch {
	case lossy && offset < hw:
		p.explain(slog.LevelError, event.PossibleLoss,
			"Broker %d cut offsets %d to %d from %s, as the leader lacks them, having been elected when no replica was known to be complete. Those below %d were committed, and are lost. They are kept in %s.",
			p.m.id, offset, end-1, p, hw, aside)
	case lossy:
		p.explain(slog.LevelWarn, event.PossibleLoss,
			"Broker %d cut offsets %d to %d from %s, as the leader lacks them, having been elected when no replica was known to be complete. Some may have been acknowledged. They are kept in %s.",
			p.m.id, offset, end-1, p, aside)
	case aside == "":
		p.explain(slog.LevelWarn, event.Truncation,
			"Broker %d cut offsets %d to %d from %s, where its history parts from the new leader's. Its disk has no room to keep them.", p.m.id, offset, end-1, p)
	default:
		p.explain(slog.LevelInfo, event.Truncation,
			"Broker %d cut offsets %d to %d from %s, where its history parts from the new leader's. They are kept in %s.", p.m.id, offset, end-1, p, aside)
	}
	return nil
}

// pruneSetAside keeps the uncommitted records that were cut within their bound.
func (m *Manager) pruneSetAside(ctx context.Context) {
	for m.setAside.wait(ctx, 0) && sleep(ctx, pruneInterval) {
		deleted, err := m.store.PruneUncommitted(maxUncommittedKept)
		for _, folder := range deleted {
			m.logger.Info(fmt.Sprintf("Broker %d deleted %s, to make room for uncommitted records that were cut later.", m.id, folder))
		}
		if err != nil {
			m.logger.Warn(fmt.Sprintf("Broker %d cannot delete old uncommitted records from set-aside: %v", m.id, err))
		}
	}
}

// mayCut guards committed records, and tells whether the cut may lose some.
//
// Only an unclean election explains a leader that lacks committed records. If
// none took place, something has gone wrong that should not cost the last copy.
func (p *Partition) mayCut(offset, hw int64, leaderHasGaps bool) (lossy bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.state.LossEpoch > p.log.LastEpoch():
		return true, nil
	case offset >= hw:
		return false, nil
	case offset >= p.credibleEnd().End:
		// Their epoch is damaged, so they only seem to differ from the leader's.
		return false, nil
	case leaderHasGaps && !p.reliedOn(p.m.id):
		// A leader that copied a compacted log may never have seen some epochs.
		return false, nil
	case p.config.UncleanElection:
		return true, nil
	}
	if !p.refused {
		p.refused = true
		p.explain(slog.LevelError, event.PossibleLoss,
			"Broker %d will not follow the leader of %s, which lacks committed offsets %d to %d although no unclean election took place. "+
				"Check broker %d's disk. To give those records up, set unclean.leader.election.enable=true on the topic; they are then kept aside.",
			p.m.id, p, offset, hw-1, p.state.Leader)
	}
	return false, errWillNotCut
}
