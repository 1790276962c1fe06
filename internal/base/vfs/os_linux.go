package vfs

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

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

// directFlags makes each write its own fdatasync, which saves a system call, and the flush of the
// disk's cache if the disk can write through.
const directFlags = unix.O_DSYNC

// directFile was opened with directFlags, and has O_DIRECT if its file system allows that.
type directFile struct{ osFile }

func direct(f osFile) File {
	d := directFile{f}
	d.setFlags(unix.O_DIRECT)
	return d
}

// setFlags cannot change O_DSYNC. If it fails, writes go on through the page cache.
func (f directFile) setFlags(flags int) { _, _ = unix.FcntlInt(f.File.Fd(), unix.F_SETFL, flags) }

func (f directFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.osFile.WriteAt(p, offset)
	if errors.Is(err, unix.EINVAL) { // The volume has larger blocks.
		f.setFlags(0)
		return f.osFile.WriteAt(p, offset)
	}
	return n, err
}

// Sync has nothing left to do.
func (directFile) Sync() error { return nil }

// preallocate acts on ext4 alone, which otherwise books each block of a write by itself.
// XFS reserves ahead unasked, and btrfs would stop compressing the file.
func preallocate(fd uintptr, offset, length int64) {
	var st unix.Statfs_t
	if unix.Fstatfs(int(fd), &st) == nil && st.Type == unix.EXT4_SUPER_MAGIC {
		_ = unix.Fallocate(int(fd), unix.FALLOC_FL_KEEP_SIZE, offset, length) // A write will meet any error again.
	}
}

// hasPreallocated allows for the last block, and for those that describe the file.
func hasPreallocated(fd uintptr) (size int64, ok bool) {
	const blockUnit, slack = 512, 16 << 10
	var st unix.Stat_t
	err := unix.Fstat(int(fd), &st)
	return st.Size, err == nil && st.Blocks*blockUnit > st.Size+slack
}

// startWriteBack must not ask to wait: that would collect a write error, which fsync then misses.
func startWriteBack(fd uintptr, offset, length int64) {
	_ = unix.SyncFileRange(int(fd), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}

// blockSize returns the unit of a volume's counts. Bsize is only the best size for
// a transfer, which on FUSE and virtiofs can be hundreds of times as large.
func blockSize(st *unix.Statfs_t) int64 {
	return int64(st.Frsize) //nolint:unconvert // Its type differs between platforms.
}

func (osFS) BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without it, every start counts as a new boot.
	return strings.TrimSpace(string(id))
}

// ChangeTime returns when a file's inode last changed, in nanoseconds, or 0 if that
// is not known. Unlike the time of modification, no copy of the file keeps it.
func ChangeTime(info fs.FileInfo) int64 {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return st.Ctim.Nano()
	}
	return 0
}
