package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// recovery opens a log from what is in its folder.
type recovery struct {
	lockedLog
	// bases are the offsets of the segment files, in order.
	bases []int64
	// summaries are those of the readable checkpoints, by base offset.
	summaries map[int64]segment.Summary
	// flushed is how far the log is known to have been on disk.
	flushed int64
}

// recover reads what the checkpoints do not cover. It cuts a torn tail, and stops
// at damage without changing anything. The caller holds lockFiles, or the only reference.
func (l lockedLog) recover(ls listing) (err error) {
	if ls, err = l.finishRewrites(ls); err != nil {
		return err
	}
	l.onDisk, l.gapsEnd, l.newNames = true, ls.gapsEnd, !l.dir.stoppedCleanly
	l.offsets = l.dir.journal.Get(l.logID)
	start := max(l.offsets.Start, l.labelStart)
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
		if err := l.reset(start); !errors.Is(err, ErrFull) {
			return err
		}
		return nil
	}
	if err := l.narrowGaps(); err != nil {
		return err
	}
	l.offsets.Flushed = max(l.offsets.Flushed, l.segments[0].Base)
	l.record()
	if l.endAtVisit = l.end(); l.active().saved < l.active().Size || len(l.segments) > 1 {
		l.touch()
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
		seg.Size, seg.saved, seg.Arrival = info.Size(), summary.Size, summary.Arrival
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
			seg.Index, seg.closing = got.Index, got.encode()
		case limit <= r.offsets.Start:
			return r.dropThrough(i)
		default:
			return r.finish(i, got, err)
		}
	}
}

// confirmLast takes back the i-th segment's last batch if the next segment's first contradicts it.
func (r *recovery) confirmLast(i int, got replayed) (replayed, error) {
	f, err := r.dir.fs.OpenFile(segmentPath(r.folder(), r.bases[i+1]), readFlags)
	if err != nil {
		return got, err
	}
	defer f.Close()
	header := make([]byte, batch.HeaderSize)
	n, err := f.ReadAt(header, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return got, err
	}
	if next, err := batch.Peek(header[:n]); err == nil && got.last.DoubtedBy(next) {
		got, err = r.replay(i, got.last.From)
		return got, cmp.Or(err, segment.ErrOrder)
	}
	return got, nil
}

// findFirst sets the anchor, and makes sure that a segment covers the log's start.
func (r *recovery) findFirst() error {
	start := r.offsets.Start
	if r.anchor = -1; len(r.bases) > 0 {
		if r.anchor = r.endingAt(r.bases[0]); r.bases[0] <= start {
			return nil
		}
	}
	if r.anchor >= 0 {
		r.dir.logger.Warn(fmt.Sprintf("The oldest segments of %s were removed by hand, so it now starts at offset %d.", r.name.folder(), r.bases[0]),
			r.attrs(event.Truncation)...)
		r.offsets.Start, r.offsets.HighWatermark = r.bases[0], max(r.offsets.HighWatermark, r.bases[0])
		return nil
	}
	// An empty stand-in lets the missing records be judged like any others.
	r.bases, r.anchor = slices.Insert(r.bases, 0, start), r.endingAt(start)
	return writeFile(r.dir.fs, segmentPath(r.folder(), start), nil, false)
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
	retire(r.segments)
	for _, base := range r.bases[:i+1] {
		if err := r.dir.fs.Remove(segmentPath(r.folder(), base)); err != nil {
			return err
		}
	}
	r.segments, r.bases, r.damage = nil, r.bases[i+1:], nil
	return r.run()
}

// finish ends the log where the i-th segment stopped making sense, or simply stopped.
func (r *recovery) finish(i int, got replayed, cause error) error {
	seg := r.segments[i]
	size, whole := seg.Size, got.Size == seg.Size && i == len(r.bases)-1
	if cause == nil {
		cause = errMissing
	}
	damaged, keep := got.Next < r.flushed && r.flushed > r.offsets.Start, false
	if !damaged && !whole {
		var err error
		if damaged, keep, err = r.judge(i, got.End(), cause); err != nil {
			return err
		}
	}
	if damaged || whole {
		if r.endAt(i, got, false); damaged {
			_ = r.noteDamage(seg, got.End(), cause, true)
		}
		return nil
	}
	if keep {
		r.doubt() // It may be a flipped bit in records that were acknowledged.
	}
	aside, err := r.cutFiles(seg, got.End(), keep, "torn")
	if errors.Is(err, ErrFull) {
		aside, err = r.cutFiles(seg, got.End(), false, "")
	}
	if err != nil {
		return err
	}
	r.endAt(i, got, true)
	message := fmt.Sprintf("The log of %s ended in an unfinished write, so it was cut at offset %d, dropping %d bytes and %d later segments that were not known to be flushed.",
		r.name.folder(), got.Next, size-got.Size, len(r.bases)-1-i)
	if aside != "" {
		message += " They are kept in " + aside + "."
	}
	r.dir.logger.Warn(message, r.attrs(event.Truncation)...)
	return nil
}

// judge tells damage from a torn tail, beyond what is known to have been flushed.
// A crash leaves a write cut short, and a power loss also blank sectors. Anything
// else is damage if intact batches follow it, if only its offset or epoch is wrong,
// or if the machine has not lost power. A torn tail is worth keeping unless
// it is plainly one unfinished write.
func (r *recovery) judge(i int, good segment.Boundary, cause error) (damaged, keep bool, err error) {
	seg := r.segments[i]
	d := segment.Diagnosis{Cut: true}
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
		d.Survivors = d.Survivors || info.Size() > 0
	}
	if errors.Is(cause, errLastEpoch) {
		return r.dir.sameBoot, true, nil
	}
	if d.Cut || d.Hole && !r.dir.sameBoot {
		return false, d.Survivors, nil
	}
	intact, err := r.intactAt(seg.Base, good.Position)
	return d.Survivors || intact != nil || r.dir.sameBoot, true, err
}
