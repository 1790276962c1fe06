package bucket

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

const (
	// StallTimeout is how long a request may go without progress.
	StallTimeout = time.Minute
	// delayMemory is how long a wait counts towards the reported delay.
	delayMemory = time.Minute
)

var errStalled = errors.New("the bucket did not answer for a minute")

// Watched is a Store that ends stalled requests, and keeps track of how all have fared.
type Watched struct {
	store Store

	mu      sync.Mutex
	totals  status.Bucket
	failing map[Op]outage
	waiting map[*request]time.Time // since when
	delay   time.Duration          // the longest recent wait
	delayAt time.Time
}

// outage is a run of failures of one kind of request. A store may refuse only writes.
type outage struct {
	since time.Time
	last  error
}

// Watch wraps a store.
func Watch(store Store) *Watched {
	return &Watched{store: store, totals: status.Bucket{URL: store.URL()}, failing: map[Op]outage{}, waiting: map[*request]time.Time{}}
}

// Health reports on the requests so far.
func (w *Watched) Health() status.Bucket {
	w.mu.Lock()
	defer w.mu.Unlock()
	health := w.totals
	for _, op := range []Op{OpDelete, OpStat, OpList, OpGet, OpPut} { // The last matters most.
		if o, ok := w.failing[op]; ok {
			health.Error, health.Failing = o.last.Error(), max(health.Failing, time.Since(o.since))
		}
	}
	if time.Since(w.delayAt) < delayMemory {
		health.Delay = w.delay
	}
	for _, since := range w.waiting {
		health.Delay = max(health.Delay, time.Since(since))
	}
	return health
}

// request is one call of the store. Its timer runs only while it waits for the store.
type request struct {
	*Watched
	op     Op
	key    string
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func (w *Watched) begin(ctx context.Context, op Op, key string) *request {
	r := &request{Watched: w, op: op, key: key}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	r.timer = time.AfterFunc(StallTimeout, func() { r.cancel(errStalled) })
	r.progress(0, true)
	return r
}

// progress ends the current wait, in which bytes were read, and may start another.
func (r *request) progress(read int, waits bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.totals.ReadBytes += int64(read)
	if since, ok := r.waiting[r]; ok && (now.Sub(since) >= r.delay || now.Sub(r.delayAt) >= delayMemory) {
		r.delay, r.delayAt = now.Sub(since), now
	}
	if waits && r.ctx.Err() == nil {
		r.waiting[r] = now
		r.timer.Reset(StallTimeout)
	} else {
		delete(r.waiting, r)
		r.timer.Stop()
	}
}

// end records the outcome. A request that its caller gave up says nothing of the store.
func (r *request) end(err error) error {
	cause := context.Cause(r.ctx)
	if err != nil && errors.Is(cause, errStalled) {
		err, cause = failure(r.store, r.op, r.key, errStalled), nil
	}
	r.cancel(nil)
	r.progress(0, false)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.totals.Requests++
	switch o, ongoing := r.failing[r.op]; {
	case err == nil || errors.Is(err, ErrNotFound):
		delete(r.failing, r.op)
	case !errors.Is(cause, context.Canceled):
		if !ongoing {
			o.since = time.Now()
		}
		r.failing[r.op] = outage{o.since, err}
		r.totals.Failures++
	}
	return err
}

// URL implements Store.
func (w *Watched) URL() string { return w.store.URL() }

// Put implements Store.
func (w *Watched) Put(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	r := w.begin(ctx, OpPut, key)
	err := r.end(w.store.Put(r.ctx, key, upload{r, body}, size))
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.totals.WrittenBytes += size
	}
	return err
}

// upload takes each read of a body as progress.
type upload struct {
	request *request
	body    io.ReaderAt
}

func (u upload) ReadAt(p []byte, offset int64) (int, error) {
	defer u.request.progress(0, true)
	return u.body.ReadAt(p, offset)
}

// Get implements Store.
func (w *Watched) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	r := w.begin(ctx, OpGet, key)
	body, err := w.store.Get(r.ctx, key, offset, length)
	if err != nil {
		return nil, r.end(err)
	}
	r.progress(0, false)
	return &download{request: r, body: body}, nil
}

// download ends its request when it is closed.
type download struct {
	request *request
	body    io.ReadCloser
	err     error
}

func (d *download) Read(p []byte) (int, error) {
	d.request.progress(0, true)
	n, err := d.body.Read(p)
	d.request.progress(n, false)
	if err != nil && !errors.Is(err, io.EOF) {
		d.err = failure(d.request.store, OpGet, d.request.key, err)
	}
	return n, err
}

func (d *download) Close() error {
	defer d.request.end(d.err) //nolint:errcheck // Read has returned it.
	return d.body.Close()
}

// Stat implements Store.
func (w *Watched) Stat(ctx context.Context, key string) (Object, error) {
	r := w.begin(ctx, OpStat, key)
	o, err := w.store.Stat(r.ctx, key)
	return o, r.end(err)
}

// List implements Store.
func (w *Watched) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		r := w.begin(ctx, OpList, prefix)
		for o, err := range w.store.List(r.ctx, prefix, after) {
			if err != nil {
				yield(o, r.end(err))
				return
			}
			r.progress(0, false)
			if !yield(o, nil) {
				break
			}
			r.progress(0, true)
		}
		_ = r.end(nil)
	}
}

// Folders implements Store.
func (w *Watched) Folders(ctx context.Context, prefix string) ([]string, error) {
	r := w.begin(ctx, OpList, prefix)
	names, err := w.store.Folders(r.ctx, prefix)
	return names, r.end(err)
}

// Delete implements Store.
func (w *Watched) Delete(ctx context.Context, key string) error {
	r := w.begin(ctx, OpDelete, key)
	return r.end(w.store.Delete(r.ctx, key))
}
