package storage

import (
	"errors"
	"io/fs"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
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
	if start, err := l.deletableUpTo(now); start < 0 || err != nil {
		return err
	}
	l.flushLock.Lock()
	defer l.flushLock.Unlock()
	start, err := l.deletableUpTo(now)
	if start < 0 || err != nil {
		return err
	}
	if err := l.rollIf(func(active *logSegment) bool { return active.Next == start }); err != nil {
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

// deletableUpTo returns the end of the last segment that may go, or -1.
func (l *logState) deletableUpTo(now time.Time) (start int64, err error) {
	l.mu.Lock()
	cfg, offsets, size, uploaded, err := l.cfg, l.offsets, totalSize(l.segments), l.uploaded, l.err()
	if l.damage != nil {
		offsets.HighWatermark = min(offsets.HighWatermark, l.damage.base) // What is damaged is never deleted.
	}
	blocked := l.blocked()
	l.mu.Unlock()
	if err != nil || blocked {
		return -1, err
	}
	for start = -1; ; {
		v := locked(&l.mu, func() view { return l.view(l.find(start)) })
		if v.Size == 0 || v.Next <= start || v.Next > offsets.HighWatermark {
			return start, nil
		}
		if size -= v.Size; v.Next > offsets.Start && !expired(cfg, &v.Summary, size, uploaded, now) {
			return start, nil
		}
		start = v.Next
	}
}

// expired reports whether retention lets a log's oldest segment go, which would leave so many bytes.
func expired(cfg *config.Topic, s *segment.Summary, left int64, up uploaded, now time.Time) bool {
	if cfg == nil {
		return false
	}
	age, bytes, since := cfg.Retention, cfg.RetentionBytes, RetainedSince(cfg, s.MaxTimestamp, s.Arrival.Last)
	switch {
	case !cfg.Remote.Tiered && !cfg.Delete:
		return false
	case !cfg.Remote.Tiered || cfg.Delete && cfg.Remote.CopyDisabled && up.none:
	case s.Next > up.below:
		return false
	default:
		// The records outlive the segment, so a timestamp in the future need not keep it.
		age, bytes = cfg.LocalRetention()
		since = min(since, s.Arrival.Last)
	}
	return left >= bytes || since < now.UnixMilli()-age.Milliseconds()
}

// deleteBelow deletes the sealed segments that end at or before an offset. The caller holds the
// flush lock.
func (l *Log) deleteBelow(offset int64) error {
	l.appendLock.Lock()
	l.mu.Lock()
	old := l.replace(0, l.find(offset))
	var prior segment.Checkpoint
	if n := len(old); n > 0 {
		l.priorCheckpoint, prior = old[n-1].Base, segment.Checkpoint{Index: old[n-1].Index, State: old[n-1].pendingState}
	}
	first := l.segments[0].Base
	// Not at Start, which a crash or a truncation can take back as far as this.
	l.epochs.TruncateFromStart(first)
	l.mu.Unlock()
	l.appendLock.Unlock()
	retireFiles(old)

	fsys, folder := l.dir.fs, l.folder()
	ls, err := listFolder(fsys, folder)
	if err == nil {
		err = l.dir.syncFolder(folder) // The kept checkpoint's name must be durable before its segment goes.
	}
	for _, base := range ls.segments {
		if err == nil && base < first {
			err = fsys.Remove(segmentPath(folder, base))
		}
	}
	for _, base := range ls.checkpoints {
		if err == nil && base < l.priorCheckpoint {
			err = fsys.Remove(checkpointPath(folder, base))
		}
	}
	if err == nil && prior.State != nil {
		// The disk had no room for it until now.
		err = vfs.WriteFile(fsys, checkpointPath(folder, prior.Base), prior.Encode(), true)
	}
	return l.dir.check(err)
}

// maxClockSkew is how far a timestamp may lie after its record's arrival and still count for
// retention. It allows for a clock that is set to the wrong time zone.
const maxClockSkew = 24 * time.Hour

// plausibleTimestamp reports whether a timestamp can tell the age of records that had arrived by
// some time.
func plausibleTimestamp(timestamp, arrival int64) bool {
	return timestamp >= 0 && timestamp <= arrival+maxClockSkew.Milliseconds()
}

// RetainedSince returns the time from which retention runs, for records that had all arrived by some time.
func RetainedSince(cfg *config.Topic, maxTimestamp, arrival int64) int64 {
	if cfg.RetentionByArrival || !plausibleTimestamp(maxTimestamp, arrival) {
		return arrival
	}
	return maxTimestamp
}

// arrivalOf returns when the batches in a segment's file arrived. Where the checkpoint does not
// say, the file's modification time is used, which copying can only make later.
func arrivalOf(checkpoint segment.Summary, file fs.FileInfo) segment.Arrival {
	a := checkpoint.Arrival
	if file.Size() > 0 && (a.Last == 0 || file.Size() > checkpoint.Size) {
		a.Add(file.ModTime().UnixMilli())
	}
	return a
}
