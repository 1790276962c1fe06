package vfs

import (
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// inode is a file or a directory of a Mem, as it is and as it durably is.
type inode struct {
	entries, durableEntries map[string]*inode // Nil for a file.

	data     []byte
	durable  []byte // The content at the last sync.
	shared   bool   // durable is a prefix of data's memory, as it is while a file only grows.
	shortest int    // The least size since the last sync.
	dirty    bool
	// Unless shared, data differs from durable only in changedFrom..changedTo, and in its size.
	changedFrom, changedTo int
	unlinked               bool
	modified               time.Time
	lock                   *memLock
}

func newDir() *inode {
	return &inode{entries: map[string]*inode{}, durableEntries: map[string]*inode{}, modified: time.Now()}
}

func (n *inode) isDir() bool { return n.entries != nil }

// slot is a name in a directory.
type slot struct {
	dir  *inode
	name string
}

func (s slot) node() *inode { return s.dir.entries[s.name] }

// dirChange is an atomic change of names. A creation has only to, a removal
// only from, and a rename both.
type dirChange struct {
	from, to slot
	node     *inode
}

func (c dirChange) persist() {
	if c.from.dir != nil {
		delete(c.from.dir.durableEntries, c.from.name)
	}
	if c.to.dir != nil {
		c.to.dir.durableEntries[c.to.name] = c.node
	}
}

func (m *Mem) change(c dirChange) {
	if c.from.dir != nil {
		delete(c.from.dir.entries, c.from.name)
	}
	if c.to.dir != nil {
		c.to.dir.entries[c.to.name] = c.node
	}
	m.unsynced = append(m.unsynced, c)
}

// unlink gives back the space of n and of all below it.
func (m *Mem) unlink(n *inode) {
	n.unlinked = true
	m.used -= int64(len(n.data))
	for _, child := range n.entries {
		m.unlink(child)
	}
}

// canonical returns name as a clean path from the root, with no leading slash.
func canonical(name string) string {
	name = filepath.ToSlash(name)
	if !strings.HasPrefix(name, "/") {
		name = "/" + name
	}
	return path.Clean(name)[1:]
}

func (m *Mem) find(name string) (*inode, error) {
	n := m.root
	for part := range strings.SplitSeq(canonical(name), "/") {
		if part == "" {
			break
		}
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		if n = n.entries[part]; n == nil {
			return nil, syscall.ENOENT
		}
	}
	return n, nil
}

func (m *Mem) findDir(name string) (*inode, error) {
	n, err := m.find(name)
	if err == nil && !n.isDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

// findSlot returns the place where name is, or would be.
func (m *Mem) findSlot(name string) (slot, error) {
	parent, base := path.Split(canonical(name))
	if base == "" {
		return slot{}, syscall.EISDIR
	}
	dir, err := m.findDir(parent)
	return slot{dir: dir, name: base}, err
}

// findTaken is findSlot for a name that must exist.
func (m *Mem) findTaken(name string) (slot, error) {
	s, err := m.findSlot(name)
	if err == nil && s.node() == nil {
		err = syscall.ENOENT
	}
	return s, err
}

type memInfo struct {
	name     string
	size     int64
	mode     fs.FileMode
	modified time.Time
}

func (n *inode) info(name string) memInfo {
	info := memInfo{name: name, size: int64(len(n.data)), mode: fileMode, modified: n.modified}
	if n.isDir() {
		info.mode = fs.ModeDir | dirMode
	}
	return info
}

func (i memInfo) Name() string       { return i.name }
func (i memInfo) Size() int64        { return i.size }
func (i memInfo) Mode() fs.FileMode  { return i.mode }
func (i memInfo) ModTime() time.Time { return i.modified }
func (i memInfo) IsDir() bool        { return i.mode.IsDir() }
func (i memInfo) Sys() any           { return nil }
