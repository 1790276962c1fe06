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
	"github.com/tidemark-log/tidemark/internal/storage/journal"
)

// dir is one of log.dirs. It fails as a whole, and stays failed until the node restarts.
type dir struct {
	store          *Store
	fs             vfs.FS
	logger         *slog.Logger
	path           string
	id             [16]byte
	lock           io.Closer
	journal        *journal.Journal
	stoppedCleanly bool
	sameBoot       bool    // the machine has kept its page cache since the last process
	intact         *Intact // as found at start-up; nil if any log may have lost records

	runLock vfs.Mutex
	run     lastRun

	failure atomic.Pointer[error]
	count   atomic.Int64 // of logs
	room

	names    vfs.Mutex   // held while syncing the directory's entries or writing its identity
	newNames atomic.Bool // folders were made or renamed since the last sync
	identity identity

	mu                      sync.Mutex
	touched                 []*logState
	sealed, stale           map[*logState]struct{} // awaiting a checkpoint
	trash                   []string
	wakeJournal, wakeChores chan struct{}
}

func newDir(s *Store, path string) *dir {
	return &dir{
		store: s, fs: s.fs, logger: s.opts.Logger.With("dir", path), path: path, run: lastRun{brokerEpoch: -1},
		sealed: map[*logState]struct{}{}, stale: map[*logState]struct{}{},
		wakeJournal: make(chan struct{}, 1), wakeChores: make(chan struct{}, 1),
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

// check turns the error of an operation that can be abandoned or repeated into
// one for the caller. A lack of room or descriptors passes; anything else that the
// disk reports takes the directory offline.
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

// must is check for an operation that leaves memory and disk at odds if it fails.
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
	if !d.newNames.Swap(false) {
		return d.err()
	}
	err := d.syncFolder(d.path)
	if err != nil {
		d.newNames.Store(true)
	}
	return err
}
