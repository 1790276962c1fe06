package storage

import (
	"errors"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
)

type (
	// EpochStart is the first offset of a leader epoch.
	EpochStart = epoch.Start
	// Producer is what a log remembers of a producer.
	Producer = producer.Info
	// Aborted is an aborted transaction.
	Aborted = producer.Aborted
)

// Log is one partition's records, as Kafka's UnifiedLog. It is safe for concurrent use, and
// methods that return no error never wait for the disk.
//
// Each part owns some state and the lock for it, and can reach only logState. The methods of Log
// itself are the operations that need more than one part.
type Log struct {
	logState
	appender
	flusher
	reader
	// cleanerLock admits one compaction or one round of retention at a time.
	cleanerLock vfs.Mutex
}

func newLog(s *Store, d *dir, name Name, id idFile) *Log {
	l := &Log{logState: logState{store: s, dir: d, name: name, folderName: name.folder(), logID: id.logID, priorCheckpoint: -1}}
	l.appender = appender{logState: &l.logState}
	l.flusher = flusher{logState: &l.logState, savedStart: id.start, revision: id.revision}
	l.reader = reader{logState: &l.logState, appends: &l.appendLock}
	l.runCheckpoint = l.checkpointNow
	return l
}

// lockedLog is a log that nothing else appends to or flushes. Whatever removes or replaces
// records in place is a method of it: truncation, recovery and repair.
type lockedLog struct{ *Log }

// withFileLocks runs f with the flush lock and the append lock held.
func (l *Log) withFileLocks(f func(lockedLog) error) error {
	l.flushLock.Lock()
	defer l.flushLock.Unlock()
	l.appendLock.Lock()
	defer l.appendLock.Unlock()
	return f(lockedLog{l})
}

// exclusively is withFileLocks for an operation with a result, which a closed or offline log refuses.
func exclusively[T any](l *Log, f func(lockedLog) (T, error)) (result T, err error) {
	err = l.withFileLocks(func(l lockedLog) (err error) {
		if err = l.Err(); err == nil {
			result, err = f(l)
		}
		return err
	})
	return result, err
}

// close makes every later operation fail with ErrClosed.
func (l lockedLog) close() {
	l.mu.Lock()
	l.closed = true
	l.generation++
	l.mu.Unlock()
}

func (l lockedLog) flushAndClose() error {
	if l.closed {
		return nil
	}
	defer l.close()
	err := l.checkpoint(true)
	if errors.Is(err, ErrFull) {
		err = l.sync() // The records matter. Checkpoints only save time.
	}
	l.saveOffsets()
	return err
}
