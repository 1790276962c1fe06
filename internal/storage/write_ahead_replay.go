package storage

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
	"github.com/tidemark-log/tidemark/internal/storage/wal"
)

// walReplay puts what a crash has left in the write-ahead log back into the segments, before
// their logs are recovered. A crash meanwhile only makes the next start do it again.
type walReplay struct {
	*dir
	folders  map[string]replayFolder
	segments map[segmentKey]*filecache.File
}

// replayFolder is where a log is now, and its files. A log that is gone has none.
type replayFolder struct {
	path string
	listing
}

type segmentKey struct {
	folder string
	base   int64
}

// replayWAL ends with the segments synced and the WAL removed. It reports whether records that
// were flushed may be missing.
func (d *dir) replayWAL() (damaged bool, err error) {
	r := walReplay{d, map[string]replayFolder{}, map[segmentKey]*filecache.File{}}
	defer func() {
		for _, file := range r.segments {
			file.Retire()
		}
	}()
	if damaged, err = wal.Replay(d.fs, d.path, r.apply); err == nil {
		var bad bool
		bad, err = r.sync()
		damaged = damaged || bad
	}
	if vfs.IsFull(err) {
		return false, fmt.Errorf("the disk has no room for the records in its write-ahead log; free %d MiB and restart the node: %w", 2*maxWALFile>>20, err)
	} else if err != nil {
		return false, err
	}
	if damaged {
		d.logger.Warn(fmt.Sprintf("The write-ahead log in %s is damaged, so its partitions may lack their latest records, and do not count as complete in an election.", d.path),
			event.Disk.Attr())
	}
	return damaged, wal.Remove(d.fs, d.path)
}

// apply writes a record's bytes even if they seem to be there: after a failed fsync, the page
// cache can hold what the disk never will.
func (r *walReplay) apply(record wal.Record) error {
	ls, err := r.locate(record.Folder)
	if _, exists := slices.BinarySearch(ls.segments, record.Segment); !exists || !ls.idFile.owns(record) {
		return err
	}
	key := segmentKey{record.Folder, record.Segment}
	if r.segments[key] == nil {
		r.segments[key] = r.store.files.File(segmentPath(ls.path, key.base), unwatched{})
	}
	h, err := r.segments[key].Acquire()
	if err != nil {
		return err
	}
	defer h.Release()
	_, err = h.WriteAt(record.Data, record.Position)
	return err
}

// owns reports whether a record is of this log, and has not been voided.
func (f *idFile) owns(record wal.Record) bool {
	return f != nil && f.logID == record.LogID && f.revision == record.Revision
}

// locate finds a log's folder, also if it was moved by hand to another directory after the crash.
func (r *walReplay) locate(folder string) (replayFolder, error) {
	found, known := r.folders[folder]
	if known || filepath.Base(folder) != folder {
		return found, nil
	}
	found, err := r.listForReplay(folder)
	if err != nil {
		return found, err
	}
	for _, other := range r.store.dirs {
		if found.idFile != nil || other == r.dir || other.err() != nil {
			continue
		}
		moved, err := other.listForReplay(folder)
		if other.must(err) == nil && moved.idFile != nil {
			found = moved
		}
	}
	r.folders[folder] = found
	return found, nil
}

func (d *dir) listForReplay(folder string) (replayFolder, error) {
	path := filepath.Join(d.path, folder)
	ls, err := listFolder(d.fs, path)
	if err != nil {
		return replayFolder{}, vfs.IgnoreMissing(err)
	}
	return replayFolder{path, ls}, nil
}

// sync reports whether any bytes that were replayed read back wrong. The WAL may have copied them so,
// and then every start would fail in the same way. Recovery treats them like any others.
func (r *walReplay) sync() (damaged bool, err error) {
	var bad atomic.Bool
	var syncers errgroup.Group
	syncers.SetLimit(diskParallelism)
	for _, file := range r.segments {
		syncers.Go(func() error {
			h, err := file.Acquire()
			if err != nil {
				return err
			}
			defer h.Release()
			if err = h.Sync(); errors.Is(err, filecache.ErrLostWrite) {
				bad.Store(true)
				return nil
			}
			return err
		})
	}
	err = syncers.Wait()
	return bad.Load(), err
}

// unwatched is the watcher of a file that belongs to no log yet.
type unwatched struct{}

func (unwatched) BeginRead() int { return 0 }
func (unwatched) EndRead(int)    {}
