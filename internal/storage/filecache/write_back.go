package filecache

import (
	"fmt"
	"io"
)

// The kernel reports a failed write-back to the next Sync only for as long as it keeps the
// inode, which a closed file does not make it do. Syncing before every close would cost an
// fsync for each write once the cache is too small. So a file that was closed with unsynced
// writes has those read back after its next Sync: if the kernel has forgotten the error, it
// has dropped the pages too, and the read shows what the disk has.

// Verifier checks the bytes from..to of a file, which begin and end where writes did.
type Verifier func(file io.ReaderAt, from, to int64) error

// unsynced covers the writes to a file since its last Sync.
type unsynced struct {
	from, to int64
	// closed is set if the file was closed after any of them.
	closed bool
}

func (u *unsynced) any() bool { return u.from < u.to }

// WriteAt writes, and notes where.
func (h *Handle) WriteAt(p []byte, offset int64) (int, error) {
	n, err := h.File.WriteAt(p, offset)
	if err == nil && n > 0 {
		h.cache.mu.Lock()
		defer h.cache.mu.Unlock()
		u := h.unsynced
		if !u.any() {
			*u = unsynced{from: offset}
		}
		u.from, u.to = min(u.from, offset), max(u.to, offset+int64(n))
	}
	return n, err
}

// Truncate sets the file's size.
func (h *Handle) Truncate(size int64) error {
	h.cache.mu.Lock()
	h.unsynced.to = min(h.unsynced.to, size)
	h.cache.mu.Unlock()
	return h.File.Truncate(size)
}

// Sync makes the file durable, with what was written through earlier handles.
func (h *Handle) Sync() error {
	h.cache.mu.Lock()
	u := *h.unsynced
	*h.unsynced = unsynced{}
	h.cache.mu.Unlock()
	if err := h.File.Sync(); err != nil || !u.closed || !u.any() {
		return err
	}
	if err := h.cache.verify(h, u.from, u.to); err != nil {
		//nolint:errorlint // It is the disk that has failed, whatever the check calls it.
		return fmt.Errorf("the disk has lost a write to bytes %d to %d of a segment: %v", u.from, u.to, err)
	}
	return nil
}
