package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// othersMode is the permissions of everybody but a file's owner.
const othersMode = 0o077

// Restrict takes from group and others every permission on dir and on what it
// holds. It follows no link below dir, and does not enter a directory there that
// is closed already, so a second call costs one listing. A file system that has no
// permissions is left alone.
func Restrict(fsys FS, dir string) error {
	if _, ok := fsys.(osFS); !ok || runtime.GOOS == "windows" {
		return nil
	}
	info, err := os.Stat(dir)
	if err != nil || info.Mode()&fs.ModeSticky != 0 { // One such as /tmp is shared on purpose.
		return IgnoreMissing(err)
	}
	return restrict(dir, info)
}

// restrict closes a directory last, so that an interrupted run is taken up again.
func restrict(path string, info fs.FileInfo) (failure error) {
	if info.IsDir() {
		var entries []fs.DirEntry
		entries, failure = os.ReadDir(path)
		for _, entry := range entries {
			child, err := entry.Info()
			if err == nil && child.Mode()&othersMode != 0 && (child.IsDir() || child.Mode().IsRegular()) {
				err = restrict(filepath.Join(path, entry.Name()), child)
			}
			if failure == nil {
				failure = IgnoreMissing(err)
			}
		}
	}
	if info.Mode()&othersMode == 0 {
		return failure
	}
	return errors.Join(failure, os.Chmod(path, info.Mode()&^othersMode))
}
