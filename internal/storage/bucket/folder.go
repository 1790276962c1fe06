package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
)

const (
	// uploadsDir holds objects while they are written. Listings leave it out.
	uploadsDir = ".uploads"
	// abandonedAfter is the age at which a file there is taken to be left by a crash.
	abandonedAfter = time.Hour
	copyBytes      = 1 << 20
	// A listing holds listedAtOnce names of a directory, or as many as it takes to finish in listingPasses more.
	listedAtOnce  = 1000
	listingPasses = 32
)

// Folder is a store in a folder that every broker has mounted. Each object is a
// file. The folder is never created, so that a missing mount is an error.
type Folder struct {
	fs vfs.FS
	at config.BucketURL

	mu    sync.Mutex
	swept time.Time // when uploadsDir was last cleaned
}

// NewFolder returns the store at a file:// URL.
func NewFolder(fsys vfs.FS, at config.BucketURL) *Folder { return &Folder{fs: fsys, at: at} }

// URL implements Store.
func (f *Folder) URL() string { return f.at.Text }

func (f *Folder) path(key string) string { return filepath.Join(f.at.Folder, filepath.FromSlash(key)) }

func (f *Folder) check(ctx context.Context, key string) error {
	if _, err := f.fs.Stat(f.at.Folder); err != nil {
		return fmt.Errorf("mount or create the folder: %s", err.Error()) // Not wrapped: it is no missing object.
	}
	return errors.Join(checkKey(key), ctx.Err())
}

// Put implements Store.
func (f *Folder) Put(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	if err := f.check(ctx, key); err != nil {
		return failure(f, OpPut, key, err)
	}
	f.sweep()
	temp := f.path(path.Join(uploadsDir, rand.Text()))
	err := f.write(ctx, temp, body, size)
	if err == nil {
		err = f.publish(temp, f.path(key))
	}
	if err != nil {
		_ = f.fs.Remove(temp) // Otherwise a later sweep removes it.
	}
	return failure(f, OpPut, key, err)
}

func (f *Folder) write(ctx context.Context, name string, body io.ReaderAt, size int64) error {
	if err := f.fs.MkdirAll(filepath.Dir(name)); err != nil {
		return err
	}
	file, err := f.fs.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	buffer := make([]byte, min(size, copyBytes))
	for at := int64(0); at < size && err == nil; at += copyBytes {
		piece := buffer[:min(size-at, copyBytes)]
		if _, err = io.ReadFull(io.NewSectionReader(body, at, size-at), piece); err == nil {
			_, err = file.WriteAt(piece, at)
		}
		err = errors.Join(err, ctx.Err())
	}
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// publish tries again if a Delete removes the object's folder, as empty, meanwhile.
func (f *Folder) publish(temp, name string) (err error) {
	for range 5 {
		if err = vfs.MkdirDurable(f.fs, filepath.Dir(name)); err == nil {
			err = f.fs.Rename(temp, name)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return err
	}
	return f.fs.SyncDir(filepath.Dir(name))
}

// sweep removes the files of abandoned uploads, now and then.
func (f *Folder) sweep() {
	f.mu.Lock()
	due := time.Since(f.swept) > abandonedAfter
	if due {
		f.swept = time.Now()
	}
	f.mu.Unlock()
	if !due {
		return
	}
	entries, _ := f.fs.ReadDir(f.path(uploadsDir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = f.fs.Remove(f.path(path.Join(uploadsDir, entry.Name()))) // The next sweep tries again.
		}
	}
}

// Get implements Store.
func (f *Folder) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if err := f.check(ctx, key); err != nil {
		return nil, failure(f, OpGet, key, err)
	}
	file, err := f.fs.OpenFile(f.path(key), os.O_RDONLY)
	if err != nil {
		return nil, failure(f, OpGet, key, notFound(err))
	}
	size, err := file.Size()
	if err != nil {
		return nil, failure(f, OpGet, key, errors.Join(err, file.Close()))
	}
	offset, length = clip(offset, length, size)
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, offset, length), file}, nil
}

// Stat implements Store.
func (f *Folder) Stat(ctx context.Context, key string) (Object, error) {
	if err := f.check(ctx, key); err != nil {
		return Object{}, failure(f, OpStat, key, err)
	}
	info, err := f.fs.Stat(f.path(key))
	if err != nil {
		return Object{}, failure(f, OpStat, key, notFound(err))
	}
	return Object{Key: key, Size: info.Size(), Modified: info.ModTime()}, nil
}

func notFound(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNotFound
	}
	return err
}

// List implements Store.
func (f *Folder) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		err := f.check(ctx, prefix+"x")
		if err == nil {
			dir, _ := path.Split(prefix)
			_, err = f.walk(ctx, dir, prefix, after, yield)
		}
		if err != nil {
			yield(Object{}, failure(f, OpList, prefix, err))
		}
	}
}

// walk lists dir and all below it, and reports whether the caller wants more.
func (f *Folder) walk(ctx context.Context, dir, prefix, after string, yield func(Object, error) bool) (bool, error) {
	for name, err := range f.children(dir) {
		if err != nil {
			return false, err
		}
		key, more := dir+name, true
		switch isDir := strings.HasSuffix(key, "/"); {
		case !strings.HasPrefix(key, prefix):
		case isDir && (key > after || strings.HasPrefix(after, key)):
			more, err = f.walk(ctx, key, prefix, after, yield)
		case !isDir && key > after:
			var info fs.FileInfo
			if info, err = f.fs.Stat(f.path(key)); err == nil {
				more = yield(Object{Key: key, Size: info.Size(), Modified: info.ModTime()}, nil)
			}
		}
		if !more {
			return false, err
		}
		if err = errors.Join(vfs.IgnoreMissing(err), ctx.Err()); err != nil {
			return false, err
		}
	}
	return true, nil
}

// children yields the names in dir in the order of keys, with a slash after each folder's. A directory
// has no order of its own, so a large one is read several times, for a part of its names each time.
func (f *Folder) children(dir string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for after, limit := "", listedAtOnce; ; {
			names, rest, err := f.firstChildren(dir, after, limit)
			if err != nil {
				yield("", err)
				return
			}
			for _, after = range names {
				if !yield(after, nil) {
					return
				}
			}
			if rest == 0 {
				return
			}
			limit = max(limit, rest/listingPasses+1)
		}
	}
}

// firstChildren returns the first of the children that sort after a name, and how many more there are.
func (f *Folder) firstChildren(dir, after string, limit int) (names []string, rest int, err error) {
	var last string // No later name is among the first.
	trim := func() {
		if slices.Sort(names); len(names) > limit {
			rest, last = rest+len(names)-limit, names[limit-1]
			names = slices.Delete(names, limit, len(names))
		}
	}
	err = vfs.ScanDir(f.fs, f.path(dir), func(entry fs.DirEntry) {
		name := entry.Name()
		if entry.IsDir() {
			name += "/"
		}
		switch {
		case name <= after || name == uploadsDir+"/":
		case last != "" && name > last:
			rest++
		default:
			if names = append(names, name); len(names) > limit+limit/4 {
				trim()
			}
		}
	})
	trim()
	return names, rest, vfs.IgnoreMissing(err)
}

// Folders implements Store.
func (f *Folder) Folders(ctx context.Context, prefix string) ([]string, error) {
	if err := f.check(ctx, prefix+"x"); err != nil {
		return nil, failure(f, OpList, prefix, err)
	}
	var names []string
	for child, err := range f.children(prefix) {
		if err != nil {
			return nil, failure(f, OpList, prefix, err)
		}
		if name, ok := strings.CutSuffix(child, "/"); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Delete implements Store. It also removes the folders that it leaves empty.
func (f *Folder) Delete(ctx context.Context, key string) error {
	err := f.check(ctx, key)
	if err == nil {
		err = f.fs.Remove(f.path(key))
	}
	if err == nil {
		err = f.fs.SyncDir(f.path(path.Dir(key)))
		for dir := path.Dir(key); dir != "." && f.fs.Remove(f.path(dir)) == nil; {
			dir = path.Dir(dir)
		}
	}
	return failure(f, OpDelete, key, vfs.IgnoreMissing(err))
}
