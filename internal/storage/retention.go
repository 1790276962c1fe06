package storage

import (
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// AdvanceStart durably raises Start. Beyond the high watermark it returns kerr.OffsetOutOfRange.
func (l *Log) AdvanceStart(offset int64) error {
	l.disk.Lock()
	defer l.disk.Unlock()
	if err := locked(l, l.writable); err != nil {
		return err
	}
	if hw := l.HighWatermark(); offset > hw {
		return errcode.New(kerr.OffsetOutOfRange, "Records can be deleted only below the high watermark, %d, and %d is beyond it.", hw, offset)
	}
	return l.saveStart(offset)
}

// FollowStart raises Start to the leader's, at most to the high watermark, and makes that durable
// within seconds.
func (l *Log) FollowStart(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset = min(offset, l.offsets.HighWatermark); offset > l.offsets.Start {
		l.offsets.Start = offset
		l.touch()
	}
}

// saveStart raises Start and makes it durable. The caller holds disk.
func (l *Log) saveStart(offset int64) error {
	if offset = max(offset, l.Start()); offset > l.label.start {
		if err := l.relabel(offset); err != nil {
			return err
		}
		if err := l.dir.syncNames(); err != nil {
			return err
		}
	}
	l.FollowStart(offset)
	return nil
}

// Retain deletes the segments that retention or Start has passed, and forgets idle producers. Call
// it for compacted logs too. It needs no room on the disk.
func (l *Log) Retain(now time.Time) error {
	l.mu.Lock()
	l.producers.Expire(now.Add(-l.store.opts.ProducerExpiry()))
	l.unloadIndexes(0)
	l.mu.Unlock()
	if !l.job.TryLock() {
		return nil // The next call comes after the compaction.
	}
	defer l.job.Unlock()
	// Most calls find nothing to do, and need not wait for an fsync under way.
	if start, err := l.retainFrom(now); start < 0 || err != nil {
		return err
	}
	l.disk.Lock()
	defer l.disk.Unlock()
	start, err := l.retainFrom(now)
	if start < 0 || err != nil {
		return err
	}
	if err := l.rollIf(func(active *segmentFile) bool { return active.Next == start }); err != nil {
		return err
	}
	// The last checkpoint to be deleted stays, as the state before the first segment.
	if err := l.checkpoint(false); err != nil && !errors.Is(err, ErrFull) {
		return err
	}
	if err := l.saveStart(start); err != nil {
		return err
	}
	return l.deleteBelow(start)
}

// retainFrom returns the end of the last segment that may go, or -1.
func (l *Log) retainFrom(now time.Time) (start int64, err error) {
	l.mu.Lock()
	cfg, offsets, excess, err := l.cfg, l.offsets, totalSize(l.segments), l.err()
	if l.damage != nil {
		offsets.HighWatermark = min(offsets.HighWatermark, l.damage.base) // What is damaged is never deleted.
	}
	blocked := l.blocked()
	l.mu.Unlock()
	if err != nil || blocked {
		return -1, err
	}
	cutoff := int64(math.MinInt64)
	if cfg == nil || !cfg.Delete {
		excess = -1
	} else {
		excess, cutoff = excess-cfg.RetentionBytes, now.UnixMilli()-cfg.Retention.Milliseconds()
	}
	for start = -1; ; {
		v := locked(l, func() view { return l.view(l.find(start)) })
		if v.Size == 0 || v.Next <= start || v.Next > offsets.HighWatermark {
			return start, nil
		}
		if excess -= v.Size; v.Next > offsets.Start && excess < 0 && retainedSince(cfg, &v.Summary) >= cutoff {
			return start, nil
		}
		start = v.Next
	}
}

// rollIf rolls an active segment that has records and meets a condition.
func (l *Log) rollIf(due func(active *segmentFile) bool) error {
	l.write.Lock()
	defer l.write.Unlock()
	if err := locked(l, l.writable); err != nil {
		return err
	}
	if seg := l.active(); seg.Size == 0 || !due(seg) {
		return nil
	}
	return l.roll()
}

// deleteBelow deletes the sealed segments that end at or before an offset. The caller holds disk.
func (l *Log) deleteBelow(offset int64) error {
	l.write.Lock()
	l.mu.Lock()
	old := l.replace(0, l.find(offset))
	var anchor segment.Checkpoint
	if n := len(old); n > 0 {
		l.anchor, anchor = old[n-1].Base, segment.Checkpoint{Index: old[n-1].Index, State: old[n-1].closing}
	}
	first := l.segments[0].Base
	// Not at Start, which a crash or a truncation can take back as far as this.
	l.epochs.CutStart(first)
	l.mu.Unlock()
	l.write.Unlock()
	retire(old)

	fsys, folder := l.dir.fs, l.folder()
	ls, err := listFolder(fsys, folder)
	if err == nil {
		err = l.dir.syncFolder(folder) // The anchor's name must be durable before its segment goes.
	}
	for _, base := range ls.segments {
		if err == nil && base < first {
			err = fsys.Remove(segmentPath(folder, base))
		}
	}
	for _, base := range ls.checkpoints {
		if err == nil && base < l.anchor {
			err = fsys.Remove(checkpointPath(folder, base))
		}
	}
	if err == nil && anchor.State != nil {
		// The disk had no room for it until now.
		err = writeFile(fsys, checkpointPath(folder, anchor.Base), anchor.Encode(), true)
	}
	return l.dir.check(err)
}
