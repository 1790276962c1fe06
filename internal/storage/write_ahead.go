package storage

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/storage/segment"
	"github.com/tidemark-log/tidemark/internal/storage/wal"
)

// A small flush copies the new bytes from the page cache into the directory's write-ahead log, and
// leaves the segment to be synced later. Two rules keep that safe:
//
//   - The WAL keeps a record until its segment has been synced (reclaimWAL).
//   - Whatever changes or moves bytes that were written first voids the log's records (leaveWAL).

const (
	// walFormat is the first format to have the WAL. A release that does not know it would not replay it.
	walFormat = 2
	// maxWALFlush is the most that one flush writes twice. More is worth an fsync of its own.
	maxWALFlush = scanWindow
	// Each of the WAL's two files takes at most maxWALFile, and one of walFileParts of its disk.
	maxWALFile   = 64 << 20
	walFileParts = 100
)

func (d *dir) newWAL() *wal.WAL[*flusher] {
	size := d.store.opts.walFileBytes
	if capacity := d.capacity.Load(); capacity > 0 {
		size = min(size, capacity/walFileParts)
	}
	return wal.New[*flusher](wal.Options{
		FS: d.fs, Dir: d.path, FileBytes: int(size), TakeSpace: d.takeSpace,
		OnSealed: func() { wake(d.wakeReclaim) }, OnSync: d.store.opts.OnSync,
	})
}

// PendingFlush is a small flush whose bytes are in the WAL's next write. It holds the flush lock.
type PendingFlush struct {
	// Bytes is how many it adds to that write.
	Bytes int64

	fl     *flusher
	seg    *logSegment
	end    segment.Boundary
	ticket wal.Ticket
}

// BeginFlush lets one goroutine flush many logs with one write: it begins with each, and then calls
// End on each. It waits for no other flush, and reports false if the log needs Flush instead.
func (fl *flusher) BeginFlush() (PendingFlush, bool) {
	if !fl.flushLock.TryLock() {
		return PendingFlush{}, false
	}
	pending, err := fl.addToWAL()
	if err != nil {
		fl.flushLock.Unlock()
	}
	return pending, err == nil
}

// End reports whether all that was appended before BeginFlush is on disk. If not, the log needs
// Flush, which also meets any error again.
func (p PendingFlush) End() bool {
	defer p.fl.flushLock.Unlock()
	return p.await() == nil
}

// flushToWAL makes the log durable up to its end, or returns wal.ErrRefused.
func (fl *flusher) flushToWAL() error {
	pending, err := fl.addToWAL()
	if err != nil {
		return err
	}
	return pending.await()
}

// addToWAL returns wal.ErrRefused if the flush takes a sync of the log's own files.
func (fl *flusher) addToWAL() (PendingFlush, error) {
	fl.mu.Lock()
	seg := fl.active()
	end := seg.End()
	// Replay creates no file, and writes only to segments.
	suitable := fl.store.format() >= walFormat && fl.err() == nil && !fl.namesUnsynced && !fl.epochsUnsynced &&
		seg == fl.flushedIn && end.Position-fl.flushedSize <= maxWALFlush && end.Offset > fl.offsets.Flushed
	if suitable {
		fl.needsWAL, fl.inWAL = seg, true
	}
	fl.mu.Unlock()
	if !suitable {
		return PendingFlush{}, wal.ErrRefused
	}
	ticket, err := fl.copyToWAL(seg, end.Position)
	return PendingFlush{end.Position - fl.flushedSize, fl, seg, end, ticket}, err
}

func (p PendingFlush) await() error {
	fl := p.fl
	if err := fl.dir.walError(fl.dir.wal.Await(p.ticket)); err != nil {
		return err
	}
	fl.dir.hintWriteBack(p.seg, p.end.Position-p.Bytes, p.end.Position)
	fl.mu.Lock()
	defer fl.mu.Unlock()
	fl.setFlushed(p.seg, p.end)
	return nil
}

// copyToWAL adds a record of a segment's bytes from the last flush up to a position.
func (fl *flusher) copyToWAL(seg *logSegment, end int64) (wal.Ticket, error) {
	h, err := seg.file.Acquire()
	if err != nil {
		return 0, fl.dir.check(err)
	}
	defer h.Release()
	buffer := fl.store.scanBuffers.get()
	defer fl.store.scanBuffers.put(buffer)
	data := (*buffer)[:end-fl.flushedSize]
	if _, err := h.ReadAt(data, fl.flushedSize); errors.Is(err, io.EOF) {
		return 0, wal.ErrRefused // The file was cut from outside, which its readers will report.
	} else if err != nil {
		return 0, fl.dir.check(err)
	}
	ticket, err := fl.dir.wal.Add(wal.Record{
		Folder: fl.folderName, LogID: fl.logID, Revision: fl.revision, Segment: seg.Base, Position: fl.flushedSize, Data: data,
	}, fl)
	return ticket, fl.dir.walError(err)
}

// walError takes the directory offline for any error of its WAL but a refusal.
func (d *dir) walError(err error) error {
	if errors.Is(err, wal.ErrRefused) {
		return err
	}
	return d.must(err)
}

// syncBehindWAL syncs the segment that depends on the WAL, if there is one. The caller need not
// hold the flush lock, so flushes go on meanwhile.
func (fl *flusher) syncBehindWAL() error {
	fl.syncLock.Lock()
	defer fl.syncLock.Unlock()
	fl.mu.Lock()
	seg, d, err := fl.needsWAL, fl.dir, fl.err()
	fl.needsWAL = nil // A flush during the fsync sets it again.
	fl.mu.Unlock()
	if seg == nil {
		return nil
	}
	if err == nil {
		err = d.syncSegment(seg)
	}
	if err != nil {
		fl.mu.Lock()
		fl.needsWAL = seg
		fl.mu.Unlock()
	}
	return err
}

// leaveWAL makes the segments do without the WAL, and then voids the log's records in it by
// starting a new revision. It needs no room on the disk.
func (fl *flusher) leaveWAL() error {
	if !fl.inWAL {
		return nil
	}
	err := fl.syncBehindWAL()
	if err == nil {
		err = fl.renameIDFile(fl.savedStart, fl.revision+1)
	}
	fl.inWAL = err != nil
	return err
}

// runReclaim frees each file that the WAL has sealed. After a lack of room or descriptors it tries again.
func (d *dir) runReclaim() {
	for await(d.store, d.wakeReclaim) && d.err() == nil {
		if d.reclaimWAL() != nil && await(d.store, time.After(roundInterval)) {
			wake(d.wakeReclaim)
		}
	}
}

func (d *dir) reclaimWAL() error {
	var syncErr error
	err := d.wal.Reclaim(func(logs []*flusher) error {
		var syncers errgroup.Group
		syncers.SetLimit(diskParallelism)
		for _, fl := range logs {
			if fl.Dir() == d.path { // A log that has moved was synced then.
				syncers.Go(fl.syncBehindWAL)
			}
		}
		if syncErr = syncers.Wait(); syncErr == nil {
			// A deleted log was not synced, so it must not come back without the WAL.
			syncErr = d.syncNames()
		}
		return syncErr
	})
	if syncErr != nil {
		return syncErr
	}
	return d.walError(err)
}
