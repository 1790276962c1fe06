// Package recovery rebuilds metadata that the controllers have lost, or have
// had replaced by a backup.
//
// Every broker keeps a Copy of the metadata that it has acted on. NewPlan, which
// does no I/O, makes new metadata from those copies and from what controllers
// still have. Each of a Copy's files has a goroutine, and a mutex for its queue.
package recovery

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	// maxQueued bounds the changes that wait for a disk. Beyond it a snapshot is written.
	maxQueued = 8 << 20
	// minGrowth is how far a file may grow before it is rewritten, or by the size of
	// its snapshot if that is more. So snapshots cost a constant share of all writing.
	minGrowth  = 256 << 10
	retryDelay = 5 * time.Second
)

// Copy is a broker's durable copy of the metadata. It is written in the
// background, so that no change of leader waits for it, and lags by one fsync.
type Copy struct {
	node   int32
	image  atomic.Pointer[metadata.Image]
	files  []*copyWriter
	closed chan struct{}
	wg     sync.WaitGroup
}

// Newest returns the newest readable copy in the directories, which may be the
// empty image, and why any other could not be read.
func Newest(fsys vfs.FS, dirs []string) (*metadata.Image, error) {
	newest := metadata.Empty()
	var problems []error
	for _, dir := range dirs {
		switch source, err := ReadCopy(fsys, filepath.Join(dir, CopyFile)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			problems = append(problems, err)
		case source.Image.Position.Compare(newest.Position) > 0:
			newest = source.Image
		}
	}
	return newest, errors.Join(problems...)
}

// OpenCopy reads the copy in a broker's log directories, which belong to the given cluster.
func OpenCopy(fsys vfs.FS, dirs []string, node int32, clusterID string, logger *slog.Logger) *Copy {
	image, err := Newest(fsys, dirs)
	if err != nil {
		logger.Warn("A copy of the metadata cannot be read, and will be written anew.", event.Disk.Attr(), "broker", node, "error", err)
	}
	if image.ClusterID != clusterID {
		image = metadata.Empty()
	}
	c := &Copy{node: node, closed: make(chan struct{})}
	c.image.Store(image)
	for _, dir := range dirs {
		w := &copyWriter{fs: fsys, path: filepath.Join(dir, CopyFile), node: node, wake: make(chan struct{}, 1), rewrite: true}
		c.files = append(c.files, w)
		c.wg.Go(func() { w.run(c.closed, logger) })
	}
	return c
}

// Image returns the newest metadata that this broker has acted on, in this
// process or an earlier one.
func (c *Copy) Image() *metadata.Image { return c.image.Load() }

// Append notes the encoded records that led from the last image to this one.
// Like Replace, it waits for no disk.
func (c *Copy) Append(image *metadata.Image, records []byte) {
	c.note(image, appendFrame(nil, c.node, image.Position, records))
}

// Replace notes an image that came as a snapshot.
func (c *Copy) Replace(image *metadata.Image) { c.note(image, nil) }

func (c *Copy) note(image *metadata.Image, frame []byte) {
	c.image.Store(image)
	for _, w := range c.files {
		w.enqueue(image, frame)
	}
}

// Close returns once what was noted is on disk, or has failed to get there.
func (c *Copy) Close() {
	close(c.closed)
	c.wg.Wait()
}

// copyWriter keeps the file in one directory, so that a slow disk delays no other.
type copyWriter struct {
	fs   vfs.FS
	path string
	node int32
	wake chan struct{}

	mu      sync.Mutex
	image   *metadata.Image // Nil when the file is up to date.
	frames  []byte          // They lead from the file to image, unless rewrite is set.
	rewrite bool

	size, limit int64 // Only run uses these.
}

func (w *copyWriter) enqueue(image *metadata.Image, frame []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.image = image; w.rewrite || frame == nil || len(w.frames)+len(frame) > maxQueued {
		w.frames, w.rewrite = nil, true
	} else {
		w.frames = append(w.frames, frame...)
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *copyWriter) run(closed <-chan struct{}, logger *slog.Logger) {
	var retry <-chan time.Time
	for wake := w.wake; ; {
		select {
		case <-wake:
		case <-retry:
		case <-closed:
			_ = w.flush() // The older copy stays valid.
			return
		}
		err := w.flush()
		if err != nil && retry == nil {
			logger.Warn("This broker's copy of the metadata cannot be written. It tries again.", "path", w.path, "error", err)
		}
		if wake, retry = w.wake, nil; err != nil {
			wake, retry = nil, time.After(retryDelay)
		}
	}
}

// flush writes what is queued. After a failure the file is rewritten, because a
// failed sync must not be tried again.
func (w *copyWriter) flush() (err error) {
	w.mu.Lock()
	image, frames, rewrite := w.image, w.frames, w.rewrite
	w.image, w.frames, w.rewrite = nil, nil, rewrite && image == nil
	w.mu.Unlock()
	switch {
	case image == nil:
	case rewrite || w.size > w.limit:
		data := appendFrame([]byte(copyHeader), w.node, image.Position, image.EncodeSnapshot())
		w.size, w.limit = int64(len(data)), int64(len(data)+max(len(data), minGrowth))
		err = vfs.WriteAtomic(w.fs, w.path, data)
	default:
		err = w.append(frames)
	}
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.frames, w.rewrite = nil, true; w.image == nil {
			w.image = image
		}
	}
	return err
}

func (w *copyWriter) append(frames []byte) error {
	file, err := w.fs.OpenFile(w.path, os.O_WRONLY)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(frames, w.size); err == nil {
		err = file.Sync()
	}
	w.size += int64(len(frames))
	return errors.Join(err, file.Close())
}
