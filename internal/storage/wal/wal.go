// Package wal is a log directory's write-ahead log. It makes small appends to any number of
// segments durable with one write to a file that is already on disk, where syncing each growing
// segment would cost the file system a commit. It is read only after a crash.
//
// It has two files. One takes the writes. When that is full or old it is sealed, and the other takes
// over. Once the segments behind a sealed file have been synced, it is used again from its start.
// The WAL never waits for that: it refuses a record, whose owner then syncs its own segment.
//
// Records that arrive during a write share the next (group commit), which the first of their
// callers performs. One mutex guards the WAL, and is never held across I/O.
package wal

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
)

const (
	// maxGroup bounds the bytes of one write, and so the memory.
	maxGroup = 2 << 20
	// maxAge is how long a file takes records. It keeps the files of a quiet node small. By then the
	// kernel has begun to write the segments anyway.
	maxAge = 30 * time.Second
)

// ErrRefused means that there was no room for a record, or no descriptor. Any other error is the
// disk's, and the WAL takes nothing after it.
var ErrRefused = errors.New("the write-ahead log has no room")

// Options configures a WAL.
type Options struct {
	FS  vfs.FS
	Dir string
	// FileBytes bounds each of the two files.
	FileBytes int
	// TakeSpace reports whether a file may grow by so many bytes.
	TakeSpace func(bytes int64) bool
	// OnSealed is told that Reclaim has work. It must not wait.
	OnSealed func()
	// OnSync is told how long each write took.
	OnSync func(time.Duration)
}

// WAL is safe for concurrent use. O is the owner of a record: whatever can sync its segment.
type WAL[O comparable] struct {
	opts  Options
	files [2]file[O]

	mu      sync.Mutex
	current int // the file that takes writes
	// open collects the records of the next write. spare is the one before, or its memory.
	open, spare group[O]
	header      []byte
	writing     bool
	// next is the ticket of the open group. done is the last that is over, and refused the last
	// that was not written.
	next, done, refused Ticket
	failure             error
	// turn wakes the callers who hold even and odd tickets.
	turn [2]sync.Cond
}

type group[O comparable] struct {
	sectors
	owners []O
}

// Ticket stands for the write that a record is part of.
type Ticket uint64

// New returns a WAL for a directory that has none. It touches no disk before the first record.
func New[O comparable](opts Options) *WAL[O] {
	w := &WAL[O]{opts: opts, next: 1}
	w.opts.FileBytes -= opts.FileBytes % blockSize
	for i, path := range paths(opts.Dir) {
		w.files[i], w.turn[i].L = file[O]{path: path, owners: map[O]struct{}{}}, &w.mu
	}
	return w
}

// Add copies a record into the next write. Unless it fails, the caller must Await that.
func (w *WAL[O]) Add(r Record, owner O) (Ticket, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure != nil || len(w.open.sectors)+len(r.Data) > maxGroup || w.files[0].sealed && w.files[1].sealed {
		return 0, cmp.Or(w.failure, ErrRefused)
	}
	w.header = r.appendHeader(w.header[:0])
	w.open.add(w.header)
	w.open.add(r.Data)
	w.open.owners = append(w.open.owners, owner)
	return w.next, nil
}

// Await returns nil once a record is durable.
func (w *WAL[O]) Await(t Ticket) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.done < t {
		if w.writing {
			w.turn[t%2].Wait()
		} else {
			w.commit()
		}
	}
	if t <= w.refused {
		return cmp.Or(w.failure, ErrRefused) // It may be a later group's, which costs only an fsync.
	}
	return nil
}

// commit writes the open group. It is called with mu held, and releases it meanwhile.
func (w *WAL[O]) commit() {
	w.writing = true
	w.open, w.spare = w.spare, w.open
	w.next++
	g, err := &w.spare, ErrRefused
	if f := w.pick(g.finishedSize()); f != nil {
		w.mu.Unlock()
		err = w.write(f, g)
		w.mu.Lock()
		w.settle(f, err)
	}
	if w.done++; err != nil {
		w.refused = w.done
	}
	clear(g.owners)
	g.sectors, g.owners, w.writing = g.sectors[:0], g.owners[:0], false
	w.turn[w.done%2].Broadcast()
	w.turn[w.next%2].Signal()
}

// pick returns the file for a write of so many bytes, or nil.
func (w *WAL[O]) pick(size int) *file[O] {
	f, other := &w.files[w.current], &w.files[1-w.current]
	usable := func(f *file[O]) bool { return !f.sealed && f.position+size <= w.opts.FileBytes }
	if !f.sealed && len(f.owners) > 0 && (!usable(f) || !other.sealed && time.Since(f.began) > maxAge) {
		w.seal(f)
	}
	if f.sealed {
		f, w.current = other, 1-w.current
	}
	if w.failure != nil || !usable(f) {
		return nil
	}
	return f
}

func (w *WAL[O]) seal(f *file[O]) {
	f.sealed = true
	w.opts.OnSealed()
}

func (w *WAL[O]) write(f *file[O], g *group[O]) error {
	size := f.size
	if end := f.position + g.finishedSize(); end > size {
		if size = min(end+min(f.size, maxAhead), w.opts.FileBytes); !w.opts.TakeSpace(int64(size - f.size)) {
			return ErrRefused
		}
	}
	if err := f.open(w.opts.FS); err != nil {
		return err
	}
	began := time.Now()
	if len(f.owners) == 0 {
		f.began = began
	}
	for _, owner := range g.owners {
		f.owners[owner] = struct{}{}
	}
	err := f.write(&g.sectors, size)
	w.opts.OnSync(time.Since(began))
	return err
}

// settle acts on the error of a write to a file.
func (w *WAL[O]) settle(f *file[O], err error) {
	_, unsynced := errors.AsType[syncError](err)
	switch {
	case err == nil, errors.Is(err, ErrRefused), filecache.IsExhausted(err):
	case unsynced || !vfs.IsFull(err):
		w.failure = err
	case f.handle != nil:
		w.seal(f) // A part may have been written, and only a file's last write may be torn.
	}
}

// Reclaim frees the sealed files, after syncOwners has made their records needless. If it returns
// ErrRefused or an error of syncOwners, it can be called again. Calls must not overlap.
func (w *WAL[O]) Reclaim(syncOwners func([]O) error) error {
	for i := range w.files {
		f := &w.files[i]
		w.mu.Lock()
		sealed, err := f.sealed, w.failure
		w.mu.Unlock()
		if sealed && err == nil {
			err = w.reclaim(f, syncOwners)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *WAL[O]) reclaim(f *file[O], syncOwners func([]O) error) error {
	if err := syncOwners(slices.Collect(maps.Keys(f.owners))); err != nil {
		return err
	}
	err := f.restart()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.settle(f, err); err != nil {
		return cmp.Or(w.failure, ErrRefused)
	}
	f.sealed = false
	return nil
}

// Close closes the files, and leaves them on disk. Nothing else may be using the WAL.
func (w *WAL[O]) Close() {
	for i := range w.files {
		if f := &w.files[i]; f.handle != nil {
			_ = f.handle.Close() // Every write was synced.
		}
	}
}
