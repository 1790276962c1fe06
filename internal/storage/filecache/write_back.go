package filecache

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// The kernel reports a failed write-back to the next Sync only for as long as it keeps the
// inode, which a closed file does not make it do. Syncing before every close would cost an
// fsync for each write once the cache is too small. So a file that was closed with unsynced
// writes has those read back after its next Sync: if the kernel has forgotten the error, it
// has dropped the pages too, and the read shows what the disk has.

// ErrLostWrite means that a Sync succeeded, but what it covered reads back wrong.
var ErrLostWrite = errors.New("the disk has lost a write")

// Verifier checks the bytes from..to of a file, which begin and end where writes did.
type Verifier func(file io.ReaderAt, from, to int64) error

// unsynced covers the writes to a file since its last Sync.
type unsynced struct {
	// spans has one entry for a run of appends. What lies between two was not written here, and may be
	// damaged without the disk having failed.
	spans []span
	// closed is set if the file was closed after any of them.
	closed bool
}

type span struct{ from, to int64 }

// WriteAt writes, and notes where.
func (h *Handle) WriteAt(p []byte, offset int64) (int, error) {
	n, err := h.File.WriteAt(p, offset)
	if err == nil && n > 0 {
		h.cache.mu.Lock()
		defer h.cache.mu.Unlock()
		u := h.unsynced
		last := len(u.spans) - 1
		u.closed = u.closed && last >= 0
		if last >= 0 && u.spans[last].to == offset {
			u.spans[last].to += int64(n)
		} else {
			u.spans = append(u.spans, span{offset, offset + int64(n)})
		}
	}
	return n, err
}

// Truncate sets the file's size.
func (h *Handle) Truncate(size int64) error {
	h.cache.mu.Lock()
	u := h.unsynced
	u.spans = slices.DeleteFunc(u.spans, func(s span) bool { return s.from >= size })
	for i := range u.spans {
		u.spans[i].to = min(u.spans[i].to, size)
	}
	h.cache.mu.Unlock()
	return h.File.Truncate(size)
}

// Sync makes the file durable, with what was written through earlier handles.
func (h *Handle) Sync() error {
	h.cache.mu.Lock()
	var doubtful []span
	if h.unsynced.closed {
		doubtful = slices.Clone(h.unsynced.spans)
	}
	*h.unsynced = unsynced{spans: h.unsynced.spans[:0]}
	h.cache.mu.Unlock()
	if err := h.File.Sync(); err != nil {
		return err
	}
	for _, s := range doubtful {
		if err := h.cache.verify(h, s.from, s.to); err != nil {
			//nolint:errorlint // It is the disk that has failed, whatever the check calls it.
			return fmt.Errorf("%w to bytes %d to %d of a segment: %v", ErrLostWrite, s.from, s.to, err)
		}
	}
	return nil
}
