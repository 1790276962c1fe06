// Package filecache keeps a bounded number of files open, so that a node can
// hold far more segments than the process may have descriptors.
//
// One mutex guards the cache and all its files. It is never held across I/O.
package filecache

import (
	"container/list"
	"io/fs"
	"os"
	"sync"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// Cache closes the files that were unused the longest once too many are open.
// Files in use stay open whatever their number: see Handle.NearLimit.
type Cache struct {
	fs     vfs.FS
	limit  int
	verify Verifier

	mu     sync.Mutex
	open   list.List // of *Handle, the most recently acquired last
	pinned int       // handles in use
	closed bool
}

// New returns a cache of at most limit open files. Zero takes a share of the process's limit.
func New(fsys vfs.FS, limit int, verify Verifier) *Cache {
	if limit <= 0 {
		// Connections need most descriptors, and one process may run several nodes.
		limit = int(min(max(processLimit()/8, 8), 16384))
	}
	return &Cache{fs: fsys, limit: limit, verify: verify}
}

// File is a name that is opened for reading and writing when needed.
type File struct {
	cache    *Cache
	path     string
	watcher  vfs.ReadWatcher
	handle   *Handle // nil while not open
	retired  bool
	unsynced unsynced
}

// Handle is an open file, shared by all who acquired it.
type Handle struct {
	vfs.File
	vfs.ReadWatcher
	cache    *Cache
	file     *File         // nil once the cache has let go, so that the last user closes it
	place    *list.Element // in cache.open
	users    int
	unsynced *unsynced // the file's
}

// ReadAt reads, and tells the file's watcher.
func (h *Handle) ReadAt(p []byte, offset int64) (int, error) {
	defer h.EndRead(h.BeginRead())
	return h.File.ReadAt(p, offset)
}

// File returns a File for path, without touching the disk. Opening it counts as a read.
func (c *Cache) File(path string, watcher vfs.ReadWatcher) *File {
	return &File{cache: c, path: path, watcher: watcher}
}

// Path returns the file's name.
func (f *File) Path() string { return f.path }

// Acquire returns the open file, which the caller must release.
func (f *File) Acquire() (*Handle, error) { return f.acquire(os.O_RDWR) }

// Create makes the file empty, and keeps it open for the next Acquire.
func (f *File) Create() error {
	h, err := f.acquire(os.O_RDWR | os.O_CREATE | os.O_TRUNC)
	if err == nil {
		h.Release()
	}
	return err
}

func (f *File) acquire(flag int) (*Handle, error) {
	if h, err := f.share(nil); h != nil || err != nil {
		return h, err
	}
	c := f.cache
	c.shrink(c.limit - 1)
	ticket := f.watcher.BeginRead()
	opened, err := c.FS().OpenFile(f.path, flag)
	f.watcher.EndRead(ticket)
	if err != nil {
		return nil, err
	}
	return f.Adopt(opened)
}

// Adopt is Acquire for a file that is open already, perhaps still under another
// name. It must have the File's name by the time the handle is released.
func (f *File) Adopt(opened vfs.File) (*Handle, error) {
	h, err := f.share(opened)
	if h == nil || h.File != opened {
		_ = opened.Close() // Another caller was quicker, and nothing was written.
	}
	return h, err
}

// share adds a user to the file's handle. If there is none it makes one of opened, unless that is nil.
func (f *File) share(opened vfs.File) (*Handle, error) {
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.retired || c.closed {
		return nil, fs.ErrClosed
	}
	if f.handle == nil {
		if opened == nil {
			return nil, nil
		}
		f.handle = &Handle{File: opened, ReadWatcher: f.watcher, cache: c, file: f, unsynced: &f.unsynced}
		f.handle.place = c.open.PushBack(f.handle)
	}
	h := f.handle
	c.open.MoveToBack(h.place)
	if h.users++; h.users == 1 {
		c.pinned++
	}
	return h, nil
}

// Retire makes sure that the name is not opened again, as it is about to go or
// to mean another file. Handles in use stay valid.
func (f *File) Retire() {
	c := f.cache
	c.mu.Lock()
	f.retired = true
	var unused []*Handle
	if f.handle != nil {
		unused = c.drop(f.handle, nil)
	}
	c.mu.Unlock()
	closeAll(unused)
}

// Release gives the handle up.
func (h *Handle) Release() {
	c := h.cache
	c.mu.Lock()
	h.users--
	last := h.users == 0
	if last {
		c.pinned--
	}
	orphan, over := h.file == nil, c.open.Len() > c.limit
	c.mu.Unlock()
	if last && orphan {
		closeAll([]*Handle{h})
	} else if last && over {
		c.shrink(c.limit)
	}
}

// NearLimit reports whether so many files are in use that the caller should not
// hold this one for long, as it would while a slow client reads.
func (h *Handle) NearLimit() bool {
	c := h.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pinned > c.limit-c.limit/4
}

// shrink closes unused files until at most limit are open.
func (c *Cache) shrink(limit int) {
	var unused []*Handle
	c.mu.Lock()
	for c.open.Len() > limit && c.anyUnused() {
		unused = c.drop(c.open.Front().Value.(*Handle), unused)
	}
	c.mu.Unlock()
	closeAll(unused)
}

// anyUnused turns the list until an unused handle is first, if there is one.
func (c *Cache) anyUnused() bool {
	for range c.open.Len() {
		if c.open.Front().Value.(*Handle).users == 0 {
			return true
		}
		c.open.MoveToBack(c.open.Front())
	}
	return false
}

// drop lets go of a handle, and adds it to unused if it can be closed now.
func (c *Cache) drop(h *Handle, unused []*Handle) []*Handle {
	c.open.Remove(h.place)
	h.file.handle, h.file = nil, nil
	h.unsynced.closed = h.unsynced.closed || h.users == 0
	if h.users == 0 {
		return append(unused, h)
	}
	return unused
}

// Close closes every file as soon as it is unused, and opens no more.
func (c *Cache) Close() {
	var unused []*Handle
	c.mu.Lock()
	c.closed = true
	for c.open.Len() > 0 {
		unused = c.drop(c.open.Front().Value.(*Handle), unused)
	}
	c.mu.Unlock()
	closeAll(unused)
}

func closeAll(handles []*Handle) {
	for _, h := range handles {
		_ = h.Close() // Closing promises nothing: a failed write-back is found by the next Sync.
	}
}
