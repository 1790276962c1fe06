package vfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// anyLife marks the mount that outlives crashes.
const anyLife = -1

// mount is the FS of a Mem.
type mount struct {
	m    *Mem
	life int
}

func (v mount) OpenFile(name string, flag int) (File, error) {
	kind := OpOpen
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		kind = OpCreate
	}
	var f File
	err := v.m.do(v.life, kind, name, func() error {
		n, err := v.m.open(name, flag)
		if err == nil {
			f = &memFile{m: v.m, life: v.m.life, name: name, node: n, flag: flag}
		}
		return err
	})
	return f, err
}

func (m *Mem) open(name string, flag int) (*inode, error) {
	s, err := m.findSlot(name)
	if err != nil {
		return nil, err
	}
	n := s.node()
	switch {
	case n == nil && flag&os.O_CREATE == 0:
		return nil, syscall.ENOENT
	case n == nil:
		n = &inode{modified: time.Now()}
		m.change(dirChange{to: s, node: n})
	case flag&os.O_CREATE != 0 && flag&os.O_EXCL != 0:
		return nil, syscall.EEXIST
	case n.isDir():
		return nil, syscall.EISDIR
	case flag&os.O_TRUNC != 0:
		m.resize(n, 0)
	}
	return n, nil
}

func (v mount) Remove(name string) error {
	return v.m.do(v.life, OpRemove, name, func() error {
		s, err := v.m.findTaken(name)
		if err != nil {
			return err
		}
		if len(s.node().entries) > 0 {
			return syscall.ENOTEMPTY
		}
		v.m.unlink(s.node())
		v.m.change(dirChange{from: s})
		return nil
	})
}

// RemoveAll goes entry by entry, as the real one does, so that a crash can
// leave it half done.
func (v mount) RemoveAll(name string) error {
	err := v.Remove(name)
	if errors.Is(err, syscall.ENOTEMPTY) {
		var entries []fs.DirEntry
		entries, err = v.ReadDir(name)
		for _, e := range entries {
			if err := v.RemoveAll(filepath.Join(name, e.Name())); err != nil {
				return err
			}
		}
		if err == nil {
			err = v.Remove(name)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (v mount) Rename(from, to string) error {
	return v.m.do(v.life, OpRename, from, func() error {
		src, err := v.m.findSlot(from)
		if err != nil {
			return err
		}
		dst, err := v.m.findSlot(to)
		if err != nil {
			return err
		}
		switch old := dst.node(); {
		case src.node() == nil:
			return syscall.ENOENT
		case old != nil && old.isDir():
			return syscall.EEXIST
		case src == dst:
			return nil
		case strings.HasPrefix(canonical(to), canonical(from)+"/"):
			return syscall.EINVAL
		case old != nil && src.node().isDir():
			return syscall.ENOTDIR
		case old != nil:
			v.m.unlink(old)
		}
		v.m.change(dirChange{from: src, to: dst, node: src.node()})
		return nil
	})
}

func (v mount) Mkdir(dir string) error {
	return v.m.do(v.life, OpMkdir, dir, func() error {
		s, err := v.m.findSlot(dir)
		if err != nil {
			return err
		}
		if s.node() != nil {
			return syscall.EEXIST
		}
		v.m.change(dirChange{to: s, node: newDir()})
		return nil
	})
}

func (v mount) MkdirAll(dir string) error {
	return v.m.do(v.life, OpMkdir, dir, func() error {
		s := slot{dir: v.m.root}
		for s.name = range strings.SplitSeq(canonical(dir), "/") {
			if s.name == "" {
				break
			}
			if s.node() == nil {
				v.m.change(dirChange{to: s, node: newDir()})
			}
			if s.dir = s.node(); !s.dir.isDir() {
				return syscall.ENOTDIR
			}
		}
		return nil
	})
}

func (v mount) ReadDir(dir string) (entries []fs.DirEntry, err error) {
	err = v.m.do(v.life, OpReadDir, dir, func() error {
		n, err := v.m.findDir(dir)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(n.entries)) {
			entries = append(entries, fs.FileInfoToDirEntry(n.entries[name].info(name)))
		}
		return nil
	})
	return entries, err
}

func (v mount) Stat(name string) (info fs.FileInfo, err error) {
	err = v.m.do(v.life, OpStat, name, func() error {
		n, err := v.m.find(name)
		if err == nil {
			info = n.info(filepath.Base(name))
		}
		return err
	})
	return info, err
}

func (v mount) SyncDir(dir string) error {
	return v.m.do(v.life, OpSyncDir, dir, func() error {
		n, err := v.m.findDir(dir)
		if err == nil {
			v.m.syncDir(n)
		}
		return err
	})
}

func (v mount) Usage(dir string) (u Usage, err error) {
	err = v.m.do(v.life, OpStat, dir, func() error {
		u = Usage{Total: v.m.capacity, Free: v.m.free()}
		_, err := v.m.find(dir)
		return err
	})
	return u, err
}

func (v mount) BootID() string {
	v.m.mu.Lock()
	defer v.m.mu.Unlock()
	return strconv.Itoa(v.m.boot)
}

func (v mount) Lock(name string) (held io.Closer, err error) {
	err = v.m.do(v.life, OpLock, name, func() error {
		n, err := v.m.open(name, os.O_CREATE)
		if err != nil {
			return err
		}
		if n.lock != nil && n.lock.life == v.m.life {
			return ErrLocked
		}
		n.lock = &memLock{m: v.m, node: n, life: v.m.life}
		held = n.lock
		return nil
	})
	return held, err
}

type memLock struct {
	m    *Mem
	node *inode
	life int
}

func (l *memLock) Close() error {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	if l.node.lock == l {
		l.node.lock = nil
	}
	return nil
}
