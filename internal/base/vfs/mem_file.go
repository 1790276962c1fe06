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
			f.node.touch(int(offset), int(offset)+n)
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
	n.touch(min(size, len(n.data)), max(size, len(n.data)))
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

// touch prepares for a change to the bytes in from..to.
func (n *inode) touch(from, to int) {
	if n.shared && from < len(n.durable) {
		n.durable, n.shared = slices.Clone(n.durable), false
	}
	if n.changedFrom == n.changedTo {
		n.changedFrom, n.changedTo = from, to
	} else if from < to {
		n.changedFrom, n.changedTo = min(n.changedFrom, from), max(n.changedTo, to)
	}
	n.dirty, n.modified = true, time.Now()
}

// shareAgain follows data to where growing has moved it.
func (n *inode) shareAgain() {
	if n.shared {
		n.durable = n.data[:len(n.durable)]
	}
}

// sync copies only what has changed in a file that is written in place, as sharing its memory again
// would make the next write copy all of it.
func (n *inode) sync() {
	if size := len(n.data); !n.shared && size > 0 && size == len(n.durable) {
		from := min(n.changedFrom, size)
		copy(n.durable[from:], n.data[from:min(n.changedTo, size)])
	} else {
		n.durable, n.shared = n.data, true
	}
	n.shortest, n.dirty, n.changedFrom, n.changedTo = len(n.data), false, 0, 0
}
