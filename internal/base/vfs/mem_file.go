package vfs

import (
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"
)

type memFile struct {
	m      *Mem
	life   int
	name   string
	node   *inode
	flag   int
	closed bool
}

func (f *memFile) do(kind OpKind, apply func() error) error {
	return f.m.do(f.life, kind, f.name, func() error {
		writes := kind == OpWrite || kind == OpTruncate
		switch {
		case f.closed:
			return fs.ErrClosed
		case writes && f.flag&(os.O_WRONLY|os.O_RDWR) == 0, kind == OpRead && f.flag&os.O_WRONLY != 0:
			return syscall.EBADF
		default:
			return apply()
		}
	})
}

func (f *memFile) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.do(OpRead, func() error {
		if offset < 0 {
			return syscall.EINVAL
		}
		n = copy(p, f.node.data[min(offset, int64(len(f.node.data))):])
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *memFile) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.do(OpWrite, func() error {
		if offset < 0 {
			return syscall.EINVAL
		}
		size := len(f.node.data)
		if n = int(min(int64(len(p)), max(0, int64(size)+f.m.free()-offset))); n > 0 {
			f.node.touch(int(offset))
			f.m.resize(f.node, max(size, int(offset)+n))
			copy(f.node.data[offset:], p[:n])
		}
		if n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (f *memFile) Truncate(size int64) error {
	return f.do(OpTruncate, func() error {
		switch {
		case size < 0:
			return syscall.EINVAL
		case size-int64(len(f.node.data)) > f.m.free():
			return syscall.ENOSPC
		}
		f.m.resize(f.node, int(size))
		return nil
	})
}

func (f *memFile) Sync() error {
	return f.do(OpSync, func() error {
		f.node.sync()
		return nil
	})
}

func (f *memFile) Size() (size int64, err error) {
	err = f.do(OpStat, func() error {
		size = int64(len(f.node.data))
		return nil
	})
	return size, err
}

func (f *memFile) Fd() (uintptr, bool) { return 0, false }

func (f *memFile) Close() error {
	f.m.mu.Lock()
	defer f.m.mu.Unlock()
	if f.closed {
		return pathError("close", f.name, fs.ErrClosed)
	}
	f.closed = true
	return nil
}

func (m *Mem) free() int64 { return max(0, m.capacity-m.used) }

func (m *Mem) resize(n *inode, size int) {
	n.touch(size)
	if !n.unlinked {
		m.used += int64(size - len(n.data))
	}
	n.data = resized(n.data, size)
	n.shortest = min(n.shortest, size)
	n.shareAgain()
}

// resized cuts data to size, or pads it with zeros.
func resized(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}

// touch prepares for a change to the bytes from offset on.
func (n *inode) touch(offset int) {
	if n.shared && offset < len(n.durable) {
		n.durable, n.shared = slices.Clone(n.durable), false
	}
	n.dirty, n.modified = true, time.Now()
}

// shareAgain follows data to where growing has moved it.
func (n *inode) shareAgain() {
	if n.shared {
		n.durable = n.data[:len(n.durable)]
	}
}

func (n *inode) sync() {
	n.durable, n.shared, n.shortest, n.dirty = n.data, true, len(n.data), false
}
