package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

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
	folders  map[string]listing
	segments map[segmentKey]*filecache.File
}

type segmentKey struct {
	folder string
	base   int64
}

// replayWAL ends with the segments synced and the WAL removed. It reports whether records that
// were flushed may be missing.
func (d *dir) replayWAL() (damaged bool, err error) {
	r := walReplay{d, map[string]listing{}, map[segmentKey]*filecache.File{}}
	defer func() {
		for _, file := range r.segments {
			file.Retire()
		}
	}()
	if damaged, err = wal.Replay(d.fs, d.path, r.apply); err == nil {
		err = r.sync()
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
	ls, err := r.list(record.Folder)
	if _, exists := slices.BinarySearch(ls.segments, record.Segment); !exists || !ls.idFile.owns(record) {
		return err
	}
	key := segmentKey{record.Folder, record.Segment}
	if r.segments[key] == nil {
		r.segments[key] = r.store.files.File(segmentPath(filepath.Join(r.path, key.folder), key.base), unwatched{})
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

// list returns a log's files. A folder that is gone has none.
func (r *walReplay) list(folder string) (listing, error) {
	ls, known := r.folders[folder]
	if known || filepath.Base(folder) != folder {
		return ls, nil
	}
	ls, err := listFolder(r.fs, filepath.Join(r.path, folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return listing{}, err
	}
	r.folders[folder] = ls
	return ls, nil
}

func (r *walReplay) sync() error {
	var syncers errgroup.Group
	syncers.SetLimit(diskParallelism)
	for _, file := range r.segments {
		syncers.Go(func() error {
			h, err := file.Acquire()
			if err != nil {
				return err
			}
			defer h.Release()
			return h.Sync()
		})
	}
	return syncers.Wait()
}

// unwatched is the watcher of a file that belongs to no log yet.
type unwatched struct{}

func (unwatched) BeginRead() int { return 0 }
func (unwatched) EndRead(int)    {}
