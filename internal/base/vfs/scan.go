package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// scannedAtOnce is how many entries ScanDir takes from the operating system at a time.
const scannedAtOnce = 256

// ScanDir visits a directory's entries in no order. On the operating system's file system it
// holds only a few in memory, however many there are.
func ScanDir(fsys FS, dir string, visit func(fs.DirEntry)) error {
	if _, isOS := fsys.(osFS); !isOS {
		entries, err := fsys.ReadDir(dir)
		for _, entry := range entries {
			visit(entry)
		}
		return err
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	for {
		entries, err := f.ReadDir(scannedAtOnce)
		for _, entry := range entries {
			visit(entry)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
