package storage

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
	"github.com/tidemark-log/tidemark/internal/storage/offsetsfile"
	"github.com/tidemark-log/tidemark/internal/storage/wal"
)

// dir is one of log.dirs. It fails as a whole (KIP-112), and stays offline until the node restarts.
type dir struct {
	store          *Store
	fs             vfs.FS
	logger         *slog.Logger
	path           string
	id             [16]byte
	lock           io.Closer
	offsetsFile    *offsetsfile.File
	wal            *wal.WAL[*flusher]
	writeBacks     chan writeBack
	stoppedCleanly bool
	sameBoot       bool    // the machine has kept its page cache since the last process
	intact         *Intact // as found at start-up; nil if any log may have lost records

	// unlabelled maps a partition's folder name to where holdUnlabelled has put its log.
	unlabelled sync.Map

	runLock vfs.Mutex
	run     lastRun

	failure atomic.Pointer[error]
	count   atomic.Int64 // of logs
	diskSpace

	names         vfs.Mutex   // held while syncing the directory's entries or writing its identity
	namesUnsynced atomic.Bool // folders were made or renamed since the last sync
	identity      identity

	mu                                 sync.Mutex
	queued                             []*logState
	sealed, stale                      map[*logState]struct{} // awaiting a checkpoint
	trash                              []string
	wakeRounds, wakeTasks, wakeReclaim chan struct{}
}

func newDir(s *Store, path string) *dir {
	return &dir{
		store: s, fs: s.fs, logger: s.opts.Logger.With("dir", path), path: path, run: lastRun{brokerEpoch: -1},
		sealed: map[*logState]struct{}{}, stale: map[*logState]struct{}{}, writeBacks: make(chan writeBack, maxWriteBacks),
		wakeRounds: make(chan struct{}, 1), wakeTasks: make(chan struct{}, 1), wakeReclaim: make(chan struct{}, 1),
	}
}

// err returns why the directory is offline, or nil.
func (d *dir) err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fail takes the directory offline, and returns the error for its logs' users.
func (d *dir) fail(cause error) error {
	err := errcode.New(kerr.KafkaStorageError, "The log directory %s is offline: %v.", d.path, cause)
	if d.failure.CompareAndSwap(nil, &err) {
		d.logger.Error(fmt.Sprintf("%v Its partitions are offline on this broker until the disk is repaired or replaced and the node restarted.", err),
			event.Disk.Attr())
		d.store.failures <- d
	}
	return d.err()
}

// check translates the error of an operation that can be abandoned or repeated. A lack of space or
// descriptors becomes a retriable error; any other disk error takes the directory offline.
func (d *dir) check(err error) error {
	if err == nil {
		return nil
	}
	if stop, ok := errors.AsType[interrupted](err); ok {
		return stop.error
	}
	_, coded := errors.AsType[*kerr.Error](err)
	switch {
	case coded || errors.Is(err, errStale):
		return err
	case vfs.IsFull(err):
		d.setFull(true)
		return ErrFull
	case filecache.IsExhausted(err):
		return errNoDescriptor
	}
	return d.fail(err)
}

// must takes the directory offline on any error. It is for operations whose failure leaves memory
// and disk in disagreement.
func (d *dir) must(err error) error {
	if err == nil {
		return nil
	}
	return d.fail(err)
}

// syncFolder makes the names in a folder durable. Like any fsync it is never
// retried: the kernel may have dropped what it could not write.
func (d *dir) syncFolder(path string) error {
	err := d.fs.SyncDir(path)
	if filecache.IsExhausted(err) {
		return errNoDescriptor
	}
	return d.must(err)
}

// syncNames makes the names of the logs' folders durable. Callers that overlap share an fsync.
func (d *dir) syncNames() error {
	d.names.Lock()
	defer d.names.Unlock()
	if !d.namesUnsynced.Swap(false) {
		return d.err()
	}
	err := d.syncFolder(d.path)
	if err != nil {
		d.namesUnsynced.Store(true)
	}
	return err
}

// These, like every error from a disk, match kerr.KafkaStorageError, which clients retry.
var (
	// ErrFull means that nothing was written for lack of room. The log works again by itself once there is some.
	ErrFull = errcode.New(kerr.KafkaStorageError, "The broker's disk is full. Writes resume once there is room.")
	// ErrClosed means that the log was deleted or its store closed.
	ErrClosed = errcode.New(kerr.KafkaStorageError, "The log is closed.")

	errNoDescriptor = errcode.New(kerr.KafkaStorageError, "The broker has too many open files. Raise its limit (ulimit -n).")
)

// errStale means that the log changed under an operation that held no lock.
var errStale = errors.New("the log changed meanwhile")
