package storage

import (
	"time"

	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// Flush returns once all that was appended before the call is on disk. Concurrent calls share one
// fsync, and appends go on meanwhile.
func (l *Log) Flush() error {
	target := l.End()
	if l.Flushed() >= target {
		return l.Err()
	}
	l.disk.Lock()
	defer l.disk.Unlock()
	if l.Flushed() >= target {
		return l.Err()
	}
	return l.sync()
}

// sync makes the log durable up to its present end. The caller holds disk.
func (l *Log) sync() error {
	l.mu.Lock()
	end, names, epochs, err := l.end(), l.newNames, l.newEpochs, l.err()
	var unsynced []*segmentFile
	if end > l.offsets.Flushed {
		unsynced = l.segments[l.find(l.offsets.Flushed):]
	}
	l.newNames, l.newEpochs = false, false
	l.mu.Unlock()

	for _, seg := range unsynced {
		if err == nil {
			err = l.syncSegment(seg)
		}
	}
	if err == nil && epochs {
		err = l.syncEpochs()
	}
	if err == nil && names {
		err = l.dir.syncFolder(l.folder())
	}
	if err == nil && names {
		err = l.dir.syncNames()
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.newNames, l.newEpochs = l.newNames || names, l.newEpochs || epochs
	} else if end > l.offsets.Flushed {
		l.offsets.Flushed = end
		l.touch()
	}
	return err
}

// syncSegment never tries twice. After a failed fsync the kernel may mark the pages
// clean, so that a second one succeeds without writing them.
func (l *Log) syncSegment(seg *segmentFile) error {
	h, err := seg.file.Acquire()
	if err != nil {
		return l.dir.check(err)
	}
	defer h.Release()
	began := time.Now()
	err = h.Sync()
	if observe := l.store.opts.OnSync; observe != nil {
		observe(time.Since(began))
	}
	return l.dir.must(err)
}

// checkpoint syncs the log, and then saves the checkpoints that its sealed
// segments lack and, if asked, one for the active segment. The caller holds disk.
func (l *Log) checkpoint(withActive bool) error {
	type job struct {
		segment.Checkpoint
		seg    *segmentFile
		sealed bool
	}
	var jobs []job
	l.mu.Lock()
	for _, seg := range l.segments {
		if seg.closing != nil {
			jobs = append(jobs, job{segment.Checkpoint{Index: seg.Index, State: seg.closing}, seg, true})
		}
	}
	if seg := l.active(); withActive && seg.Size > seg.saved && !l.blocked() {
		jobs = append(jobs, job{segment.Checkpoint{Index: seg.Index, State: l.encode()}, seg, false})
	}
	l.mu.Unlock()
	if len(jobs) == 0 && !withActive {
		return nil
	}
	if err := l.sync(); err != nil {
		return err
	}
	for _, j := range jobs {
		// A sealed segment's is synced, because it outlives the batches that could rebuild it.
		// So is one with gaps, as nothing else vouches for their offsets.
		if err := writeFile(l.dir.fs, checkpointPath(l.folder(), j.Base), j.Encode(), j.sealed || j.Base < l.GapsEnd()); err != nil {
			return l.dir.check(err)
		}
		l.mu.Lock()
		if j.seg.saved = j.Size; j.sealed {
			j.seg.closing = nil
			l.unloadIndexes(maxLoaded)
		} else {
			l.unsavedSince = 0
		}
		l.mu.Unlock()
	}
	return nil
}
