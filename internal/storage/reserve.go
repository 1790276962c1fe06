package storage

import "github.com/tidemark-log/tidemark/internal/base/vfs"

const (
	// largeWrite is the least for which reserving the room first saves processor time.
	largeWrite = 256 << 10
	// A reservation reaches beyond its write, or logs that take turns would be scattered
	// over the disk: by one of aheadParts of the segment so far, and at most maxAhead.
	aheadParts = 8
	maxAhead   = 8 << 20
)

// reserve prepares the active segment's file for so many more bytes. The caller holds write.
func (l *Log) reserve(file vfs.File, bytes int64) {
	seg := l.active()
	end := seg.Size + bytes
	if bytes < largeWrite || end <= seg.reserved {
		return
	}
	from, to := max(seg.Size, seg.reserved), end+min(end/aheadParts, maxAhead)
	// What is taken ahead counts as written, so that it cannot eat into the headroom.
	if l.dir.take(to - end) {
		vfs.Reserve(file, from, to-from)
		seg.reserved = to
	}
}

// unreserve gives back the room beyond the end of a segment. The caller holds write.
func (seg *segmentFile) unreserve() error {
	if seg.reserved <= seg.Size {
		return nil
	}
	h, err := seg.file.Acquire()
	if err != nil {
		return err
	}
	defer h.Release()
	seg.reserved = 0
	return h.Truncate(seg.Size)
}
