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
func (c *Cache) FS() vfs.FS { return evictingFS{c.fs, c} }

type evictingFS struct {
	vfs.FS
	cache *Cache
}

// evictFor closes the unused files if err is a lack of descriptors, and reports whether it was.
func (e evictingFS) evictFor(err error) bool {
	if IsExhausted(err) {
		e.cache.shrink(0)
	}
	return IsExhausted(err)
}

func (e evictingFS) OpenFile(name string, flag int) (vfs.File, error) {
	f, err := e.FS.OpenFile(name, flag)
	if e.evictFor(err) {
		return e.FS.OpenFile(name, flag)
	}
	return f, err
}

func (e evictingFS) ReadDir(dir string) ([]fs.DirEntry, error) {
	entries, err := e.FS.ReadDir(dir)
	if e.evictFor(err) {
		return e.FS.ReadDir(dir)
	}
	return entries, err
}

func (e evictingFS) SyncDir(dir string) error {
	err := e.FS.SyncDir(dir)
	if e.evictFor(err) {
		return e.FS.SyncDir(dir)
	}
	return err
}
