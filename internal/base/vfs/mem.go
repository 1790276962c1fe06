package vfs

import (
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
)

// ErrCrashed is the result of every operation of a process that Mem has killed.
var ErrCrashed = errors.New("the process has crashed")

const defaultCapacity = 1 << 40

// Mem is a disk in memory, for tests. Relative paths start at its root.
//
// Mem is itself an FS that outlives crashes, which suits a test that opens,
// crashes and reopens in turn. Code that may still be running when it is killed
// gets its FS from Mount, so that it cannot touch the disk afterwards.
//
// One mutex guards everything. It is never held while the hook runs.
type Mem struct {
	FS

	hook atomic.Pointer[Hook]

	mu       sync.Mutex
	root     *inode
	life     int         // Counts crashes. Mounts, files and locks belong to one life.
	boot     int         // Counts those of them that emptied the page cache.
	unsynced []dirChange // Changes to directories that a power loss may undo, oldest first.
	used     int64
	capacity int64
}

// NewMem returns an empty disk of 1 TiB.
func NewMem() *Mem {
	m := &Mem{root: newDir(), capacity: defaultCapacity}
	m.FS = mount{m: m, life: anyLife}
	return m
}

// Mount returns the disk as one process sees it: after the next Crash,
// PowerLoss or Wipe, all its operations fail with ErrCrashed.
func (m *Mem) Mount() FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	return mount{m: m, life: m.life}
}

// OpKind names an operation on a Mem.
type OpKind string

// The operations that a Hook sees.
const (
	OpOpen     OpKind = "open"
	OpCreate   OpKind = "create" // OpenFile with os.O_CREATE or os.O_TRUNC.
	OpRead     OpKind = "read"
	OpWrite    OpKind = "write"
	OpTruncate OpKind = "truncate"
	OpSync     OpKind = "sync"
	OpRemove   OpKind = "remove"
	OpRename   OpKind = "rename"
	OpMkdir    OpKind = "mkdir"
	OpReadDir  OpKind = "readdir"
	OpStat     OpKind = "stat" // Also File.Size and FS.Usage.
	OpSyncDir  OpKind = "syncdir"
	OpLock     OpKind = "lock"
)

// Mutates reports whether the operation can change what a crash or a power
// loss leaves behind.
func (k OpKind) Mutates() bool {
	return k != OpOpen && k != OpRead && k != OpReadDir && k != OpStat
}

// Op is an operation about to happen. For an open file, Path is the name that
// it was opened by; for a rename, the old name.
type Op struct {
	Kind OpKind
	Path string
}

// Hook runs before each operation, on the caller's goroutine and with no lock
// held. It may sleep to delay the operation, return an error to fail it without
// effect, or call Crash, PowerLoss or Clone.
type Hook func(Op) error

// SetHook installs a hook, or removes it if h is nil.
func (m *Mem) SetHook(h Hook) { m.hook.Store(&h) }

// SetCapacity sets the disk's size. A write that does not fit stores what does,
// and fails with an error for which IsFull is true.
func (m *Mem) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// FlipBit silently inverts one bit of a file, counted from its start.
func (m *Mem) FlipBit(name string, bit int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.find(name)
	if err == nil && (bit < 0 || bit/8 >= int64(len(n.data))) {
		err = fs.ErrInvalid
	}
	if err != nil {
		return pathError("flip", name, err)
	}
	n.data[bit/8] ^= 1 << (bit % 8)
	if !n.shared && bit/8 < int64(len(n.durable)) {
		n.durable[bit/8] ^= 1 << (bit % 8)
	}
	return nil
}

// do performs an operation for a process of the given life.
func (m *Mem) do(life int, kind OpKind, name string, apply func() error) error {
	if hook := m.hook.Load(); hook != nil && *hook != nil && m.alive(life) {
		if err := (*hook)(Op{Kind: kind, Path: name}); err != nil {
			return pathError(string(kind), name, err)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if life != anyLife && life != m.life {
		return pathError(string(kind), name, ErrCrashed)
	}
	return pathError(string(kind), name, apply())
}

func (m *Mem) alive(life int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return life == anyLife || life == m.life
}
