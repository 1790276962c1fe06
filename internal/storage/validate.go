package storage

import (
	"cmp"
	"io"
	"path/filepath"
	"slices"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// A batch's checksum leaves out its offset and its leader epoch. The log's history says what
// the epoch must be. The offset must be the one after the batch before or, where there may be
// gaps, add up to the digest at the next index entry.

// scan calls visit with each whole, checked batch of a view from a boundary on,
// until it returns false or an error. It returns the last boundary known to be good.
func (v *view) scan(file io.ReaderAt, at segment.Boundary, visit func(batch.Batch) (bool, error)) (segment.Boundary, error) {
	return v.scanTo(file, at, v.Size, func(s *segment.Scanner) (bool, error) {
		b, err := s.Whole()
		if err != nil {
			return false, err
		}
		return visit(b)
	})
}

// scanTo is scan up to a position. It checks the headers, and leaves the checksums to visit.
func (v *view) scanTo(file io.ReaderAt, at segment.Boundary, end int64, visit func(*segment.Scanner) (bool, error)) (segment.Boundary, error) {
	buffer := v.log.store.scanBuffers.get()
	defer v.log.store.scanBuffers.put(buffer)
	s := segment.NewScanner(file, at.Position, end, *buffer)
	var confirmed segment.Boundary
	for more := true; more && at.Position < end; {
		var err error
		if at.Offset < v.gapsEnd && at.Position >= confirmed.Position {
			if confirmed, err = v.confirmOffsets(file, at.Position); err != nil {
				return confirmed, err
			}
		}
		b, err := v.next(s, at)
		if err == nil {
			more, err = visit(s)
		}
		if err != nil {
			return at, err
		}
		at = segment.Boundary{Offset: b.NextOffset(), Position: at.Position + int64(b.Size())}
	}
	return at, nil
}

// checkRead checks the batches that were located for a read, or looks into the error that
// locating them gave. It returns where they end or, after an error, the last good boundary.
func (v *view) checkRead(file io.ReaderAt, q query, from, to segment.Boundary, located error) (segment.Boundary, error) {
	if located != nil && !segment.IsCorrupt(located) || located == nil && from == to && !q.atLeastOne {
		return to, located
	}
	start, end := from, to.Position
	if entry := v.Before(q.offset); located != nil || entry.Offset < v.gapsEnd {
		start = entry // The search went by headers, and one before from may have misled it.
	}
	if located != nil || from == to {
		end = v.Size // The batch that stopped the search is checked too.
	}
	good, err := v.scanTo(file, start, end, func(s *segment.Scanner) (bool, error) {
		return s.Position() < to.Position, s.Check()
	})
	if err != nil {
		return good, err
	}
	return to, located
}

// confirmOffsets compares the headers between the index entries around a position with the
// entries' digests. It returns the second entry's boundary or, after an error, the first's.
func (v *view) confirmOffsets(file io.ReaderAt, position int64) (segment.Boundary, error) {
	if v.NoDigests {
		if err := v.addDigests(file); err != nil {
			return segment.Boundary{Offset: v.Base}, err
		}
	}
	before, after := v.Around(position)
	digest, err := v.digestTo(file, before, after.Position)
	if err == nil && digest != after.Digest {
		err = segment.ErrOrder
	}
	if err != nil {
		return before.Boundary, err
	}
	return after.Boundary, nil
}

// digestTo extends an index entry's digest over the batches up to a position.
func (v *view) digestTo(file io.ReaderAt, from segment.Entry, end int64) (int64, error) {
	buffer := v.log.store.seekBuffers.get()
	defer v.log.store.seekBuffers.put(buffer)
	s := segment.NewScanner(file, from.Position, end, *buffer)
	seen := segment.Summary{Next: from.Offset, Size: from.Position, Digest: from.Digest}
	for seen.Size < end {
		b, err := v.next(s, seen.End())
		if err != nil {
			return 0, err
		}
		seen.Add(b)
	}
	return seen.Digest, nil
}

// addDigests works out the digests that a view's entries lack, and checks them against the segment's.
func (v *view) addDigests(file io.ReaderAt) (err error) {
	entries := append(slices.Clone(v.Entries), segment.Entry{Boundary: v.End()})
	last := segment.Entry{Boundary: segment.Boundary{Offset: v.Base}}
	for i := range entries {
		if entries[i].Digest, err = v.digestTo(file, last, entries[i].Position); err != nil {
			return err
		}
		last = entries[i]
	}
	if last.Digest != v.Digest {
		return errMismatch
	}
	n := len(v.Entries)
	v.Entries, v.NoDigests = entries[:n], false
	v.log.mu.Lock()
	defer v.log.mu.Unlock()
	if seg := v.seg; seg.loaded && seg.NoDigests && len(seg.Entries) >= n {
		seg.Entries, seg.NoDigests = slices.Concat(v.Entries, seg.Entries[n:]), false
	}
	return nil
}

// confirmReplay checks a replayed part of the i-th segment against the digest of the whole, before
// a truncation makes that part's own digest the only one. The caller holds the append lock.
func (rd *reader) confirmReplay(i int, part *segment.Summary) error {
	v := locked(&rd.mu, func() view { return rd.view(i) })
	h, err := rd.open(&v, false, true)
	if err != nil {
		return err
	}
	defer h.Release()
	digest, err := v.digestTo(h, segment.Entry{Boundary: part.End(), Digest: part.Digest}, v.Size)
	if digest != v.Digest {
		err = cmp.Or(err, errMismatch)
	}
	return rd.classifyError(v.seg, segment.Boundary{Offset: v.Base}, err)
}

// No checksum covers a batch's offset, so a bit that flips there looks like a gap
// that compaction left. A log therefore keeps, in the name of an empty file, how far
// its real gaps reach. Any gap beyond that is damage. Below it, the digests in the
// segments' checkpoints tell where each batch belongs.

const gapsSuffix = ".gaps"

func gapsPath(folder string, end int64) string {
	return filepath.Join(folder, segment.FileName(end, gapsSuffix))
}

// GapsEnd returns an offset by which every batch that follows a gap has ended, or 0
// if the log never had one. Followers need to be told.
func (l *logState) GapsEnd() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.gapsEnd
}

// raiseGapsEnd durably raises GapsEnd, before the gaps are written. The caller holds the append
// lock or, if the log is on disk, the flush lock.
func (l *Log) raiseGapsEnd(end int64) error {
	if end <= l.GapsEnd() {
		return nil
	}
	err := l.ensureFolder()
	if err == nil {
		err = l.dir.check(vfs.WriteFile(l.dir.fs, gapsPath(l.folder(), end), nil, false))
	}
	if err == nil {
		err = l.dir.syncFolder(l.folder())
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	lower, higher := min(l.gapsEnd, end), max(l.gapsEnd, end)
	l.gapsEnd = higher
	l.mu.Unlock()
	if 0 < lower && lower < higher {
		_ = l.dir.fs.Remove(gapsPath(l.folder(), lower)) // If it stays, the highest counts.
	}
	return nil
}

// lowerGapsEnd brings GapsEnd down to the end of a log that has become shorter. Otherwise a flipped
// offset in its last batch would pass for a gap.
func (l lockedLog) lowerGapsEnd() error {
	end, old := l.end(), l.GapsEnd()
	if old <= end {
		return nil
	}
	// Batches may lie beyond damage. And a bound that stays too high harms no good batch.
	if !locked(&l.mu, l.blocked) && l.dir.fs.Rename(gapsPath(l.folder(), old), gapsPath(l.folder(), end)) == nil {
		l.mu.Lock()
		l.gapsEnd = end
		l.mu.Unlock()
	}
	// A crash may have kept raiseGapsEnd from syncing the name, and it will not try again.
	return l.dir.syncFolder(l.folder())
}
