package storage

import (
	"bytes"
	"errors"
	"io/fs"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// minIndexedRead is the least for which a read may end at an index entry, short of
// its maximum. That spares it a scan, and the next read too.
const minIndexedRead = 256 << 10

// justWritten is how long batches count as what was written, without being read again. For
// that long they are in the page cache, and readers that keep up get them at no cost.
const justWritten = 250 * time.Millisecond

// Slice is a run of whole batches. Release it exactly once.
type Slice struct {
	vfs.Span
	// Next is the offset after its last batch, or the offset asked for if it is empty.
	Next int64
	// Epoch is the leader epoch that all its batches were written with, or -1 if there are several.
	Epoch int32
}

// reader serves reads from views of segments, without a lock. A read that fails may have raced
// with a truncation, a compaction or a move, so it is repeated while those are shut out.
type reader struct {
	*logState
	appends *vfs.Mutex // the append lock, for that second attempt
}

type query struct {
	offset, limit, maxBytes int64
	atLeastOne              bool
}

// allows reports whether the batches between two boundaries are within the query's limits.
func (q query) allows(from, to segment.Boundary) bool {
	return to.Offset <= q.limit && to.Position-from.Position <= q.maxBytes
}

// forcesFirst reports whether a first batch that ends at a boundary is wanted whatever its size.
func (q query) forcesFirst(end segment.Boundary) bool { return q.atLeastOne && end.Offset <= q.limit }

// Read returns whole batches from the one that holds offset (or the next after a gap), all below
// limit, from one segment. Outside Start..End it returns kerr.OffsetOutOfRange. Unless the batches
// were just written they are checked first, and the result ends before any that is damaged.
func (rd *reader) Read(offset, limit int64, maxBytes int, atLeastOne bool) (Slice, error) {
	q := query{offset, limit, int64(maxBytes), atLeastOne}
	return retryExclusively(rd, func(exclusive bool) (Slice, error) { return rd.read(q, exclusive) })
}

func (rd *reader) read(q query, exclusive bool) (Slice, error) {
	empty := Slice{Next: q.offset, Epoch: epoch.None}
	rd.mu.Lock()
	err := rd.clampQuery(&q)
	if err != nil || q.offset >= q.limit {
		rd.mu.Unlock()
		return empty, err
	}
	v, damage := rd.view(rd.find(q.offset)), rd.damage
	from, to, written, inTail := rd.tail.locate(q)
	rd.mu.Unlock()
	if inTail && from == to {
		return empty, nil
	}

	h, err := rd.open(&v, !inTail, exclusive)
	if err != nil {
		return empty, err
	}
	if !inTail {
		from, to, err = v.locate(h, q)
	}
	if err == nil && damage.blocksRead(&v, q.offset, from) {
		h.Release()
		return empty, damage
	}
	// Batches are sent unchecked only if they have one epoch and no gap, so that a follower can check them.
	fresh := inTail && time.Since(time.UnixMilli(written)).Abs() < justWritten
	if !fresh || from.Offset < v.gapsEnd || v.epochs.Only(from.Offset, to.Offset) == epoch.None {
		if to, err = v.checkRead(h, q, from, to, err); exclusive && segment.IsCorrupt(err) && to.Position > from.Position {
			_, err = rd.classifyError(v.seg, to, err), nil // The good batches are returned now, and the error by the next read.
		}
	}
	span := vfs.Span{File: h, Offset: from.Position, Length: to.Position - from.Position, Owner: h}
	if err == nil && span.Length > 0 && h.NearLimit() {
		span, err = inMemory(span)
	}
	if err = rd.finishRead(&v, to, err, exclusive); err != nil || span.Length == 0 {
		span.Release()
		return empty, err
	}
	return Slice{span, to.Offset, v.epochs.Only(from.Offset, to.Offset)}, nil
}

// clampQuery checks a query against the log's bounds, and ends it before known damage.
func (l *logState) clampQuery(q *query) error {
	if err := l.err(); err != nil {
		return err
	}
	if d := l.damage; d != nil && q.offset < d.Offset {
		q.limit = min(q.limit, d.Offset)
	} else if d != nil && (d.Blocking || q.offset == d.Offset && q.offset < d.next) {
		return d
	}
	if q.offset < l.offsets.Start || q.offset > l.end() {
		return kerr.OffsetOutOfRange
	}
	q.limit = min(q.limit, l.end())
	return nil
}

// locate finds the bytes for a read through the index and the batches' headers.
// After an error, from is the last boundary known to be good.
func (v *view) locate(h *filecache.Handle, q query) (from, to segment.Boundary, err error) {
	if from = v.Before(q.offset); from.Offset < q.offset {
		if from, _, err = v.seek(h, from, func(b segment.Boundary) bool { return b.Offset <= q.offset }); err != nil {
			return from, from, err
		}
	}
	if q.allows(from, v.End()) {
		return from, v.End(), nil
	}
	to = v.Floor(func(e segment.Entry) bool { return e.Position <= from.Position || q.allows(from, e.Boundary) })
	if to.Position-from.Position >= max(minIndexedRead, q.maxBytes-q.maxBytes/4) {
		return from, to, nil
	}
	if to.Position < from.Position {
		to = from
	}
	to, after, err := v.seek(h, to, func(b segment.Boundary) bool { return q.allows(from, b) })
	if err != nil {
		return to, to, err
	}
	if to == from && q.forcesFirst(after) {
		return from, after, nil
	}
	return from, to, nil
}

// seek goes from header to header while ok accepts the boundaries. It returns the last that it
// accepted and the first that it did not, which must exist.
func (v *view) seek(h *filecache.Handle, at segment.Boundary, ok func(segment.Boundary) bool) (last, after segment.Boundary, err error) {
	buffer := v.log.store.seekBuffers.get()
	defer v.log.store.seekBuffers.put(buffer)
	s := segment.NewScanner(h, at.Position, v.Size, *buffer)
	for {
		b, err := v.next(s, at)
		if err != nil {
			return at, at, err
		}
		after = segment.Boundary{Offset: b.NextOffset(), Position: at.Position + int64(b.Size())}
		if !ok(after) {
			return at, after, nil
		}
		at = after
	}
}

// inMemory copies a span's bytes, so that its file can be closed.
func inMemory(span vfs.Span) (vfs.Span, error) {
	data, err := span.AppendTo(nil)
	span.Release()
	return SpanOf(data, nil), err
}

type memoryFile struct {
	*bytes.Reader
	data []byte
}

func (f memoryFile) Bytes() []byte                    { return f.data }
func (memoryFile) WriteAt([]byte, int64) (int, error) { return 0, fs.ErrPermission }
func (memoryFile) Truncate(int64) error               { return fs.ErrPermission }
func (memoryFile) Sync() error                        { return errors.ErrUnsupported }
func (memoryFile) Close() error                       { return nil }
func (memoryFile) Fd() (uintptr, bool)                { return 0, false }
func (f memoryFile) Size() (int64, error)             { return f.Reader.Size(), nil }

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
	if n == 0 && q.forcesFirst(rest[0].Boundary) {
		n = 1
	}
	return t[i].Boundary, t[i+n].Boundary, rest[0].written, true
}
