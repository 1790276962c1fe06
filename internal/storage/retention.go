package storage

import (
	"errors"
	"math"
	"time"

	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// Retain deletes the segments that retention or Start has passed, and forgets idle producers. Call
// it for compacted logs too. It needs no room on the disk.
func (l *Log) Retain(now time.Time) error {
	l.mu.Lock()
	l.producers.Expire(now.Add(-l.store.opts.ProducerExpiry()))
	l.unloadIndexes(0)
	l.mu.Unlock()
	if !l.cleanerLock.TryLock() {
		return nil // The next call comes after the compaction.
	}
	defer l.cleanerLock.Unlock()
	// Most calls find nothing to do, and need not wait for an fsync under way.
	if start, err := l.retainFrom(now); start < 0 || err != nil {
		return err
	}
	l.flushLock.Lock()
	defer l.flushLock.Unlock()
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
func (l *logState) retainFrom(now time.Time) (start int64, err error) {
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
		v := locked(&l.mu, func() view { return l.view(l.find(start)) })
		if v.Size == 0 || v.Next <= start || v.Next > offsets.HighWatermark {
			return start, nil
		}
		if excess -= v.Size; v.Next > offsets.Start && excess < 0 && retainedSince(cfg, &v.Summary) >= cutoff {
			return start, nil
		}
		start = v.Next
	}
}

// deleteBelow deletes the sealed segments that end at or before an offset. The caller holds disk.
func (l *Log) deleteBelow(offset int64) error {
	l.appendLock.Lock()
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
	l.appendLock.Unlock()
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
