package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

const (
	// chunkBytes is the spacing of an object's index. The batches between two of its entries are
	// read in one request, verified and cached together.
	chunkBytes = 2 << 20
	// pageBytes is about what a page takes in memory.
	pageBytes = pageEntries * 192
	// retryPause is how soon a reader asks again that the cache had no room to serve.
	retryPause = 100 * time.Millisecond
)

// wholeObject stands in a cacheKey for a page or an index. A chunk has its position there.
const wholeObject = -1

// reader reads the objects of one manifest through the cache.
type reader struct {
	*Tier
	ctx    context.Context
	m      *Manifest
	prefix string
	// waker, if set, makes reads return errPending rather than wait. So does ahead, with no waker to tell.
	waker Waker
	ahead bool
	// sequential is set once something is found to have been read ahead.
	sequential bool
}

func (l *Log) reader(ctx context.Context, m *Manifest) *reader {
	return &reader{Tier: l.tier, ctx: ctx, m: m, prefix: l.prefix}
}

type signal chan struct{}

func (s signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (r *reader) get(l load) (any, error) {
	if r.ahead || r.waker != nil {
		value, readAhead, err := r.cache.get(l, r.waker)
		r.sequential = readAhead
		return value, err
	}
	for woken := make(signal, 1); ; {
		value, readAhead, err := r.cache.get(l, woken)
		if r.sequential = readAhead; !errors.Is(err, errPending) {
			return value, err
		}
		select {
		case <-woken:
		case <-time.After(retryPause):
		case <-r.ctx.Done():
			return nil, fmt.Errorf("waiting for %s: %w", l.key.object, r.ctx.Err())
		}
	}
}

// object is where an entry's object may be: under the partition's own prefix or, until it has been
// copied there, under that of a topic that it was restored from.
type object struct {
	*Tier
	Entry
	prefix  string
	sources []string
	adopted bool
}

func (r *reader) object(e Entry) object {
	o := object{Tier: r.Tier, Entry: e, prefix: r.prefix, adopted: e.Base < r.m.Adopted}
	if o.adopted {
		o.sources = r.m.Sources
	}
	return o
}

func (o object) key() string { return o.prefix + objectsFolder + o.Name }

// restoreStores returns the stores in which to look for the source of a restored topic.
func (t *Tier) restoreStores() []bucket.Store {
	if t.RestoreFrom == nil {
		return []bucket.Store{t.Store}
	}
	return []bucket.Store{t.RestoreFrom, t.Store}
}

// find calls read for each place, until one has the object.
func (o object) find(read func(store bucket.Store, key string) error) error {
	err := read(o.Store, o.key())
	for _, source := range o.sources {
		for _, store := range o.restoreStores() {
			if errors.Is(err, bucket.ErrNotFound) {
				err = read(store, source+objectsFolder+o.Name)
			}
		}
	}
	return err
}

// read fills data from a position in the object. An error of check means that the object is damaged.
func (o object) read(ctx context.Context, from int64, data []byte, check func() error) error {
	if err := pace(ctx, o.ThrottleFetch, int64(len(data))); err != nil {
		return err
	}
	return o.find(func(store bucket.Store, key string) error {
		if err := bucket.ReadRange(ctx, store, key, from, data); err != nil {
			return err
		}
		if err := check(); err != nil {
			return damaged(key, err)
		}
		return nil
	})
}

func (r *reader) page(e Entry) ([]Entry, error) {
	o := r.object(e)
	value, err := r.get(load{cacheKey{o.key(), wholeObject}, pageBytes, func(ctx context.Context) (any, error) { return o.readPage(ctx) }})
	entries, _ := value.([]Entry)
	return entries, err
}

func (o object) readPage(ctx context.Context) (entries []Entry, err error) {
	err = o.find(func(store bucket.Store, key string) error {
		data, err := bucket.Read(ctx, store, key)
		if err != nil {
			return err
		}
		if entries, err = decodePage(data, o.Entry); err != nil {
			return damaged(key, err)
		}
		return nil
	})
	return entries, err
}

// index is a segment object's index. A small object is read whole, and then has its batches here too.
type index struct {
	segment.Index
	batches []byte
}

func (r *reader) index(e Entry) (*index, error) {
	o, from := r.object(e), e.IndexAt
	if e.IndexAt <= chunkBytes {
		from = 0
	}
	const inMemory = 4 // An index takes more room than its varints.
	size := e.IndexAt - from + inMemory*(e.Size-e.IndexAt)
	value, err := r.get(load{cacheKey{o.key(), wholeObject}, size, func(ctx context.Context) (any, error) {
		x, data := new(index), make([]byte, e.Size-from)
		return x, o.read(ctx, from, data, func() error {
			c, err := segment.DecodeCheckpoint(data[e.IndexAt-from:])
			if err == nil && (c.Base != e.Base || c.Next < e.Next || c.Size != e.IndexAt || c.NoDigests) {
				err = errors.New("its index is not the one that the manifest describes")
			}
			if x.Index = c.Index; err != nil || from > 0 {
				return err
			}
			x.batches = data[:e.IndexAt]
			return o.verify(x.batches, 0, x.Digest)
		})
	}})
	x, _ := value.(*index)
	return x, err
}

// chunk returns the verified batches around an offset, and the offset at which the next chunk begins.
// A reader that reads ahead may get no chunk.
func (r *reader) chunk(e Entry, x *index, offset int64) (c *Chunk, next int64, err error) {
	if x.batches != nil {
		return &Chunk{batches: x.batches}, e.Next, nil
	}
	o := r.object(e)
	from, to := x.Around(x.Before(offset).Position)
	length := to.Position - from.Position
	value, err := r.get(load{cacheKey{o.key(), from.Position}, bufferBytes(length), func(ctx context.Context) (any, error) {
		b := o.cache.buffers.get(length)
		return b, o.read(ctx, from.Position, b.data, func() error { return o.verify(b.data, from.Digest, to.Digest) })
	}})
	c, _ = value.(*Chunk)
	return c, min(to.Offset, e.Next), err
}

// verify checks batches against their checksums, and their offsets and epochs against the digests
// around them. It gives adopted batches the epoch 0: a client would take a later epoch than the
// partition's for a sign that its metadata is stale.
func (o object) verify(batches []byte, before, after int64) error {
	seen := segment.Summary{Digest: before}
	err := eachBatch(batches, func(b batch.Batch) error {
		if seen.Add(b); o.adopted {
			b.SetLeaderEpoch(0)
		}
		return b.CheckCRC()
	})
	if err == nil && seen.Digest != after {
		return segment.ErrOrder
	}
	return err
}

// check verifies a whole object, and leaves it as it is.
func (o object) check(data []byte) error {
	if o.Level > 0 {
		_, err := decodePage(data, o.Entry)
		return err
	}
	if int64(len(data)) != o.Size {
		return fmt.Errorf("it has %d bytes, not %d", len(data), o.Size)
	}
	c, err := segment.DecodeCheckpoint(data[o.IndexAt:])
	if o.adopted = false; err != nil {
		return err
	}
	return o.verify(data[:o.IndexAt], 0, c.Digest)
}
