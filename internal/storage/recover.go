package storage

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// recovery opens a log from what is in its folder, as Kafka's LogLoader does.
type recovery struct {
	lockedLog
	// bases are the offsets of the segment files, in order.
	bases []int64
	// summaries are those of the readable checkpoints, by base offset.
	summaries map[int64]segment.Summary
	// flushed is how far the log is known to have been on disk.
	flushed int64
}

// recover replays what the checkpoints do not cover. It truncates a torn tail, but stops at damage
// without changing anything. A log that is not yet shared counts as locked.
func (l lockedLog) recover(ls listing) (err error) {
	if ls, err = l.finishRewrites(ls); err != nil {
		return err
	}
	l.onDisk, l.gapsEnd, l.namesUnsynced = true, ls.gapsEnd, !l.dir.stoppedCleanly
	l.offsets = l.dir.offsetsFile.Get(l.logID)
	start := max(l.offsets.Start, l.savedStart)
	r := recovery{lockedLog: l, bases: ls.segments, summaries: map[int64]segment.Summary{}, flushed: l.offsets.Flushed}
	if err := r.readSummaries(ls.checkpoints); err != nil {
		return err
	}
	if ls.epochs {
		if err := r.readEpochs(); err != nil {
			return err
		}
	}
	l.offsets.Start, l.offsets.HighWatermark, l.offsets.Flushed = start, max(l.offsets.HighWatermark, start), r.flushed
	if err := r.run(); err != nil {
		return err
	}
	if l.end() < start && !l.blocked() {
		// Power failed after records were deleted that had never been flushed.
		if err := l.reset(start, nil); !errors.Is(err, ErrFull) {
			return err
		}
		return nil
	}
	if err := l.lowerGapsEnd(); err != nil {
		return err
	}
	l.offsets.Flushed = max(l.offsets.Flushed, l.segments[0].Base)
	l.saveOffsets()
	if l.endAtLastRound = l.end(); l.active().checkpointed < l.active().Size || len(l.segments) > 1 {
		l.markDirty()
	}
	return nil
}

// finishRewrites completes the swaps that a crash interrupted, and drops what had not got that far.
func (l lockedLog) finishRewrites(ls listing) (listing, error) {
	if len(ls.swaps)+len(ls.unfinished) == 0 {
		return ls, nil
	}
	for _, name := range ls.unfinished {
		if err := l.dir.fs.Remove(filepath.Join(l.folder(), name)); err != nil {
			return ls, err
		}
	}
	for _, s := range ls.swaps {
		if err := finishSwap(l.dir.fs, l.folder(), s); err != nil {
			return ls, err
		}
	}
	return listFolder(l.dir.fs, l.folder())
}

func (r *recovery) readSummaries(bases []int64) error {
	for _, base := range bases {
		s, err := segment.ReadSummary(r.dir.fs, checkpointPath(r.folder(), base))
		if err == nil && s.Base == base {
			r.summaries[base], r.flushed = s, max(r.flushed, s.Next)
		} else if err != nil && !segment.IsAbsent(err) {
			return err
		}
	}
	return nil
}

func (r *recovery) run() error {
	if err := r.findFirst(); err != nil {
		return err
	}
	for i := 0; ; i++ {
		seg, limit := r.newSegment(r.bases[i]), int64(math.MaxInt64)
		if i+1 < len(r.bases) {
			limit = r.bases[i+1]
		}
		info, err := r.dir.fs.Stat(seg.file.Path())
		if err != nil {
			return err
		}
		summary := r.summaries[seg.Base]
		summary.Arrival = arrivalOf(summary, info)
		seg.Size, seg.checkpointed, seg.Arrival = info.Size(), summary.Size, summary.Arrival
		r.segments = append(r.segments, seg)
		if summary.End() == (segment.Boundary{Offset: limit, Position: seg.Size}) {
			seg.Summary, seg.loaded = summary, false
			continue
		}
		got, err := r.replayWithEpochs(i, limit)
		if err == nil && got.Next == limit {
			got, err = r.confirmLast(i, got)
		}
		switch {
		case err != nil && !segment.IsCorrupt(err):
			return err
		case got.End() == segment.Boundary{Offset: limit, Position: seg.Size}:
			seg.Index, seg.pendingState = got.Index, got.encode()
		case limit <= r.offsets.Start:
			return r.dropThrough(i)
		default:
			return r.finish(i, got, err)
		}
	}
}

// confirmLast rejects the i-th segment's last batch if the next segment's first batch contradicts
// it.
func (r *recovery) confirmLast(i int, got replayed) (replayed, error) {
	header, err := vfs.ReadPrefix(r.dir.fs, segmentPath(r.folder(), r.bases[i+1]), batch.HeaderSize)
	if err != nil {
		return got, err
	}
	if next, err := batch.Peek(header); err == nil && got.last.ContradictedBy(next) {
		got, err = r.replay(i, got.last.From)
		return got, cmp.Or(err, segment.ErrOrder)
	}
	return got, nil
}

// findFirst finds the checkpoint before the first segment, and makes sure that a segment covers the
// log start offset.
func (r *recovery) findFirst() error {
	start := r.offsets.Start
	if r.priorCheckpoint = -1; len(r.bases) > 0 {
		if r.priorCheckpoint = r.endingAt(r.bases[0]); r.bases[0] <= start {
			return nil
		}
	}
	if r.oldestRemoved() {
		r.dir.logger.Warn(fmt.Sprintf("The oldest segments of %s were removed by hand, so it now starts at offset %d.", r.name.folder(), r.bases[0]),
			r.attrs(event.Truncation)...)
		r.offsets.Start, r.offsets.HighWatermark = r.bases[0], max(r.offsets.HighWatermark, r.bases[0])
		return nil
	}
	// An empty segment in their place lets the missing records be handled like any others.
	r.bases, r.priorCheckpoint = slices.Insert(r.bases, 0, start), r.endingAt(start)
	return vfs.WriteFile(r.dir.fs, segmentPath(r.folder(), start), nil, false)
}

// endingAt returns the base of the checkpoint that ends at an offset, or -1.
func (r *recovery) endingAt(offset int64) int64 {
	found := int64(-1)
	for base, s := range r.summaries {
		if s.Next == offset && base < offset {
			found = max(found, base)
		}
	}
	return found
}

// dropThrough finishes a deletion that a crash left half done, and starts again.
func (r *recovery) dropThrough(i int) error {
	retireFiles(r.segments)
	for _, base := range r.bases[:i+1] {
		if err := r.dir.fs.Remove(segmentPath(r.folder(), base)); err != nil {
			return err
		}
	}
	r.segments, r.bases, r.damage = nil, r.bases[i+1:], nil
	return r.run()
}

// finish ends the log at the last good batch of the i-th segment. What follows is either recorded
// as damage or truncated as a torn tail.
func (r *recovery) finish(i int, got replayed, cause error) error {
	seg := r.segments[i]
	size, whole := seg.Size, got.Size == seg.Size && i == len(r.bases)-1
	if cause == nil {
		cause = errMissing
	}
	damaged, keep := got.Next < r.flushed && r.flushed > r.offsets.Start, false
	if !damaged && !whole {
		var err error
		if damaged, keep, err = r.classifyTail(i, got.End(), cause); err != nil {
			return err
		}
	}
	if damaged || whole {
		if r.setEnd(i, got, false); damaged {
			_ = r.recordDamage(seg, got.End(), cause, true)
		}
		return nil
	}
	if keep {
		r.markMaybeLost() // It may be a flipped bit in records that were acknowledged.
	}
	aside, err := r.truncateFiles(seg, got.End(), keep, "torn")
	if errors.Is(err, ErrFull) {
		aside, err = r.truncateFiles(seg, got.End(), false, "")
	}
	if err != nil {
		return err
	}
	r.setEnd(i, got, true)
	message := fmt.Sprintf("The log of %s ended in an unfinished write, so it was cut at offset %d, dropping %d bytes and %d later segments that were not known to be flushed.",
		r.name.folder(), got.Next, size-got.Size, len(r.bases)-1-i)
	if aside != "" {
		message += " They are kept in " + aside + "."
	}
	r.dir.logger.Warn(message, r.attrs(event.Truncation)...)
	return nil
}

// classifyTail tells damage from a torn tail, beyond what is known to have been flushed. A crash
// leaves a partial write, and a power loss also blank sectors. Other bad bytes are damage if intact
// batches follow, if only an offset or epoch is wrong, or if the machine has not restarted. keep
// asks for a torn tail to be set aside, because it is more than one unfinished write.
func (r *recovery) classifyTail(i int, good segment.Boundary, cause error) (damaged, keep bool, err error) {
	seg := r.segments[i]
	d := segment.Diagnosis{Partial: true}
	if good.Position < seg.Size {
		h, err := seg.file.Acquire()
		if err != nil {
			return false, false, err
		}
		defer h.Release()
		buffer := r.store.scanBuffers.get()
		defer r.store.scanBuffers.put(buffer)
		if d, err = segment.Diagnose(h, good, seg.Size, *buffer); err != nil {
			return false, false, err
		}
	}
	for _, base := range r.bases[i+1:] {
		info, err := r.dir.fs.Stat(segmentPath(r.folder(), base))
		if err != nil {
			return false, false, err
		}
		d.IntactAfter = d.IntactAfter || info.Size() > 0
	}
	if errors.Is(cause, errLastEpoch) {
		return r.dir.sameBoot, true, nil
	}
	if d.Partial || d.Hole && !r.dir.sameBoot {
		return false, d.IntactAfter, nil
	}
	intact, err := r.intactAt(seg.Base, good.Position)
	return d.IntactAfter || intact != nil || r.dir.sameBoot, true, err
}

// reload recovers the log again from its folder.
func (l lockedLog) reload() error {
	l.saveOffsets()
	ls, err := listFolder(l.dir.fs, l.folder())
	if err != nil {
		return err
	}
	fresh := lockedLog{newLog(l.store, l.dir, l.name, idFile{logID: l.logID, start: l.savedStart, revision: l.revision})}
	fresh.queued = true // This keeps it out of the rounds.
	if err := fresh.recover(ls); err != nil {
		return err
	}
	l.mu.Lock()
	old := l.replace(0, len(l.segments), fresh.segments...)
	l.logID, l.savedStart, l.revision, l.priorCheckpoint = fresh.logID, fresh.savedStart, fresh.revision, fresh.priorCheckpoint
	l.offsets, l.derivedState, l.damage = fresh.offsets, fresh.derivedState, fresh.damage
	l.onDisk, l.gapsEnd, l.tail, l.snapshots, l.namesUnsynced = fresh.onDisk, fresh.gapsEnd, nil, nil, true
	l.epochFile, l.epochsUnsynced = fresh.epochFile, true
	l.generation++
	l.markDirty()
	l.mu.Unlock()
	retireFiles(old)
	return nil
}
