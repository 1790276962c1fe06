package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncMachine writes every dirty page to its disk.
func syncMachine() { unix.Sync() }

func uncache(f *os.File) error { return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) }

// ballast is memory that is held ready for the page cache.
//
// A virtual machine may hand free memory back to its host within seconds. The
// next write to such a page costs ten times as much, which would drown what the
// brokers do. So a round first touches the memory that it will fill, and frees it
// just ahead of its writes.
type ballast struct{ mapping, left []byte }

const hugePage = 2 * mib

// newBallast takes at most half of the available memory, and none if it cannot.
func newBallast(bytes int) *ballast {
	bytes = min(bytes, memoryFact("MemAvailable")/2) &^ (hugePage - 1)
	mapping, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return &ballast{}
	}
	// Small pages would leave the large blocks, which the page cache prefers, untouched.
	_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE)
	for i := 0; i < len(mapping); i += 4096 {
		mapping[i] = 1
	}
	return &ballast{mapping, mapping}
}

// keep frees all but about so many bytes.
func (b *ballast) keep(bytes int) {
	if n := (len(b.left) - max(bytes, 0)) &^ (4*hugePage - 1); n > 0 {
		_ = unix.Madvise(b.left[:n], unix.MADV_DONTNEED) // A failure only adds noise.
		b.left = b.left[n:]
	}
}

func (b *ballast) free() {
	if b.mapping != nil {
		_ = unix.Munmap(b.mapping)
	}
}
