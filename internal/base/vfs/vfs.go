// Package vfs is the file system as a node sees it: the operating system's, or
// one in memory that can crash, lose power, fill up and fail.
//
// Both give POSIX's guarantees and no more. A file's bytes are durable after
// File.Sync. Its name, like any creation, rename or removal, is durable only
// after SyncDir on the directory that holds it. Everything here is safe for
// concurrent use.
package vfs

import (
	"errors"
	"io"
	"io/fs"
	"slices"
)

// ErrLocked is returned by FS.Lock when another holder has the lock.
var ErrLocked = errors.New("locked by another process")

// FS is a file system. Its errors match fs.ErrNotExist and fs.ErrExist as
// those of package os do.
type FS interface {
	// OpenFile takes the flags of os.OpenFile, except os.O_APPEND.
	OpenFile(name string, flag int) (File, error)
	// Remove removes a file or an empty directory.
	Remove(name string) error
	// RemoveAll removes name and all below it. A missing name is no error.
	RemoveAll(name string) error
	// Rename atomically moves a file or a directory. It replaces a file, but
	// never a directory.
	Rename(from, to string) error
	// Mkdir creates a directory, whose parent must exist and whose name must be free.
	Mkdir(dir string) error
	// MkdirAll creates a directory and any missing parents.
	MkdirAll(dir string) error
	// ReadDir lists a directory, sorted by name.
	ReadDir(dir string) ([]fs.DirEntry, error)
	// Stat describes a file or a directory.
	Stat(name string) (fs.FileInfo, error)
	// SyncDir makes the directory's entries durable.
	SyncDir(dir string) error
	// Lock creates the file if need be, and holds an exclusive lock on it until
	// the result is closed or the process ends. It does not wait.
	Lock(name string) (io.Closer, error)
	// Usage measures the volume that holds dir.
	Usage(dir string) (Usage, error)
	// BootID changes whenever the machine starts, which is when writes that were
	// not synced are lost. It is "" if the system does not tell.
	BootID() string
}

// File is an open file. It has no position, so it can be shared.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Truncate sets the file's size.
	Truncate(size int64) error
	// Sync makes the file's bytes and size durable.
	Sync() error
	// Size returns the file's length in bytes.
	Size() (int64, error)
	// Fd returns the operating system's descriptor, if there is one. It is
	// valid until Close.
	Fd() (uintptr, bool)
}

// InMemory is a File whose content can be sent without a copy.
type InMemory interface {
	// Bytes returns the content, which must not be changed.
	Bytes() []byte
}

// ReadWatcher is told of each read of a file, so that it can notice one that hangs.
// A File that is also a ReadWatcher tells it of ReadAt by itself.
type ReadWatcher interface {
	BeginRead() (ticket int)
	EndRead(ticket int)
}

// Usage is the size of a volume and the room left on it, in bytes.
type Usage struct {
	Total, Free int64
}

// Span is a range of a file on its way to a socket.
type Span struct {
	File           File
	Offset, Length int64
	// Owner, if set, keeps File open until it is released.
	Owner interface{ Release() }
}

// Release gives the span up. Call it exactly once; it is safe on the zero Span.
func (s Span) Release() {
	if s.Owner != nil {
		s.Owner.Release()
	}
}

// ReadFd calls read, which reads the span straight from the file's descriptor and
// waits for nothing but the disk. The file must have a descriptor.
func (s Span) ReadFd(read func(fd uintptr) (int, error)) (int, error) {
	if w, ok := s.File.(ReadWatcher); ok {
		defer w.EndRead(w.BeginRead())
	}
	fd, _ := s.File.Fd()
	return read(fd)
}

// AppendTo appends the span's bytes to dst. On failure it returns dst as it was.
func (s Span) AppendTo(dst []byte) ([]byte, error) {
	if s.Length == 0 {
		return dst, nil
	}
	grown := slices.Grow(dst, int(s.Length))[:len(dst)+int(s.Length)]
	if _, err := s.File.ReadAt(grown[len(dst):], s.Offset); err != nil {
		return dst, err
	}
	return grown, nil
}
