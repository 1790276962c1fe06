package storage

import (
	"path/filepath"
	"slices"
	"sort"
	"sync"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/filecache"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
	"github.com/tidemark-log/tidemark/internal/storage/offsetsfile"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// logState is what a log holds in memory. Its methods never wait for the disk. Unless they say
// otherwise, the exported ones take mu and the others expect it to be held.
type logState struct {
	store *Store
	name  Name
	// folderName is name.folder().
	folderName string
	// runCheckpoint is the flusher's checkpointNow, for the directory's background tasks.
	runCheckpoint func(withActive bool) error

	mu sync.Mutex

	// These change only under the append lock and mu together, so either is enough to read them.
	segments []*logSegment // never empty; the last is the active one
	onDisk   bool          // the folder exists

	// These change only under the flush lock, the append lock and mu together.
	dir   *dir
	logID int64
	// priorCheckpoint is the base offset of the deleted segment whose checkpoint holds the state
	// before the first segment, or -1.
	priorCheckpoint int64
	closed          bool
	// generation counts the changes that invalidate a compaction under way.
	generation int

	// The rest is guarded by mu.
	derivedState
	offsets        offsetsfile.Entry
	cfg            *config.Topic
	tail           tail
	snapshots      []segment.Checkpoint // recent ones of the active segment, for a quick truncation
	gapsEnd        int64
	uploaded       uploaded // see SetUploaded
	damage         *Damage
	move           *mover
	namesUnsynced  bool // files were made in the folder since the last sync
	epochsUnsynced bool // the leader epoch file was written since the last sync
	// needsWAL is the segment with flushed bytes that only the write-ahead log has on disk, or nil.
	needsWAL *logSegment
	checkpointSchedule
}

// logSegment is one segment of a log. Its fields are guarded by the log's mu.
// Whatever changes bytes already written makes a new logSegment.
type logSegment struct {
	// Index has its Summary at all times, and the rest only if loaded.
	segment.Index
	loaded bool
	file   *filecache.File
	// preallocated is how far the file may have space reserved. The append lock guards it instead.
	preallocated int64
	// checkpointed is how many bytes the checkpoint on disk covers.
	checkpointed int64
	// pendingState is the state after a sealed segment, until its checkpoint is on disk.
	pendingState frame.Body
	// removed is set once the segment is no longer in the log.
	removed bool
}

func (l *logState) newSegment(base int64) *logSegment {
	return &logSegment{Index: segment.NewIndex(base), loaded: true, file: l.fileAt(base)}
}

// fileAt returns the file of the segment with that base offset, without touching the disk.
func (l *logState) fileAt(base int64) *filecache.File {
	return l.store.files.File(segmentPath(l.folder(), base), (*readWatcher)(l))
}

func (l *logState) folder() string { return filepath.Join(l.dir.path, l.folderName) }

func (l *logState) active() *logSegment { return l.segments[len(l.segments)-1] }

// find returns the index of the segment that covers an offset, or of the nearest.
func (l *logState) find(offset int64) int {
	return sort.Search(len(l.segments)-1, func(i int) bool { return l.segments[i].Next > offset })
}

// replace puts others in the place of the segments i..j. The caller holds the append lock and mu,
// and afterwards retires the files that are no longer used.
func (l *logState) replace(i, j int, with ...*logSegment) (old []*logSegment) {
	old = l.segments[i:j]
	for _, seg := range old {
		seg.removed = true
	}
	l.segments = slices.Concat(l.segments[:i], with, l.segments[j:])
	l.checkSegments()
	return old
}

func retireFiles(segments []*logSegment) {
	for _, seg := range segments {
		seg.file.Retire()
	}
}

// saveOffsets takes mu, and hands the log's offsets to the offsets file. Those of a log with blocking
// damage stay as they are, because they are the evidence that records are missing.
func (l *logState) saveOffsets() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.onDisk && !l.closed && !l.blocked() {
		l.dir.offsetsFile.Put(l.logID, l.offsets)
	}
}

func (l *logState) blocked() bool { return l.damage != nil && l.damage.Blocking }

func (l *logState) err() error {
	if l.closed {
		return ErrClosed
	}
	return l.dir.err()
}

// locked returns a value that is computed under a mutex. Hot getters do without it:
// once inlined into another package, it makes their closure escape to the heap.
func locked[T any](mu *sync.Mutex, get func() T) T {
	mu.Lock()
	defer mu.Unlock()
	return get()
}

// Name identifies the partition.
func (l *logState) Name() Name { return l.name }

// Dir returns the log directory that holds the log.
func (l *logState) Dir() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dir.path
}

// Err returns why the log is out of use (deleted, closed, or its directory failed), or nil.
func (l *logState) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err()
}

// SetConfig applies new settings at once. A log that has none yet is neither retained nor compacted.
func (l *logState) SetConfig(cfg *config.Topic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cfg = cfg
	l.reserveSpaceToCompact(l.segments...)
}

// Size returns the bytes in the log's segments.
func (l *logState) Size() int64 { return locked(&l.mu, func() int64 { return totalSize(l.segments) }) }

func totalSize(segments []*logSegment) (size int64) {
	for _, seg := range segments {
		size += seg.Size
	}
	return size
}

// currentOffsets takes mu.
func (l *logState) currentOffsets() offsetsfile.Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offsets
}

// Start returns the log start offset, the first that may be read.
func (l *logState) Start() int64 { return l.currentOffsets().Start }

// End returns the log end offset, the one after the last record.
func (l *logState) End() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end()
}

func (l *logState) end() int64 { return l.active().Next }

// Flushed returns the offset below which every record is on disk: Kafka's recovery point.
func (l *logState) Flushed() int64 { return l.currentOffsets().Flushed }

// HighWatermark returns the offset below which records are committed. After a crash it may be
// stale, never too high.
func (l *logState) HighWatermark() int64 { return l.currentOffsets().HighWatermark }

// SetHighWatermark raises the high watermark, at most to End. Only cutting the log lowers it.
func (l *logState) SetHighWatermark(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset = min(offset, l.end()); offset > l.offsets.HighWatermark {
		l.offsets.HighWatermark = offset
		l.producers.Commit(offset)
		l.markDirty()
	}
}

// LastStable returns the lower of the high watermark and the start of any transaction whose marker
// is not below it.
func (l *logState) LastStable() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastStable()
}

func (l *logState) lastStable() int64 {
	return max(l.producers.Stable(l.offsets.HighWatermark), l.offsets.Start)
}

// LastEpoch returns the leader epoch of the last batch, or -1.
func (l *logState) LastEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastEpoch()
}

func (l *logState) lastEpoch() int32 { return l.epochs.At(l.end() - 1) }

// EpochAt returns the leader epoch that wrote, or will write, the offset, or -1.
func (l *logState) EpochAt(offset int64) int32 {
	return locked(&l.mu, func() int32 { return l.epochs.At(offset) })
}

// Epochs returns the leader epoch history, oldest first.
func (l *logState) Epochs() []EpochStart {
	return locked(&l.mu, func() []EpochStart { return slices.Clone(l.epochs) })
}

// BeginEpoch records that a leader's epoch starts at End, unless it has started already. This need
// not be durable: until the epoch has a batch, it only says that the one before ends at End.
func (l *logState) BeginEpoch(epoch int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch > l.lastEpoch() {
		l.epochs.Assign(epoch, l.end())
	}
}

// EndOfEpoch returns the greatest epoch that is at most the given one, and where it ends. For an
// epoch older than all, it returns that epoch and where the history starts; with no history, or for
// an epoch newer than all, the last epoch (or -1) and End.
func (l *logState) EndOfEpoch(epoch int32) (found int32, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.End(epoch, l.end())
}

// Producers lists the producers that the log remembers, by id.
func (l *logState) Producers() []Producer { return locked(&l.mu, l.producers.List) }

// FollowStart raises Start to the leader's, at most to the high watermark, and makes that durable
// within seconds.
func (l *logState) FollowStart(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset = min(offset, l.offsets.HighWatermark); offset > l.offsets.Start {
		l.offsets.Start = offset
		l.noteOffloaded(offset)
		l.markDirty()
	}
}

func (l *logState) writable() error {
	if err := l.err(); err != nil || !l.blocked() {
		return err
	}
	return l.damage
}
