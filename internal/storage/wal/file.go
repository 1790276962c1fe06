package wal

import (
	"path/filepath"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// maxAhead is the most by which a file grows beyond the write that reaches its end. Writing over
// zeros costs the file system no commit of its own, as growing the file with each write would.
const maxAhead = 1 << 20

func paths(dir string) [2]string {
	return [2]string{filepath.Join(dir, "wal.0"), filepath.Join(dir, "wal.1")}
}

// file is one of the two files. It belongs to the goroutine that is writing or, while it is sealed,
// to Reclaim.
type file[O comparable] struct {
	path string
	// sealed is set until its records are no longer needed. It is guarded by the WAL's mu.
	sealed bool

	handle   vfs.File // nil until the first write
	size     int
	position int    // of the next write
	number   uint64 // of the last
	owners   map[O]struct{}
	began    time.Time // when it took its first record
}

// open creates the file, unless it is open.
func (f *file[O]) open(fsys vfs.FS) error {
	if f.handle != nil {
		return nil
	}
	handle, err := vfs.CreateDirect(fsys, f.path)
	if err != nil {
		return err
	}
	if err := fsys.SyncDir(filepath.Dir(f.path)); err != nil {
		_ = handle.Close() // Nothing was written.
		return syncError{err}
	}
	f.handle = handle
	return nil
}

// write durably adds a write, and zeros after it up to a size of the file.
func (f *file[O]) write(s *sectors, size int) error {
	f.number++
	s.finish(f.number)
	end := f.position + len(*s)
	if size > f.size {
		s.padTo(size - f.position)
	}
	if _, err := f.handle.WriteAt(*s, int64(f.position)); err != nil {
		return err
	}
	if err := f.handle.Sync(); err != nil {
		return syncError{err}
	}
	f.position, f.size = end, size
	return nil
}

// restart makes the file count as empty, by a first write that has no records.
func (f *file[O]) restart() error {
	f.position = 0
	clear(f.owners)
	return f.write(new(sectors), max(f.size, blockSize))
}

// syncError marks the failure of an fsync, which is never tried again.
type syncError struct{ error }

func (e syncError) Unwrap() error { return e.error }
