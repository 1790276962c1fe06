package remote

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
)

// open loads the manifest if that is still to be done, and fits it to the local log and the topic's settings.
// The caller is about to delete the records below an offset, so the bucket need not have those.
func (l *Log) open(ctx context.Context, deleting int64) error {
	return l.apply(ctx, func(m *Manifest) (bool, error) {
		s, r, was := l.leader.RemoteState(), l.reader(ctx, m), *m
		if offloaded := l.local.Offloaded(); m.Written.IsZero() && s.Config.Remote.Tiered && offloaded > deleting {
			l.stored = nil // The next attempt looks again.
			return false, fmt.Errorf("%s has no manifest under %s, where the records before offset %d were uploaded. Check %s and any mount. "+
				"If they are gone for good, delete the records before that offset", l.tier.Store.URL(), l.prefix, offloaded, config.RemoteURLKey)
		}
		if !l.fitted.Load() {
			if err := l.cutDivergence(r); err != nil {
				return false, err
			}
		}
		cutTo := m.Next
		err := l.followLocalStart(r, s)
		return m.Written.IsZero() || cutTo != was.Next || m.Start != was.Start || m.Next != was.Next || m.Tiered != was.Tiered, err
	})
}

// localHistory returns the local log's epochs, this leader's included, and its end.
func (l *Log) localHistory() (epoch.History, int64) {
	history := epoch.History(l.local.Epochs())
	end := l.local.End()
	history.Assign(l.epoch, end)
	return history, end
}

// cutDivergence drops the records that this leader does not have, as after an unclean election.
func (l *Log) cutDivergence(r *reader) error {
	m, s := r.m, l.leader.RemoteState()
	agreed := m.agreesUpTo(l.localHistory())
	if agreed >= m.Next {
		return nil
	}
	// A leader that copied a compacted log may never have seen some epochs, and lacks nothing for it.
	lossy := len(m.Entries) > 0 && (s.Unclean || !s.Config.Compact)
	if lossy {
		if err := l.supersede(r, s, max(agreed, m.Start)); err != nil {
			return err
		}
	}
	// The old start could hide records that this leader has acknowledged. And a compacted copy may have
	// dropped a key's early record, which this leader has, for a later one that is now lost.
	if agreed <= m.Start || lossy && s.Config.Compact && !m.Tiered {
		m.restart(l.local.Start())
		m.Purged = 0
		return nil
	}
	return r.cut(agreed)
}

// supersede keeps a manifest that is to lose committed records from an offset on, and its objects, for as long
// as a deleted topic's. If no election explains the loss, it refuses as a follower does: the bucket may have the last copy.
func (l *Log) supersede(r *reader, s State, from int64) error {
	m := r.m
	if !s.Unclean && !s.Config.UncleanElection && l.local.GapsEnd() == 0 {
		return fmt.Errorf("the bucket has committed offsets %d to %d, which the leader lacks although no unclean election took place. "+
			"Check the leader's disk, or let another replica lead. To give those records up, set unclean.leader.election.enable=true on the topic",
			from, m.Next-1)
	}
	key := fmt.Sprintf("%ssuperseded/%s", l.prefix, version{epoch: l.epoch})
	if err := bucket.Write(r.ctx, l.tier.Store, key, encode(m)); err != nil {
		return err
	}
	m.KeepUntil = time.Now().Add(l.tier.Config().DeletedRetention).UTC()
	l.logEvent(slog.LevelError, event.PossibleLoss,
		"The bucket has offsets %d to %d of %s, which its leader lacks. They are no longer part of the log. %s lists their objects, which stay until %s.",
		from, m.Next-1, l, key, m.KeepUntil.Format(time.RFC3339))
	return nil
}

// followLocalStart makes the manifest reach the local log. What is gone from the local log is
// gone from the partition, unless the topic is tiered and it was left to the bucket.
func (l *Log) followLocalStart(r *reader, s State) error {
	m, start, tiered := r.m, l.local.Start(), s.Config.Remote.Tiered
	offloaded := l.local.Offloaded()
	keepsStart := m.Tiered && len(m.Entries) > 0 || !m.Written.IsZero() && offloaded > m.Start
	switch m.Tiered = tiered; {
	case !s.Config.Remote.Uploaded():
		m.restart(start)
	case !tiered || !keepsStart:
		return r.trim(start)
	case m.Next < start:
		l.logEvent(slog.LevelError, event.PossibleLoss, "Offsets %d to %d of %s are neither in the bucket nor on its leader's disk.", m.Next, start-1, l)
		// An election before the manifest was written explains nothing.
		gap := Entry{Base: m.Next, Next: start, MaxTimestamp: -1, Lost: s.Unclean && s.LossEpoch > m.LeaderEpoch}
		if !gap.Lost && offloaded > m.Next {
			// Reads of the range are to fail for as long as its records would have been kept, under later leaders too.
			gap.Arrival = time.Now().UnixMilli()
			m.Epochs.Assign(l.local.EpochAt(start-1), gap.Base)
		}
		return l.add(r.ctx, m, gap)
	}
	return nil
}

// retain applies the topic's retention to both tiers together. The start moves first, and sweep
// deletes the objects afterwards.
func (l *Log) retain() error {
	cfg := l.leader.RemoteState().Config
	if !cfg.Remote.Tiered || !cfg.Delete {
		return nil
	}
	return l.change(l.ctx, func(m *Manifest) (changed bool, err error) {
		// Each offset counts once: in the manifest, or else on the disk.
		size, now := m.Bytes()+l.local.BytesFrom(m.Next), time.Now()
		for r := l.reader(l.ctx, m); err == nil && len(m.Entries) > 0 && m.oldestExpired(cfg, size, now); changed = true {
			size -= m.Entries[0].Bytes
			err = r.trim(m.Entries[0].Next)
		}
		return changed, err
	})
}

// oldestExpired reports whether the first entry may go, from a log of that size.
func (m *Manifest) oldestExpired(cfg *config.Topic, size int64, now time.Time) bool {
	e := m.Entries[0]
	if e.Base < m.Adopted {
		e.Arrival = max(e.Arrival, m.AdoptedAt.UnixMilli()) // Or an old backup would expire as it is restored.
	}
	return e.Lost || size-e.Bytes >= cfg.RetentionBytes ||
		storage.RetainedSince(cfg, e.MaxTimestamp, e.Arrival) < now.UnixMilli()-cfg.Retention.Milliseconds()
}

// AdvanceStart durably raises the log start offset, for DeleteRecords. The caller then raises the local log's.
func (l *Log) AdvanceStart(ctx context.Context, offset int64) error {
	ctx, done := l.bind(ctx)
	defer done()
	if err := l.open(ctx, offset); err != nil {
		return err
	}
	return l.change(ctx, func(m *Manifest) (bool, error) {
		changed := offset > m.Start
		return changed, l.reader(ctx, m).trim(offset)
	})
}
