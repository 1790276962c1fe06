package storage

import (
	"bytes"
	"errors"
	"io/fs"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// ampleBytes is the least for which a read may end at an index entry, short of
// its maximum. That spares it a scan, and the next read too.
const ampleBytes = 256 << 10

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

// insistsOn reports whether a first batch that ends at a boundary is wanted whatever its size.
func (q query) insistsOn(end segment.Boundary) bool { return q.atLeastOne && end.Offset <= q.limit }

// Read returns whole batches from the one that holds offset (or the next after a gap), all below
// limit, from one segment. Outside Start..End it returns kerr.OffsetOutOfRange. Unless the batches
// were just written they are checked first, and the result ends before any that is damaged.
func (rd *reader) Read(offset, limit int64, maxBytes int, atLeastOne bool) (Slice, error) {
	q := query{offset, limit, int64(maxBytes), atLeastOne}
	return consistently(rd, func(exclusive bool) (Slice, error) { return rd.read(q, exclusive) })
}

func (rd *reader) read(q query, exclusive bool) (Slice, error) {
	empty := Slice{Next: q.offset, Epoch: epoch.None}
	rd.mu.Lock()
	err := rd.narrow(&q)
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
	if err == nil && damage.bars(&v, q.offset, from) {
		h.Release()
		return empty, damage
	}
	// What goes out unread has one epoch and no gap, so that a follower can check it for itself.
	fresh := inTail && time.Since(time.UnixMilli(written)).Abs() < justWritten
	if !fresh || from.Offset < v.gapsEnd || v.epochs.Only(from.Offset, to.Offset) == epoch.None {
		if to, err = v.checkRead(h, q, from, to, err); exclusive && segment.IsCorrupt(err) && to.Position > from.Position {
			_, err = rd.fault(v.seg, to, err), nil // The reader meets it next time.
		}
	}
	span := vfs.Span{File: h, Offset: from.Position, Length: to.Position - from.Position, Owner: h}
	if err == nil && span.Length > 0 && h.Crowded() {
		span, err = inMemory(span)
	}
	if err = rd.conclude(&v, to, err, exclusive); err != nil || span.Length == 0 {
		span.Release()
		return empty, err
	}
	return Slice{span, to.Offset, v.epochs.Only(from.Offset, to.Offset)}, nil
}

// narrow checks a query against the log's bounds, and ends it before known damage.
func (l *logState) narrow(q *query) error {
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
		if from, _, err = v.walk(h, from, func(b segment.Boundary) bool { return b.Offset <= q.offset }); err != nil {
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
	to, after, err := v.walk(h, to, func(b segment.Boundary) bool { return q.allows(from, b) })
	if err != nil {
		return to, to, err
	}
	if to == from && q.insistsOn(after) {
		return from, after, nil
	}
	return from, to, nil
}

// walk goes from header to header while ok accepts the boundaries. It returns the
// last that it accepted and the first that it did not, which must exist.
func (v *view) walk(h *filecache.Handle, at segment.Boundary, ok func(segment.Boundary) bool) (last, after segment.Boundary, err error) {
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
