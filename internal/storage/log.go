package storage

import (
	"path/filepath"
	"slices"
	"sort"
	"sync"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/envelope"
	"github.com/tidemark-log/tidemark/internal/storage/epoch"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
	"github.com/tidemark-log/tidemark/internal/storage/journal"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

type (
	// EpochStart is the first offset of a leader epoch.
	EpochStart = epoch.Start
	// Producer is what a log remembers of a producer.
	Producer = producer.Info
	// Aborted is an aborted transaction.
	Aborted = producer.Aborted
)

// Log is one partition's records. It is safe for concurrent use, and methods that return no error
// never wait for the disk.
type Log struct {
	store *Store
	name  Name

	job, disk, write vfs.Mutex
	mu               sync.Mutex

	// These change only under write and mu together, so either is enough to read them.
	segments []*segmentFile // never empty; the last is the active one
	onDisk   bool           // the folder exists

	// These change only under disk, write and mu together.
	dir    *dir
	anchor int64 // base of the deleted segment whose checkpoint is the state before the first, or -1
	closed bool
	// generation counts the changes that void a compaction under way.
	generation int

	// label.logID changes like those above, label.start under disk alone.
	label label

	// recorded is the content of the leader epoch file, or nil. It is guarded by write.
	recorded epoch.History

	// These are guarded by mu.
	logState
	offsets      journal.Entry
	cfg          *config.Topic
	tail         tail
	marks        []segment.Checkpoint // recent ones of the active segment, for a quick truncation
	gapsEnd      int64
	damage       *Damage
	move         *mover
	newNames     bool // files were made in the folder since the last sync
	newEpochs    bool // the leader epoch file was written since the last sync
	touched      bool // the log is in dir.touched
	resting      bool // keepJournal will call endRest
	endAtVisit   int64
	unsavedSince int64 // in Unix seconds, or 0
}

// segmentFile is one segment of a log. Its fields are guarded by the log's mu.
// Whatever changes bytes already written makes a new segmentFile.
type segmentFile struct {
	// Index has its Summary at all times, and the rest only if loaded.
	segment.Index
	loaded bool
	file   *filecache.File
	// reserved is how far the file may have room set aside. It is guarded by write instead.
	reserved int64
	// saved is how many bytes the checkpoint on disk covers.
	saved int64
	// closing is the state after a sealed segment, until its checkpoint is on disk.
	closing envelope.Body
	// gone is set once the segment is no longer in the log.
	gone bool
}

func newLog(s *Store, d *dir, name Name, b label) *Log {
	return &Log{store: s, dir: d, name: name, label: b, anchor: -1}
}

func (l *Log) newSegment(base int64) *segmentFile {
	return &segmentFile{Index: segment.NewIndex(base), loaded: true, file: l.fileAt(base)}
}

// fileAt returns the file of the segment with that base offset, without touching the disk.
func (l *Log) fileAt(base int64) *filecache.File {
	return l.store.files.File(segmentPath(l.folder(), base), l.reader())
}

func (l *Log) folder() string { return filepath.Join(l.dir.path, l.name.folder()) }

func (l *Log) active() *segmentFile { return l.segments[len(l.segments)-1] }

// find returns the index of the segment that covers an offset, or of the nearest.
func (l *Log) find(offset int64) int {
	return sort.Search(len(l.segments)-1, func(i int) bool { return l.segments[i].Next > offset })
}

// replace puts others in the place of the segments i..j. The caller holds write
// and mu, and afterwards retires the files that are no longer used.
func (l *Log) replace(i, j int, with ...*segmentFile) (old []*segmentFile) {
	old = l.segments[i:j]
	for _, seg := range old {
		seg.gone = true
	}
	l.segments = slices.Concat(l.segments[:i], with, l.segments[j:])
	return old
}

func retire(segments []*segmentFile) {
	for _, seg := range segments {
		seg.file.Retire()
	}
}

// lockFiles takes the locks needed to change the log's files at will.
func (l *Log) lockFiles() (unlock func()) {
	l.disk.Lock()
	l.write.Lock()
	return func() {
		l.write.Unlock()
		l.disk.Unlock()
	}
}

// close puts the log out of use. The caller holds lockFiles.
func (l *Log) close() {
	l.mu.Lock()
	l.closed = true
	l.generation++
	l.mu.Unlock()
}

// record hands the log's offsets to the journal. Those of a log whose end is
// hidden stay as they are, because they are the evidence that records are missing.
func (l *Log) record() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.onDisk && !l.closed && !l.blocked() {
		l.dir.journal.Put(l.label.logID, l.offsets)
	}
}

func (l *Log) blocked() bool { return l.damage != nil && l.damage.Blocking }

func (l *Log) err() error {
	if l.closed {
		return ErrClosed
	}
	return l.dir.err()
}

// locked returns a value that is computed under mu. Hot getters do without it:
// once inlined into another package, it makes their closure escape to the heap.
func locked[T any](l *Log, get func() T) T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return get()
}

// Name identifies the partition.
func (l *Log) Name() Name { return l.name }

// Dir returns the log directory that holds the log.
func (l *Log) Dir() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dir.path
}

// Err returns why the log is out of use (deleted, closed, or its directory failed), or nil.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err()
}

// SetConfig applies new settings at once. A log that has none yet is neither retained nor compacted.
func (l *Log) SetConfig(cfg *config.Topic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cfg = cfg
	l.keepRoomFor(l.segments...)
}

// Size returns the bytes in the log's segments.
func (l *Log) Size() int64 { return locked(l, func() int64 { return totalSize(l.segments) }) }

func totalSize(segments []*segmentFile) (size int64) {
	for _, seg := range segments {
		size += seg.Size
	}
	return size
}

// Start returns the first offset that may be read.
func (l *Log) Start() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offsets.Start
}

// End returns the offset after the last record.
func (l *Log) End() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end()
}

func (l *Log) end() int64 { return l.active().Next }

// Flushed returns the offset below which every record is on disk.
func (l *Log) Flushed() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offsets.Flushed
}

// HighWatermark returns the offset below which records are committed. After a crash it may be
// stale, never too high.
func (l *Log) HighWatermark() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offsets.HighWatermark
}

// SetHighWatermark raises the high watermark, at most to End. Only cutting the log lowers it.
func (l *Log) SetHighWatermark(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset = min(offset, l.end()); offset > l.offsets.HighWatermark {
		l.offsets.HighWatermark = offset
		l.producers.Commit(offset)
		l.touch()
	}
}

// LastStable returns the lower of the high watermark and the start of any transaction whose marker
// is not below it.
func (l *Log) LastStable() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastStable()
}

func (l *Log) lastStable() int64 {
	return max(l.producers.Stable(l.offsets.HighWatermark), l.offsets.Start)
}

// LastEpoch returns the leader epoch of the last batch, or -1.
func (l *Log) LastEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastEpoch()
}

func (l *Log) lastEpoch() int32 { return l.epochs.At(l.end() - 1) }

// EpochAt returns the leader epoch that wrote, or will write, the offset, or -1.
func (l *Log) EpochAt(offset int64) int32 {
	return locked(l, func() int32 { return l.epochs.At(offset) })
}

// Epochs returns the leader epoch history, oldest first.
func (l *Log) Epochs() []EpochStart {
	return locked(l, func() []EpochStart { return slices.Clone(l.epochs) })
}

// BeginEpoch records that a leader's epoch starts at End, unless it has started already.
//
// It need not be durable. Until the epoch has a batch, it only says that the one
// before ends at End, which is as true without it.
func (l *Log) BeginEpoch(epoch int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch > l.lastEpoch() {
		l.epochs.Note(epoch, l.end())
	}
}

// EndOfEpoch returns the greatest epoch that is at most the given one, and where it ends. For an
// epoch older than all, it returns that epoch and where the history starts; with no history, or for
// an epoch newer than all, the last epoch (or -1) and End.
func (l *Log) EndOfEpoch(epoch int32) (found int32, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.End(epoch, l.end())
}

// Producers lists the producers that the log remembers, by id.
func (l *Log) Producers() []Producer { return locked(l, l.producers.List) }
