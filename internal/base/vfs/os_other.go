//go:build !linux

package vfs

import (
	"io/fs"
	"os"
)

func syncData(f *os.File) error { return f.Sync() }

const directFlags = 0

func direct(f osFile) File { return f }

func preallocate(uintptr, int64, int64) {}

func hasPreallocated(uintptr) (size int64, ok bool) { return 0, false }

func startWriteBack(uintptr, int64, int64) {}

func (osFS) BootID() string { return "" }

// ChangeTime returns 0: only on Linux does it tell when a file's inode last changed.
func ChangeTime(fs.FileInfo) int64 { return 0 }
