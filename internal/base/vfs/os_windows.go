package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// open lets others rename and remove the file while it is open, as Unix does
// and os.OpenFile does not.
func open(name string, flag int) (*os.File, error) {
	path, err := windows.UTF16PtrFromString(name)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	access := uint32(windows.GENERIC_READ)
	if flag&(os.O_WRONLY|os.O_RDWR) != 0 {
		access |= windows.GENERIC_WRITE
	}
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	h, err := windows.CreateFile(path, access, share, nil, disposition(flag), windows.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	return os.NewFile(uintptr(h), name), nil
}

func disposition(flag int) uint32 {
	create, truncate := flag&os.O_CREATE != 0, flag&os.O_TRUNC != 0
	switch {
	case create && flag&os.O_EXCL != 0:
		return windows.CREATE_NEW
	case create && truncate:
		return windows.CREATE_ALWAYS
	case create:
		return windows.OPEN_ALWAYS
	case truncate:
		return windows.TRUNCATE_EXISTING
	default:
		return windows.OPEN_EXISTING
	}
}

// syncDir only checks that dir exists: Windows cannot sync a directory.
func syncDir(dir string) error {
	_, err := os.Stat(dir)
	return err
}

func tryLock(f *os.File) error {
	const how = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(f.Fd()), how, 0, 1, 0, new(windows.Overlapped))
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return ErrLocked
	}
	return err
}

func usage(dir string) (Usage, error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return Usage{}, err
	}
	var free, total uint64
	err = windows.GetDiskFreeSpaceEx(path, &free, &total, nil)
	return Usage{Total: int64(total), Free: int64(free)}, err
}

func isFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}
