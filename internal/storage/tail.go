package storage

import (
	"sort"

	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

const maxTail = 1024

// tail holds every boundary of the active segment's newest batches, its end last.
// Readers that keep up find their bytes here, without the index or the disk.
type tail []segment.Boundary

// add notes a batch that lies between two boundaries.
func (t *tail) add(before, after segment.Boundary) {
	switch len(*t) {
	case 0:
		*t = append(*t, before)
	case maxTail:
		*t = append((*t)[:0], (*t)[maxTail/2:]...)
	}
	*t = append(*t, after)
}

// locate finds the bytes for a read below the log's end, if it starts in the tail.
func (t tail) locate(q query) (from, to segment.Boundary, ok bool) {
	i := sort.Search(len(t), func(i int) bool { return t[i].Offset > q.offset }) - 1
	if i < 0 {
		return from, to, false
	}
	rest := t[i+1:]
	n := sort.Search(len(rest), func(n int) bool { return !q.allows(t[i], rest[n]) })
	if n == 0 && q.insistsOn(rest[0]) {
		n = 1
	}
	return t[i], t[i+n], true
}
