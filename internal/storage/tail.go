package storage

import (
	"sort"

	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

const maxTail = 1024

// tail holds every boundary of the active segment's newest batches, its end last.
// Readers that keep up find their bytes here, without the index or the disk.
type tail []tailEntry

type tailEntry struct {
	segment.Boundary
	// written is when the batch that ends here was, in Unix milliseconds.
	written int64
}

// add notes a batch that lies between two boundaries.
func (t *tail) add(before, after segment.Boundary, now int64) {
	switch len(*t) {
	case 0:
		*t = append(*t, tailEntry{Boundary: before})
	case maxTail:
		*t = append((*t)[:0], (*t)[maxTail/2:]...)
	}
	*t = append(*t, tailEntry{after, now})
}

// locate finds the bytes for a read below the log's end, if it starts in the tail.
// It also tells when the first of them were written.
func (t tail) locate(q query) (from, to segment.Boundary, written int64, ok bool) {
	i := sort.Search(len(t), func(i int) bool { return t[i].Offset > q.offset }) - 1
	if i < 0 {
		return from, to, 0, false
	}
	rest := t[i+1:]
	n := sort.Search(len(rest), func(n int) bool { return !q.allows(t[i].Boundary, rest[n].Boundary) })
	if n == 0 && q.insistsOn(rest[0].Boundary) {
		n = 1
	}
	return t[i].Boundary, t[i+n].Boundary, rest[0].written, true
}
