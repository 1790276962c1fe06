package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// TempSuffix ends the name of the file that WriteAtomic writes first. A crash
// can leave one behind; it is safe to remove.
const TempSuffix = ".tmp"

// ReadFile returns a file's whole content.
func ReadFile(fsys FS, name string) ([]byte, error) {
	f, err := fsys.OpenFile(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	return Span{File: f, Length: size}.AppendTo([]byte{})
}

// ReadPrefix returns a file's first n bytes, or all of a shorter one.
func ReadPrefix(fsys FS, name string, n int64) ([]byte, error) {
	f, err := fsys.OpenFile(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, n)
	got, err := f.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:got], err
}

// IgnoreMissing drops an error that only says that a file does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// WriteAtomic durably replaces a file's content. After a crash at any point the
// file has its old content or its new. Calls for one name must not overlap.
func WriteAtomic(fsys FS, name string, data []byte) error {
	temp := name + TempSuffix
	err := WriteFile(fsys, temp, data, true)
	if err == nil {
		err = fsys.Rename(temp, name)
	}
	if err != nil {
		_ = fsys.Remove(temp) // Only to free its space: the next attempt overwrites it.
		return err
	}
	return fsys.SyncDir(filepath.Dir(name))
}

// WriteFile replaces a file's content in place, and syncs it if asked. A crash can leave the
// file torn, so it suits only files whose damage is recognised and harmless.
func WriteFile(fsys FS, name string, data []byte, sync bool) error {
	f, err := fsys.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if len(data) > 0 {
		_, err = f.WriteAt(data, 0)
	}
	if err == nil && sync {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// MkdirDurable creates a directory and any missing parents, and makes their
// names durable.
func MkdirDurable(fsys FS, dir string) error {
	dir = filepath.Clean(dir)
	if err := fsys.MkdirAll(dir); err != nil {
		return err
	}
	// Every level is synced, because an earlier process may have created it and
	// died before it could do so.
	for parent := filepath.Dir(dir); parent != dir; dir, parent = parent, filepath.Dir(parent) {
		err := fsys.SyncDir(parent)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) {
			return nil // We cannot have created anything from here up.
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Preallocate hints that a range of a file is about to be written, which makes large
// writes cheaper on some file systems. The file's size and content stay as they are,
// but the room may be taken until TrimPreallocated.
func Preallocate(f File, offset, length int64) {
	if fd, ok := f.Fd(); ok {
		preallocate(fd, offset, length)
	}
}

// TrimPreallocated frees any room beyond the end of a file, which nothing may be writing to.
func TrimPreallocated(f File) error {
	if fd, ok := f.Fd(); ok {
		if size, ok := hasPreallocated(fd); ok {
			return f.Truncate(size)
		}
	}
	return nil
}

// StartWriteBack hints that a range of a file should go to the disk now, and not all at the next
// Sync. It makes nothing durable, and leaves any error for that Sync to report.
func StartWriteBack(f File, offset, length int64) {
	if fd, ok := f.Fd(); ok {
		startWriteBack(fd, offset, length)
	}
}

// IsFull reports whether err says that a volume or a quota has no room left.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || isFull(err)
}
