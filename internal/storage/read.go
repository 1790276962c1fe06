package storage

import (
	"bytes"
	"errors"
	"io/fs"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// ampleBytes is the least for which a read may end at an index entry, short of
// its maximum. That spares it a scan, and the next read too.
const ampleBytes = 256 << 10

// Slice is a run of whole batches. Release it exactly once.
type Slice struct {
	vfs.Span
	// Next is the offset after its last batch, or the offset asked for if it is empty.
	Next int64
}

type query struct {
	offset, limit, maxBytes int64
	atLeastOne              bool
}

// allows reports whether the batches between two boundaries are within the query's limits.
func (q query) allows(from, to segment.Boundary) bool {
	return to.Offset <= q.limit && to.Position-from.Position <= q.maxBytes
}

// insistsOn reports whether a first batch that ends at a boundary is wanted whatever its size.
func (q query) insistsOn(end segment.Boundary) bool { return q.atLeastOne && end.Offset <= q.limit }

// Read returns whole batches from the one that holds offset (or the next after a gap), all below
// limit, from one segment. Outside Start..End it returns kerr.OffsetOutOfRange.
func (l *Log) Read(offset, limit int64, maxBytes int, atLeastOne bool) (Slice, error) {
	q := query{offset, limit, int64(maxBytes), atLeastOne}
	return consistently(l, func(exclusive bool) (Slice, error) { return l.read(q, exclusive) })
}

func (l *Log) read(q query, exclusive bool) (Slice, error) {
	empty := Slice{Next: q.offset}
	l.mu.Lock()
	err := l.narrow(&q)
	if err != nil || q.offset >= q.limit {
		l.mu.Unlock()
		return empty, err
	}
	v, damage := l.view(l.find(q.offset)), l.damage
	from, to, inTail := l.tail.locate(q)
	l.mu.Unlock()
	if inTail && from == to {
		return empty, nil
	}

	h, err := l.open(&v, !inTail, exclusive)
	if err != nil {
		return empty, err
	}
	if !inTail {
		from, to, err = l.locate(&v, h, q)
	}
	if err == nil && damage.bars(&v, q.offset, from) {
		h.Release()
		return empty, damage
	}
	span := vfs.Span{File: h, Offset: from.Position, Length: to.Position - from.Position, Owner: h}
	if err == nil && span.Length > 0 && h.Crowded() {
		span, err = inMemory(span)
	}
	if err = l.conclude(&v, from, err, exclusive); err != nil || span.Length == 0 {
		span.Release()
		return empty, err
	}
	return Slice{span, to.Offset}, nil
}

// narrow checks a query against the log's bounds, and ends it before known damage.
func (l *Log) narrow(q *query) error {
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
func (l *Log) locate(v *view, h *filecache.Handle, q query) (from, to segment.Boundary, err error) {
	if from = v.Before(q.offset); from.Offset < q.offset {
		if from, _, err = l.walk(v, h, from, func(b segment.Boundary) bool { return b.Offset <= q.offset }); err != nil {
			return from, from, err
		}
	}
	if q.allows(from, v.End()) {
		return from, v.End(), nil
	}
	to = v.Floor(func(e segment.Entry) bool { return e.Position <= from.Position || q.allows(from, e.Boundary) })
	if to.Position-from.Position >= max(ampleBytes, q.maxBytes-q.maxBytes/4) {
		return from, to, nil
	}
	if to.Position < from.Position {
		to = from
	}
	to, after, err := l.walk(v, h, to, func(b segment.Boundary) bool { return q.allows(from, b) })
	if err != nil {
		return to, to, err
	}
	if to == from && q.insistsOn(after) {
		return from, after, l.confirmJump(v, h, from, after)
	}
	return from, to, nil
}

// confirmJump returns ErrOrder if the one batch between two boundaries follows a gap, and
// the next contradicts it. A follower that is sent it alone could not tell, and would skip records.
func (l *Log) confirmJump(v *view, h *filecache.Handle, from, to segment.Boundary) error {
	if to.Offset > v.gapsEnd || to.Position >= v.Size {
		return nil
	}
	buffer := l.store.seekBuffers.get()
	defer l.store.seekBuffers.put(buffer)
	s := segment.NewScanner(h, from.Position, v.Size, *buffer)
	b, err := v.next(s, from)
	if err != nil || b.BaseOffset() == from.Offset {
		return err
	}
	switch b, err = s.Next(); {
	case segment.IsCorrupt(err):
		return nil // That is for whoever reads the next batch to find.
	case err == nil && b != nil && b.BaseOffset() < to.Offset:
		return segment.ErrOrder
	}
	return err
}

// walk goes from header to header while ok accepts the boundaries. It returns the
// last that it accepted and the first that it did not, which must exist.
func (l *Log) walk(v *view, h *filecache.Handle, at segment.Boundary, ok func(segment.Boundary) bool) (last, after segment.Boundary, err error) {
	buffer := l.store.seekBuffers.get()
	defer l.store.seekBuffers.put(buffer)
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

// inMemory trades a span's hold on its file for a copy of its bytes.
func inMemory(span vfs.Span) (vfs.Span, error) {
	data, err := span.AppendTo(nil)
	span.Release()
	return vfs.Span{File: memoryFile{bytes.NewReader(data)}, Length: int64(len(data))}, err
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) WriteAt([]byte, int64) (int, error) { return 0, fs.ErrPermission }
func (memoryFile) Truncate(int64) error               { return fs.ErrPermission }
func (memoryFile) Sync() error                        { return errors.ErrUnsupported }
func (memoryFile) Close() error                       { return nil }
func (memoryFile) Fd() (uintptr, bool)                { return 0, false }
func (f memoryFile) Size() (int64, error)             { return f.Reader.Size(), nil }
