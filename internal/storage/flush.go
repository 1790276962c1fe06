package storage

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
	"github.com/tidemark-log/tidemark/internal/storage/wal"
)

// flusher makes a log durable: it flushes through the write-ahead log, syncs segments, writes their
// checkpoints and saves the log start offset. Appends never wait for it. Unless they say otherwise,
// its unexported methods expect the flush lock to be held.
type flusher struct {
	*logState
	// flushLock is held to flush, and to remove or rename the log's files.
	flushLock vfs.Mutex
	// syncLock is held to sync segments. The kernel reports a failure to only one of two fsyncs
	// that overlap.
	syncLock vfs.Mutex
	// savedStart and revision are in the name of the id file.
	savedStart, revision int64
	// flushedIn is the segment in which the last flush ended, and flushedSize where.
	flushedIn   *logSegment
	flushedSize int64
	// inWAL is set if the write-ahead log may have records of this revision.
	inWAL bool
}

// Flush returns once all that was appended before the call is on disk. Concurrent calls share one
// fsync, and appends go on meanwhile. Small flushes share it with the directory's other logs too.
func (fl *flusher) Flush() error {
	target := fl.End()
	if fl.Flushed() >= target {
		return fl.Err()
	}
	fl.flushLock.Lock()
	defer fl.flushLock.Unlock()
	if fl.Flushed() >= target {
		return fl.Err()
	}
	if err := fl.flushToWAL(); !errors.Is(err, wal.ErrRefused) {
		return err
	}
	return fl.sync()
}

// sync makes the log's own files durable up to its present end.
func (fl *flusher) sync() error {
	fl.syncLock.Lock()
	defer fl.syncLock.Unlock()
	fl.mu.Lock()
	active, names, epochs, err := fl.active(), fl.namesUnsynced, fl.epochsUnsynced, fl.err()
	end := active.End()
	var unsynced []*logSegment
	if end.Offset > fl.offsets.Flushed {
		unsynced = fl.segments[fl.find(fl.offsets.Flushed):]
	}
	if seg := fl.needsWAL; seg != nil && !slices.Contains(unsynced, seg) {
		unsynced = append(slices.Clip(unsynced), seg)
	}
	fl.namesUnsynced, fl.epochsUnsynced = false, false
	fl.mu.Unlock()

	for _, seg := range unsynced {
		if err == nil {
			err = fl.dir.syncSegment(seg)
		}
	}
	if err == nil {
		fl.mu.Lock()
		fl.needsWAL = nil
		fl.mu.Unlock()
	}
	if err == nil && epochs {
		err = fl.syncEpochs()
	}
	if err == nil && names {
		err = fl.dir.syncFolder(fl.folder())
	}
	if err == nil && names {
		err = fl.dir.syncNames()
	}

	fl.mu.Lock()
	defer fl.mu.Unlock()
	if err != nil {
		fl.namesUnsynced, fl.epochsUnsynced = fl.namesUnsynced || names, fl.epochsUnsynced || epochs
		return err
	}
	fl.setFlushed(active, end)
	return nil
}

// setFlushed notes that the log is durable up to a boundary of a segment. The caller holds mu too.
func (fl *flusher) setFlushed(seg *logSegment, end segment.Boundary) {
	fl.flushedIn, fl.flushedSize = seg, end.Position
	if end.Offset > fl.offsets.Flushed {
		fl.offsets.Flushed = end.Offset
		fl.markDirty()
	}
}

// syncSegment never tries twice. After a failed fsync the kernel may mark the pages
// clean, so that a second one succeeds without writing them.
func (d *dir) syncSegment(seg *logSegment) error {
	h, err := seg.file.Acquire()
	if err != nil {
		return d.check(err)
	}
	defer h.Release()
	began := time.Now()
	err = h.Sync()
	d.store.opts.OnSync(time.Since(began))
	return d.must(err)
}

// checkpoint syncs the log, and then saves the checkpoints that its sealed segments lack and, if
// asked, one for the active segment.
func (fl *flusher) checkpoint(withActive bool) error {
	type job struct {
		segment.Checkpoint
		seg    *logSegment
		sealed bool
	}
	var jobs []job
	fl.mu.Lock()
	for _, seg := range fl.segments {
		if seg.pendingState != nil {
			jobs = append(jobs, job{segment.Checkpoint{Index: seg.Index, State: seg.pendingState}, seg, true})
		}
	}
	if seg := fl.active(); withActive && seg.Size > seg.checkpointed && !fl.blocked() {
		jobs = append(jobs, job{segment.Checkpoint{Index: seg.Index, State: fl.encode()}, seg, false})
	}
	fl.mu.Unlock()
	if len(jobs) == 0 && !withActive {
		return nil
	}
	if err := fl.sync(); err != nil {
		return err
	}
	for _, j := range jobs {
		// A sealed segment's is synced, because it outlives the batches that could rebuild it.
		// So is one with gaps, as only its digests can confirm their offsets.
		if err := vfs.WriteFile(fl.dir.fs, checkpointPath(fl.folder(), j.Base), j.Encode(), j.sealed || j.Base < fl.GapsEnd()); err != nil {
			return fl.dir.check(err)
		}
		fl.mu.Lock()
		if j.seg.checkpointed = j.Size; j.sealed {
			j.seg.pendingState = nil
			fl.unloadIndexes(maxLoaded)
		} else {
			fl.unsavedSince = 0
		}
		fl.mu.Unlock()
	}
	return nil
}

// checkpointNow is checkpoint for a caller that does not hold the flush lock.
func (fl *flusher) checkpointNow(withActive bool) error {
	// Most of the bytes are synced first, while flushes can go on.
	if err := fl.syncBehindWAL(); err != nil {
		return err
	}
	fl.flushLock.Lock()
	defer fl.flushLock.Unlock()
	return fl.checkpoint(withActive)
}

// AdvanceStart durably raises Start, for DeleteRecords (KIP-107). Beyond the high watermark it
// returns kerr.OffsetOutOfRange.
func (fl *flusher) AdvanceStart(offset int64) error {
	fl.flushLock.Lock()
	defer fl.flushLock.Unlock()
	if err := locked(&fl.mu, fl.writable); err != nil {
		return err
	}
	if hw := fl.HighWatermark(); offset > hw {
		return errcode.New(kerr.OffsetOutOfRange, "Records can be deleted only below the high watermark, %d, and %d is beyond it.", hw, offset)
	}
	return fl.saveStart(offset)
}

// saveStart raises Start and makes it durable.
func (fl *flusher) saveStart(offset int64) error {
	if offset = max(offset, fl.Start()); offset > fl.savedStart {
		if err := fl.renameIDFile(offset, fl.revision); err != nil {
			return err
		}
		if err := fl.dir.syncNames(); err != nil {
			return err
		}
	}
	fl.FollowStart(offset)
	return nil
}

// renameIDFile durably changes the log start offset and the revision in the id file's name.
func (fl *flusher) renameIDFile(start, revision int64) error {
	folder, was := fl.folder(), idFile{fl.name.TopicID, fl.logID, fl.savedStart, fl.revision}
	next := idFile{was.topicID, was.logID, start, revision}
	if err := fl.dir.fs.Rename(filepath.Join(folder, was.String()), filepath.Join(folder, next.String())); err != nil {
		return fl.dir.check(err)
	}
	fl.savedStart, fl.revision = start, revision
	return fl.dir.must(fl.dir.fs.SyncDir(folder))
}
