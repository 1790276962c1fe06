package vfs

import (
	"io"
	"io/fs"
	"os"
)

// Records and SCRAM keys are for the node's own user alone.
const (
	fileMode = 0o600
	dirMode  = 0o700
)

// OS returns the operating system's file system.
func OS() FS { return osFS{} }

type osFS struct{}

func (osFS) OpenFile(name string, flag int) (File, error) {
	f, err := open(name, flag)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (osFS) Remove(name string) error                  { return os.Remove(name) }
func (osFS) RemoveAll(name string) error               { return os.RemoveAll(name) }
func (osFS) Rename(from, to string) error              { return os.Rename(from, to) }
func (osFS) Mkdir(dir string) error                    { return os.Mkdir(dir, dirMode) }
func (osFS) MkdirAll(dir string) error                 { return os.MkdirAll(dir, dirMode) }
func (osFS) ReadDir(dir string) ([]fs.DirEntry, error) { return os.ReadDir(dir) }
func (osFS) Stat(name string) (fs.FileInfo, error)     { return os.Stat(name) }
func (osFS) SyncDir(dir string) error                  { return syncDir(dir) }

func (osFS) Lock(name string) (io.Closer, error) {
	f, err := open(name, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := tryLock(f); err != nil {
		f.Close()
		return nil, pathError("lock", name, err)
	}
	return f, nil
}

func (osFS) Usage(dir string) (Usage, error) {
	u, err := usage(dir)
	return u, pathError("measure", dir, err)
}

// osFile keeps os.File's guard against a Close that races with a read or a
// write, which with a bare descriptor could reach another file.
type osFile struct{ *os.File }

func (f osFile) Sync() error         { return syncData(f.File) }
func (f osFile) Fd() (uintptr, bool) { return f.File.Fd(), true }

func (f osFile) Size() (int64, error) {
	// Nothing uses the position, and seeking costs less than Stat.
	return f.Seek(0, io.SeekEnd)
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
