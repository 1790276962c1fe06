package vfs

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncData uses fdatasync, which covers the bytes and the size but spares the
// journal a commit for the modification time alone.
func syncData(f *os.File) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var syncErr error
	err = raw.Control(func(fd uintptr) {
		syncErr = uninterrupted(func() error { return unix.Fdatasync(int(fd)) })
	})
	if err == nil {
		err = syncErr
	}
	return pathError("sync", f.Name(), err)
}

// reserve acts on ext4 alone, which otherwise books each block of a write by itself.
// XFS reserves ahead unasked, and btrfs would stop compressing the file.
func reserve(fd uintptr, offset, length int64) {
	var st unix.Statfs_t
	if unix.Fstatfs(int(fd), &st) == nil && st.Type == unix.EXT4_SUPER_MAGIC {
		_ = unix.Fallocate(int(fd), unix.FALLOC_FL_KEEP_SIZE, offset, length) // A write will meet any error again.
	}
}

// blockSize returns the unit of a volume's counts. Bsize is only the best size for
// a transfer, which on FUSE and virtiofs can be hundreds of times as large.
func blockSize(st *unix.Statfs_t) int64 {
	return int64(st.Frsize) //nolint:unconvert // Its type differs between platforms.
}
