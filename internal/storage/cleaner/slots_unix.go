//go:build unix

package cleaner

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// allocate returns n empty slots, and how to free them. A large table stays off
// the heap, where the collector would let as much garbage again pile up beside it.
func allocate(n int) (slots []slot, free func()) {
	const large = 1 << 20
	if size := n * slotSize; size >= large {
		if memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE); err == nil {
			// Unmapping fails only for a range that is not mapped.
			return unsafe.Slice((*slot)(unsafe.Pointer(&memory[0])), n), func() { _ = unix.Munmap(memory) }
		}
	}
	return make([]slot, n), func() {}
}
