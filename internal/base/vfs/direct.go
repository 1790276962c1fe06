package vfs

import (
	"os"
	"unsafe"
)

// DirectAlignment is the unit of direct I/O. It is at least the sector size of any common disk.
const DirectAlignment = 4096

// Aligned returns zeroed memory that starts at a multiple of DirectAlignment.
func Aligned(size int) []byte {
	data := make([]byte, size+DirectAlignment)
	skip := -uintptr(unsafe.Pointer(&data[0])) % DirectAlignment
	return data[skip:][:size:size]
}

// CreateDirect creates an empty file whose every write will be synced at once, and seldom read.
// Where it can, such a write bypasses the page cache. Its position, size and memory must be
// multiples of DirectAlignment.
func CreateDirect(fsys FS, name string) (File, error) {
	f, err := fsys.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|directFlags)
	if own, ok := f.(osFile); ok {
		return direct(own), nil
	}
	return f, err
}
