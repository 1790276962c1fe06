//go:build unix && !linux

package vfs

import "golang.org/x/sys/unix"

// blockSize returns the unit of a volume's counts.
func blockSize(st *unix.Statfs_t) int64 { return int64(st.Bsize) }
