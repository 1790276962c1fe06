package filecache

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// IsExhausted reports whether err says that no descriptor is free, which is no fault of the disk's.
func IsExhausted(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// FS returns the cache's file system, changed so that when the process runs out
// of descriptors, the cache gives up its unused ones.
func (c *Cache) FS() vfs.FS { return yielding{c.fs, c} }

type yielding struct {
	vfs.FS
	cache *Cache
}

// yield reports whether an operation that failed with err is worth repeating.
func (y yielding) yield(err error) bool {
	if IsExhausted(err) {
		y.cache.shrink(0)
	}
	return IsExhausted(err)
}

func (y yielding) OpenFile(name string, flag int) (vfs.File, error) {
	f, err := y.FS.OpenFile(name, flag)
	if y.yield(err) {
		return y.FS.OpenFile(name, flag)
	}
	return f, err
}

func (y yielding) ReadDir(dir string) ([]fs.DirEntry, error) {
	entries, err := y.FS.ReadDir(dir)
	if y.yield(err) {
		return y.FS.ReadDir(dir)
	}
	return entries, err
}

func (y yielding) SyncDir(dir string) error {
	err := y.FS.SyncDir(dir)
	if y.yield(err) {
		return y.FS.SyncDir(dir)
	}
	return err
}
