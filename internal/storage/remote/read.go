package remote

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
)

const (
	// aheadChunks is how far a reader that goes on where it left off is read ahead of, at most.
	aheadChunks = 16
	// problemTimeout is how long a failed read is reported, and keeps the next out of the log.
	problemTimeout = time.Minute
)

// Query asks for the batches from the one that holds Offset.
type Query struct {
	Offset int64
	// Limit is where a batch must end, at the latest.
	Limit      int64
	MaxBytes   int
	AtLeastOne bool
	// Waker, if set, makes a read that would have to wait return no batches. It is woken when they are there.
	Waker Waker
}

// Result holds whole batches of one object. They belong to the cache, and must not be changed.
type Result struct {
	Batches []byte
	// Chunk holds Batches, if there are any. Releasing it lets their memory be reused.
	Chunk *Chunk
	// Next is the offset after them. If there are none, it is where the next record may be.
	Next    int64
	Aborted []storage.Aborted
	// Loading is set if the query's waker is to be woken.
	Loading bool
}

// Load returns the manifest, loading it if need be. With a waker it returns nil rather than wait.
func (l *Log) Load(ctx context.Context, w Waker) (*Manifest, error) {
	if m := l.Manifest(); m != nil {
		return m, nil
	}
	r := l.reader(ctx, nil)
	r.waker = w
	_, err := r.get(load{key: cacheKey{l.prefix + manifestsFolder, l.id}, run: func(context.Context) (any, error) { return nil, l.open(l.ctx, 0) }})
	return l.Manifest(), l.ClientError(err)
}

// Read reads from a manifest that Load returned. The offset must not be below its start.
func (l *Log) Read(ctx context.Context, m *Manifest, q Query) (Result, error) {
	r := l.reader(ctx, m)
	r.waker = q.Waker
	result, err := r.read(q)
	result.Loading = errors.Is(err, errPending)
	return result, l.ClientError(err)
}

func (r *reader) read(q Query) (Result, error) {
	for q.Offset < min(r.m.Next, q.Limit) && (q.MaxBytes > 0 || q.AtLeastOne) {
		e, err := r.entryAt(q.Offset)
		if err == nil && e.Name == "" {
			if q.Offset = e.Next; e.Lost {
				continue
			}
			return Result{Next: e.Base}, missing(r.prefix, e.Base, e.Next)
		}
		var x *index
		if err == nil {
			x, err = r.index(e)
		}
		if err != nil {
			return Result{Next: q.Offset}, err
		}
		chunk, next, err := r.chunk(e, x, q.Offset)
		if err == nil || errors.Is(err, errPending) {
			r.readAhead(next, q.Limit)
		}
		if err != nil {
			return Result{Next: q.Offset}, err
		}
		result, found := q.pick(chunk.batches, e.Next)
		if len(result.Batches) > 0 {
			result.Chunk = chunk
		} else {
			chunk.Release()
		}
		if found {
			result.Aborted = x.AppendAborted(nil, q.Offset, result.Next)
			return result, nil
		}
		q.Offset = next
	}
	return Result{Next: q.Offset}, nil
}

// pick returns those of some verified batches that the query wants and that end by an offset. It
// reports whether there is any such batch at or after the query's offset, even if it does not fit.
func (q Query) pick(batches []byte, end int64) (result Result, found bool) {
	from, to := 0, 0
	for result.Next = q.Offset; to < len(batches); {
		b := batch.Batch(batches[to:])
		if b.NextOffset() <= q.Offset {
			from, to = to+b.Size(), to+b.Size()
			continue
		}
		if b.NextOffset() > end {
			break
		}
		if found = true; b.NextOffset() > q.Limit || to+b.Size()-from > q.MaxBytes && (to > from || !q.AtLeastOne) {
			break
		}
		to, result.Next = to+b.Size(), b.NextOffset()
	}
	result.Batches = batches[from:to:to]
	return result, found
}

// readAhead starts to load what follows an offset: one chunk, or many once the reader has come to
// one that was read ahead.
func (r *reader) readAhead(offset, limit int64) {
	ahead, chunks := &reader{Tier: r.Tier, m: r.m, prefix: r.prefix, ahead: true}, 1
	if r.sequential {
		chunks = aheadChunks
	}
	chunks = min(chunks, int(r.cache.share(r.prefix)/chunkBytes))
	for limit = min(limit, r.m.Next); offset < limit; {
		e, err := ahead.entryAt(offset)
		if err != nil || e.Name == "" {
			return
		}
		x, err := ahead.index(e)
		if chunks <= 0 {
			return // The next index is there by the time its chunks are wanted.
		}
		if err != nil {
			offset, chunks = e.Next, chunks-1-int(e.IndexAt/chunkBytes)
			continue
		}
		for ; offset < e.Next && chunks > 0; chunks-- {
			_, offset, _ = ahead.chunk(e, x, offset) // The reader meets any error when it gets there.
		}
		offset = e.Next
	}
}

// ClientError turns the failure of a client's request into one that a client retries, and logs it.
func (l *Log) ClientError(err error) error {
	switch {
	case err == nil || errors.Is(err, errPending):
		return nil
	case l.ctx.Err() != nil || errors.Is(err, ErrFenced):
		return kerr.NotLeaderForPartition
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return errcode.New(kerr.RequestTimedOut, "The bucket has not answered for %s: %v.", l, err)
	}
	l.mu.Lock()
	news := l.readFailure == nil || time.Since(l.readFailed) > problemTimeout
	if news {
		l.readFailure, l.readFailed = err, time.Now()
	}
	l.mu.Unlock()
	if news {
		l.logEvent(slog.LevelError, event.Disk, "Old records of %s cannot be reached in the bucket: %v.", l, err)
	}
	return errcode.New(kerr.KafkaStorageError, "Old records of %s cannot be reached in the bucket: %v.", l, err)
}

// ReadFailure returns why a recent read failed, or nil.
func (l *Log) ReadFailure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.readFailed) > 2*problemTimeout {
		return nil
	}
	return l.readFailure
}
