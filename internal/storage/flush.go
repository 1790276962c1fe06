package storage

import (
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// flusher makes a log durable: it syncs segments, writes their checkpoints and saves the log start
// offset. Appends never wait for it. Its unexported methods expect the flush lock to be held.
type flusher struct {
	*logState
	// flushLock is held to sync, and to remove or rename the log's files.
	flushLock vfs.Mutex
	// labelStart is the log start offset in the name of the id file.
	labelStart int64
}

// Flush returns once all that was appended before the call is on disk. Concurrent calls share one
// fsync, and appends go on meanwhile.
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
	return fl.sync()
}

// sync makes the log durable up to its present end. The caller holds disk.
func (fl *flusher) sync() error {
	fl.mu.Lock()
	end, names, epochs, err := fl.end(), fl.newNames, fl.newEpochs, fl.err()
	var unsynced []*segmentFile
	if end > fl.offsets.Flushed {
		unsynced = fl.segments[fl.find(fl.offsets.Flushed):]
	}
	fl.newNames, fl.newEpochs = false, false
	fl.mu.Unlock()

	for _, seg := range unsynced {
		if err == nil {
			err = fl.syncSegment(seg)
		}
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
		fl.newNames, fl.newEpochs = fl.newNames || names, fl.newEpochs || epochs
	} else if end > fl.offsets.Flushed {
		fl.offsets.Flushed = end
		fl.touch()
	}
	return err
}

// syncSegment never tries twice. After a failed fsync the kernel may mark the pages
// clean, so that a second one succeeds without writing them.
func (fl *flusher) syncSegment(seg *segmentFile) error {
	h, err := seg.file.Acquire()
	if err != nil {
		return fl.dir.check(err)
	}
	defer h.Release()
	began := time.Now()
	err = h.Sync()
	if observe := fl.store.opts.OnSync; observe != nil {
		observe(time.Since(began))
	}
	return fl.dir.must(err)
}

// checkpoint syncs the log, and then saves the checkpoints that its sealed
// segments lack and, if asked, one for the active segment. The caller holds disk.
func (fl *flusher) checkpoint(withActive bool) error {
	type job struct {
		segment.Checkpoint
		seg    *segmentFile
		sealed bool
	}
	var jobs []job
	fl.mu.Lock()
	for _, seg := range fl.segments {
		if seg.closing != nil {
			jobs = append(jobs, job{segment.Checkpoint{Index: seg.Index, State: seg.closing}, seg, true})
		}
	}
	if seg := fl.active(); withActive && seg.Size > seg.saved && !fl.blocked() {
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
		// So is one with gaps, as nothing else vouches for their offsets.
		if err := writeFile(fl.dir.fs, checkpointPath(fl.folder(), j.Base), j.Encode(), j.sealed || j.Base < fl.GapsEnd()); err != nil {
			return fl.dir.check(err)
		}
		fl.mu.Lock()
		if j.seg.saved = j.Size; j.sealed {
			j.seg.closing = nil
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
	fl.flushLock.Lock()
	defer fl.flushLock.Unlock()
	return fl.checkpoint(withActive)
}

// AdvanceStart durably raises Start. Beyond the high watermark it returns kerr.OffsetOutOfRange.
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

// saveStart raises Start and makes it durable. The caller holds disk.
func (fl *flusher) saveStart(offset int64) error {
	if offset = max(offset, fl.Start()); offset > fl.labelStart {
		if err := fl.relabel(offset); err != nil {
			return err
		}
		if err := fl.dir.syncNames(); err != nil {
			return err
		}
	}
	fl.FollowStart(offset)
	return nil
}

// relabel durably changes the start offset in the label. The caller holds disk.
func (fl *flusher) relabel(start int64) error {
	folder := fl.folder()
	if err := fl.dir.fs.Rename(filepath.Join(folder, fl.label(fl.labelStart)), filepath.Join(folder, fl.label(start))); err != nil {
		return fl.dir.check(err)
	}
	fl.labelStart = start
	return fl.dir.must(fl.dir.fs.SyncDir(folder))
}
