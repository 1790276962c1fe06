package storage

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// maxLoaded bounds the indexes of sealed segments that a log keeps in memory.
const maxLoaded = 4

var (
	errMissing  = errcode.New(kerr.CorruptMessage, "Records that were written here are missing.")
	errMismatch = errcode.New(kerr.CorruptMessage, "The batches' offsets or leader epochs are not those that were written.")
)

// view is a segment as it was at one moment, for use without a lock.
type view struct {
	segment.Index
	log     *logState
	seg     *logSegment
	loaded  bool
	gapsEnd int64
	epochs  epoch.History
}

// view returns the i-th segment's. The caller holds mu.
func (l *logState) view(i int) view {
	seg := l.segments[i]
	return view{seg.Index, l, seg, seg.loaded, l.gapsEnd, l.epochs}
}

// next returns the header that follows a boundary before the view's end.
func (v *view) next(s *segment.Scanner, at segment.Boundary) (batch.Batch, error) {
	b, err := s.Next()
	switch {
	case err != nil:
		return nil, err
	case b == nil:
		return nil, errMissing
	case b.NextOffset() > v.Next || v.epochs.Contradicts(b.BaseOffset(), b.LeaderEpoch()):
		return nil, segment.ErrOrder
	}
	return b, segment.Follows(b, at.Offset, math.MinInt32, v.gapsEnd)
}

// retryExclusively runs a read without a lock, and again under the append lock if that attempt
// returns errStale. Only the second attempt can tell a fault from a race.
func retryExclusively[T any](rd *reader, read func(exclusive bool) (T, error)) (T, error) {
	result, err := read(false)
	if !errors.Is(err, errStale) {
		return result, err
	}
	rd.appends.Lock()
	defer rd.appends.Unlock()
	return read(true)
}

// open returns a view's file, after loading its index if that is wanted.
func (rd *reader) open(v *view, wantIndex, exclusive bool) (*filecache.Handle, error) {
	if wantIndex {
		if err := rd.loadIndex(v, exclusive); err != nil {
			return nil, err
		}
	}
	h, err := v.seg.file.Acquire()
	if err != nil {
		return nil, rd.finishRead(v, segment.Boundary{Offset: v.Base}, err, exclusive)
	}
	return h, nil
}

// finishRead returns the error for a read of a view that was good up to a boundary. Without the
// append lock, any failure or replaced segment gives errStale.
func (rd *reader) finishRead(v *view, good segment.Boundary, err error, exclusive bool) error {
	if exclusive {
		return rd.classifyError(v.seg, good, err)
	}
	if err != nil || locked(&rd.mu, func() bool { return v.seg.removed }) {
		return errStale
	}
	return nil
}

// classifyError records an error from reading a segment as damage, or as a failure of the disk. The
// caller holds the append lock.
func (rd *reader) classifyError(seg *logSegment, good segment.Boundary, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		err = errMissing
	}
	if segment.IsCorrupt(err) {
		return rd.recordDamage(seg, good, err, false)
	}
	return rd.dir.check(err)
}

// loadIndex completes a view of a sealed segment from its checkpoint, or else from its batches.
func (rd *reader) loadIndex(v *view, exclusive bool) error {
	if v.loaded {
		return nil
	}
	c, err := rd.readCheckpoint(v.Base)
	c.Arrival = v.Arrival // The checkpoint may lack it.
	intact := err == nil && c.Summary == v.Summary
	switch {
	case intact:
		c.State = nil
	case !exclusive:
		return errStale
	case err != nil && !segment.IsAbsent(err):
		return rd.dir.check(err)
	default:
		if c, err = rd.rebuildIndex(v.seg); err != nil {
			return err
		}
	}
	v.Index, v.loaded = c.Index, true
	rd.mu.Lock()
	defer rd.mu.Unlock()
	if !v.seg.loaded {
		rd.unloadIndexes(maxLoaded - 1)
		v.seg.Entries, v.seg.Aborted, v.seg.pendingState, v.seg.loaded = c.Entries, c.Aborted, c.State, true
		v.seg.NoDigests = c.NoDigests
	}
	if !intact {
		rd.markDirty()
	}
	return nil
}

func (rd *reader) readCheckpoint(base int64) (segment.Checkpoint, error) {
	watcher := (*readWatcher)(rd.logState)
	defer watcher.EndRead(watcher.BeginRead())
	return segment.ReadCheckpoint(rd.store.fs, checkpointPath(locked(&rd.mu, rd.folder), base))
}

func (rd *reader) rebuildIndex(seg *logSegment) (segment.Checkpoint, error) {
	r, err := rd.replay(slices.Index(rd.segments, seg), seg.Next)
	if err == nil && (r.End() != seg.End() || r.Digest != seg.Digest) {
		r.Index, err = segment.NewIndex(seg.Base), errMismatch
	}
	return segment.Checkpoint{Index: r.Index, State: r.encode()}, rd.classifyError(seg, r.End(), err)
}

// unloadIndexes keeps only the newest of the indexes that can be read again. The caller holds mu.
func (l *logState) unloadIndexes(keep int) {
	for _, seg := range slices.Backward(l.segments[:len(l.segments)-1]) {
		if !seg.loaded || seg.pendingState != nil {
			continue
		}
		if keep--; keep < 0 {
			seg.Entries, seg.Aborted, seg.loaded = nil, nil, false
		}
	}
}

// scanThrottled is scan for background work, which takes too long to repeat under a lock. It starts
// near an offset, and returns errStale if the segment was replaced. If it reads the whole segment
// it checks the digest too, so that compaction cannot make a damaged offset or epoch permanent.
func (rd *reader) scanThrottled(v *view, from int64, p *throttler, visit func(batch.Batch) (bool, error)) error {
	at := segment.Boundary{Offset: v.Base}
	if from > v.Base || v.Base < v.gapsEnd {
		if _, err := retryExclusively(rd, func(exclusive bool) (any, error) {
			if locked(&rd.mu, func() bool { return v.seg.removed || rd.closed }) {
				return nil, errStale
			}
			return nil, rd.loadIndex(v, exclusive)
		}); err != nil {
			return err
		}
		at = v.Before(from)
	}
	seen := segment.NewIndex(v.Base).Summary
	h, err := v.seg.file.Acquire()
	if err == nil {
		at, err = v.scan(h, at, func(b batch.Batch) (bool, error) {
			if err := p.step(len(b)); err != nil {
				return false, err
			}
			seen.Add(b)
			return visit(b)
		})
		h.Release()
	}
	if err == nil && seen.Size == v.Size && seen.Digest != v.Digest {
		at, err = segment.Boundary{Offset: v.Base}, errMismatch
	}
	return rd.lockAndClassify(v, at, err)
}

// lockAndClassify is classifyError for a caller that holds no lock.
func (rd *reader) lockAndClassify(v *view, good segment.Boundary, err error) error {
	if stop, ok := errors.AsType[interrupted](err); ok {
		return stop.error
	} else if err == nil {
		return nil
	}
	rd.appends.Lock()
	defer rd.appends.Unlock()
	if err := rd.Err(); err != nil {
		return err
	}
	if locked(&rd.mu, func() bool { return v.seg.removed }) {
		return errStale
	}
	return rd.classifyError(v.seg, good, err)
}

// The sizes of a scanner's window.
const (
	seekWindow = 16 << 10  // to hop from header to header
	scanWindow = 256 << 10 // to read everything
)

// buffers recycles byte slices of one size.
type buffers struct {
	size int
	pool sync.Pool
}

func (b *buffers) get() *[]byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return buffer
	}
	return new(make([]byte, b.size))
}

func (b *buffers) put(buffer *[]byte) { b.pool.Put(buffer) }
