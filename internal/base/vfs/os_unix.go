//go:build unix

package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// open avoids os.OpenFile, which spends several more system calls finding out
// that the network poller does not take regular files.
func open(name string, flag int) (*os.File, error) {
	var fd int
	err := uninterrupted(func() (err error) {
		fd, err = unix.Open(name, flag|unix.O_CLOEXEC, fileMode)
		return err
	})
	if err != nil {
		return nil, pathError("open", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

func syncDir(dir string) error {
	f, err := open(dir, os.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

func tryLock(f *os.File) error {
	err := uninterrupted(func() error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) })
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrLocked
	}
	return err
}

func usage(dir string) (Usage, error) {
	var st unix.Statfs_t
	err := uninterrupted(func() error { return unix.Statfs(dir, &st) })
	return usageOf(&st), err
}

// usageOf counts reserved blocks as neither used nor free, so the share used is the one that df shows.
func usageOf(st *unix.Statfs_t) Usage {
	used, free := int64(st.Blocks-st.Bfree)*blockSize(st), int64(st.Bavail)*blockSize(st)
	return Usage{Total: used + free, Free: free}
}

func isFull(error) bool { return false }

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
