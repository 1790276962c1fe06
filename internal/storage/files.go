package storage

import (
	"errors"
	"io"
	"io/fs"
	"sync"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// writeFile replaces a file's content in place, which suits only files whose
// absence or damage is recognised and harmless.
func writeFile(fsys vfs.FS, path string, data []byte, durable bool) error {
	f, err := fsys.OpenFile(path, createFlags)
	if err != nil {
		return err
	}
	if len(data) > 0 {
		_, err = f.WriteAt(data, 0)
	}
	if err == nil && durable {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func removeIfPresent(fsys vfs.FS, path string) error {
	if err := fsys.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// copyRange copies the bytes from..to, to shift bytes earlier in dst, calling step after each piece.
func copyRange(dst io.WriterAt, src io.ReaderAt, from, to, shift int64, buffer []byte, step func(int) error) error {
	for from < to {
		piece := buffer[:min(int64(len(buffer)), to-from)]
		if n, err := src.ReadAt(piece, from); n < len(piece) {
			return err
		}
		if _, err := dst.WriteAt(piece, from-shift); err != nil {
			return err
		}
		if err := step(len(piece)); err != nil {
			return err
		}
		from += int64(len(piece))
	}
	return nil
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
