package storage

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/offsetsfile"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// TruncateTo drops every batch that reaches offset or beyond, so End may fall below offset. With
// keep, they are first saved in the directory returned. Damage at or after the new end goes with
// them.
func (l *Log) TruncateTo(offset int64, keep bool) (aside string, err error) {
	return l.truncateTo(offset, func(l lockedLog) (string, error) { return l.truncate(offset, keep, "truncated") })
}

// TruncateUncommitted is TruncateTo for records that were never committed, but may have
// been acknowledged with acks=1. They are kept in the directory returned, until
// PruneUncommitted needs the room. A full disk keeps none, as a replica that cannot
// follow its leader could never free any.
func (l *Log) TruncateUncommitted(offset int64) (aside string, err error) {
	return l.truncateTo(offset, func(l lockedLog) (string, error) {
		if aside, err := l.truncate(offset, true, uncommitted); !errors.Is(err, ErrFull) {
			return aside, err
		}
		return l.truncate(offset, false, uncommitted)
	})
}

func (l *Log) truncateTo(offset int64, truncate func(lockedLog) (string, error)) (aside string, err error) {
	if offset < 0 {
		return "", kerr.OffsetOutOfRange
	}
	// After an election there is usually nothing to truncate, which must not wait for an fsync.
	if l.endsBy(offset) {
		return "", l.Err()
	}
	return exclusively(l, truncate)
}

// endsBy takes mu, and reports whether the log has no record at or after an offset. If so, it drops
// a last epoch that has no records.
func (l *logState) endsBy(offset int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	nothing := offset > l.end() || offset == l.end() && !l.blocked()
	if nothing {
		l.epochs.TruncateFromEnd(l.end())
	}
	return nothing
}

func (l lockedLog) truncate(offset int64, keep bool, reason string) (aside string, err error) {
	if l.endsBy(offset) {
		return "", nil
	}
	if offset < l.segments[0].Base {
		if keep {
			if aside, err = l.truncateSegment(0, l.segments[0].Base, keep, reason); err != nil {
				return "", err
			}
		}
		return aside, l.resetFollower(offset, nil)
	}
	return l.truncateSegment(l.find(offset), offset, keep, reason)
}

func (l lockedLog) truncateSegment(i int, offset int64, keep bool, reason string) (aside string, err error) {
	seg := l.segments[i]
	r, err := l.replay(i, offset)
	if err != nil {
		return "", l.classifyError(seg, r.End(), err)
	}
	hasGaps := r.Size > 0 && seg.Base < l.GapsEnd()
	if hasGaps {
		if err := l.confirmReplay(i, &r.Summary); err != nil {
			return "", err
		}
	}
	if err := l.leaveWAL(); err != nil {
		return "", err
	}
	if err := l.lowerOffsets(r.Next); err != nil {
		return "", err
	}
	if aside, err = l.truncateFiles(seg, r.End(), keep, reason); err != nil {
		return "", err
	}
	l.setEnd(i, r, true)
	l.mu.Lock()
	l.generation++
	if l.damage != nil && l.damage.Offset >= r.Next {
		l.damage = nil
	}
	l.markDirty()
	l.mu.Unlock()
	if err = l.lowerGapsEnd(); err == nil && hasGaps {
		_ = l.checkpoint(true) // As in appendAtOffsets.
	}
	return aside, err
}

// lowerOffsets durably lowers the saved offsets before records are truncated. Otherwise recovery
// would take those records for lost, or take their successors for flushed and committed.
func (l lockedLog) lowerOffsets(offset int64) error {
	l.mu.Lock()
	l.offsets.Lower(offset)
	mustCommit := l.dir.offsetsFile.Lower(l.logID, offset)
	l.mu.Unlock()
	if mustCommit {
		if err := l.dir.check(l.dir.offsetsFile.Commit()); err != nil {
			return err
		}
	}
	if l.savedStart > offset {
		return l.renameIDFile(offset, l.revision)
	}
	return nil
}

// truncateFiles removes everything after a boundary of a segment from the folder. It syncs at once,
// so that a power loss cannot mix the old records with their successors.
func (l lockedLog) truncateFiles(seg *logSegment, at segment.Boundary, keep bool, reason string) (aside string, err error) {
	d, folder := l.dir, l.folder()
	ls, err := listFolder(d.fs, folder)
	if err == nil && keep {
		aside, err = l.setTailAside(seg, at, reason)
	}
	if err != nil {
		return "", d.check(err)
	}
	// Checkpoints go first, as each is proof that its records were flushed.
	for _, base := range ls.checkpoints {
		if base >= seg.Base {
			err = errors.Join(err, d.fs.Remove(checkpointPath(folder, base)))
		}
	}
	if err == nil {
		err = d.fs.SyncDir(folder)
	}
	if err == nil {
		err = l.removeSegments(ls.segments, seg.Base+min(at.Position, 1), aside)
	}
	if err == nil {
		err = l.shorten(seg, at.Position)
	}
	return aside, d.must(err)
}

// removeSegments deletes the segment files from an offset on, last first, or moves them aside.
func (l lockedLog) removeSegments(bases []int64, from int64, aside string) (err error) {
	fsys, folder := l.dir.fs, l.folder()
	first, _ := slices.BinarySearch(bases, from)
	if first == len(bases) {
		return nil
	}
	for _, base := range slices.Backward(bases[first:]) {
		if err == nil && aside != "" {
			err = fsys.Rename(segmentPath(folder, base), segmentPath(aside, base))
		} else if err == nil {
			err = fsys.Remove(segmentPath(folder, base))
		}
	}
	if err == nil && aside != "" {
		err = fsys.SyncDir(aside)
	}
	if err == nil {
		err = fsys.SyncDir(folder)
	}
	return err
}

// shorten truncates a segment's file, or makes it anew if it is to be empty.
func (l lockedLog) shorten(seg *logSegment, size int64) error {
	if size == 0 {
		l.mu.Lock()
		l.namesUnsynced = true
		l.mu.Unlock()
		return vfs.WriteFile(l.dir.fs, seg.file.Path(), nil, false)
	}
	h, err := seg.file.Acquire()
	if err != nil {
		return err
	}
	defer h.Release()
	if err := h.Truncate(size); err != nil {
		return err
	}
	return h.Sync()
}

// Reset durably empties the log, which goes on at start. Unlike a follower's, it stays there after a
// failure: a leader that fell back to offset 0 would cut the bucket's copy to match.
func (l *Log) Reset(start int64) error {
	return l.resetBy(start, func(l lockedLog) error { return l.reset(start, nil) })
}

// ResetWithProducers is Reset for a follower, after which the log recognises retries of the batches
// before start. The snapshot is what ProducersBelow returned for start. If either cannot be stored,
// the log goes on at offset 0.
func (l *Log) ResetWithProducers(start int64, snapshot []byte) error {
	var producers *producer.Table
	if len(snapshot) > 0 && start > 0 {
		table, err := decodeProducers(snapshot)
		if err != nil {
			return errcode.New(kerr.CorruptMessage, "The leader's producer state cannot be read: %v.", err)
		}
		producers = &table
	}
	return l.resetBy(start, func(l lockedLog) error { return l.resetFollower(start, producers) })
}

func (l *Log) resetBy(start int64, reset func(lockedLog) error) error {
	if start < 0 {
		return kerr.OffsetOutOfRange
	}
	return l.withFileLocks(func(l lockedLog) error {
		if err := l.Err(); err != nil {
			return err
		}
		return reset(l)
	})
}

// resetFollower is reset, but falls back to offset 0, which needs nothing on disk. Otherwise the
// follower could join the ISR at an offset that it has only in memory.
func (l lockedLog) resetFollower(start int64, producers *producer.Table) error {
	err := l.reset(start, producers)
	if err != nil && l.Err() == nil && l.End() == start {
		_ = l.dir.must(l.reset(0, nil))
	}
	return err
}

// reset swaps the log's folder for a new one, so that a crash leaves all of the old log or none.
// It syncs at once: a replica may acknowledge start, and no flush follows until it has a record.
func (l lockedLog) reset(start int64, producers *producer.Table) error {
	if err := l.discardFolder(""); err != nil {
		return err
	}
	l.mu.Lock()
	l.replace(0, len(l.segments), l.newSegment(start))
	l.logID, l.savedStart, l.revision = newLogID(), start, 0
	replacing := l.offsets.Replacing
	l.offsets = offsetsfile.Entry{Start: start, HighWatermark: start, Flushed: start, Offloaded: min(l.offsets.Offloaded, start), Replacing: replacing}
	l.noteOffloaded(start)
	l.derivedState, l.tail, l.snapshots, l.damage = derivedState{}, nil, nil, nil
	l.priorCheckpoint, l.gapsEnd, l.namesUnsynced, l.epochFile = -1, 0, false, nil
	l.generation++
	l.mu.Unlock()
	if start == 0 {
		return nil
	}
	err := l.ensureFolder()
	if err == nil && producers != nil {
		err = l.restoreProducers(start, *producers)
	}
	if err == nil {
		err = l.dir.syncFolder(l.folder())
	}
	if err == nil {
		err = l.dir.syncNames()
	}
	if err == nil && replacing > 0 {
		err = l.commitOffsets()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.offsets.Offloaded > 0 {
		l.markDirty()
	}
	return err
}

// restoreProducers keeps the producer state from before start as retention keeps it: in the
// checkpoint of a segment that is gone.
func (l lockedLog) restoreProducers(start int64, producers producer.Table) error {
	state := derivedState{producers: producers}
	prior := segment.Checkpoint{Index: segment.NewIndex(start - 1), State: state.encode()}
	prior.Next = start
	l.mu.Lock()
	l.priorCheckpoint, l.derivedState = prior.Base, state
	l.mu.Unlock()
	return l.dir.check(vfs.WriteFile(l.dir.fs, checkpointPath(l.folder(), prior.Base), prior.Encode(), true))
}

// discardFolder deletes the log's folder or, given a reason, sets it aside. The caller goes on to
// close or reset the log.
func (l lockedLog) discardFolder(asideReason string) (err error) {
	if !l.onDisk {
		return nil
	}
	if asideReason != "" {
		if err := l.leaveWAL(); err != nil { // Replay does not reach what is set aside.
			return err
		}
	}
	l.syncLock.Lock()
	defer l.syncLock.Unlock()
	if asideReason != "" {
		_, err = l.dir.setFolderAside(l.name, asideReason)
	} else {
		err = l.dir.discard(l.folder())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return l.dir.check(err)
	}
	retireFiles(l.segments)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onDisk, l.needsWAL, l.inWAL = false, nil, false
	l.dir.offsetsFile.Drop(l.logID)
	wake(l.dir.wakeRounds)
	return nil
}

// setEnd makes a replayed point of the i-th segment the log's end in memory. cut says whether
// truncateFiles has done the same on disk.
func (l lockedLog) setEnd(i int, r replayed, cut bool) {
	l.mu.Lock()
	was := l.segments[i]
	seg := &logSegment{Index: r.Index, loaded: true, file: was.file}
	if r.Size == 0 {
		seg.Arrival = segment.Arrival{}
	}
	if !cut && was.checkpointed <= r.Size {
		seg.checkpointed = was.checkpointed
	}
	unused := l.replace(i, len(l.segments), seg)
	if cut && r.Size == 0 {
		seg.file = l.fileAt(was.Base)
	} else {
		unused = unused[1:]
	}
	l.derivedState, l.tail, l.snapshots = r.derivedState, nil, nil
	l.offsets.Lower(r.Next)
	l.epochs.TruncateFromStart(l.segments[0].Base)
	l.producers.Commit(l.offsets.HighWatermark)
	l.mu.Unlock()
	retireFiles(unused)
}
