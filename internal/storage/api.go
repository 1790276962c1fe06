// Package storage keeps partitions' logs on disk.
package storage

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/vfs"
)

// Every error from a disk matches kerr.KafkaStorageError, which clients retry.
var (
	// ErrFull also matches when the disk is full. Nothing was written, and the
	// log works again by itself once there is room.
	ErrFull = errors.New("disk full")
	// ErrClosed also matches when the log was deleted or its store closed.
	ErrClosed = errors.New("log closed")
)

// Options configures a Store.
type Options struct {
	FS     vfs.FS
	Dirs   []string
	NodeID int32
	Logger *slog.Logger
	// MaxOpenFiles bounds the segment files kept open. Zero takes a share of the process's limit.
	MaxOpenFiles int
	// ProducerExpiry is how long an idle producer is remembered. Zero means a day.
	ProducerExpiry time.Duration
	// MaxProducers bounds the producer ids that one partition remembers. Zero means 100,000.
	MaxProducers int
	// OnSync, if set, is told how long each fsync of a segment took.
	OnSync func(time.Duration)
}

// Name identifies a partition.
type Name struct {
	Topic     string
	Partition int32
	TopicID   [16]byte
}

// Store is a node's log directories and the logs in them.
type Store struct{}

// Open locks and identifies each directory, and recovers its logs.
func Open(Options) (*Store, error) { panic(errors.ErrUnsupported) }

// ClusterID returns the cluster that the directories belong to, or "" before the first BindCluster.
func (s *Store) ClusterID() string { panic(errors.ErrUnsupported) }

// BindCluster records the cluster's id, or refuses one that differs from the recorded id.
func (s *Store) BindCluster(id string) error { panic(errors.ErrUnsupported) }

// CleanEpoch returns the broker epoch given to the last Close, or -1 if data may have been lost since.
func (s *Store) CleanEpoch() int64 { panic(errors.ErrUnsupported) }

// Close flushes every log and then marks the stop as clean.
func (s *Store) Close(brokerEpoch int64) error { panic(errors.ErrUnsupported) }

// Abandon lets go of the directories as a killed process would.
func (s *Store) Abandon() { panic(errors.ErrUnsupported) }

// Logs returns every log. One that was never written does not outlive the process.
func (s *Store) Logs() []*Log { panic(errors.ErrUnsupported) }

// Create returns the named log, making an empty one if there is none. That touches no disk.
func (s *Store) Create(Name, *config.Topic) (*Log, error) { panic(errors.ErrUnsupported) }

// Resume is Create for a partition that this node may have held before it started. It makes no
// empty log while a directory that could hold the real one is unreadable.
func (s *Store) Resume(Name, *config.Topic) (*Log, error) { panic(errors.ErrUnsupported) }

// Delete closes a log. Its files are removed in the background.
func (s *Store) Delete(*Log) error { panic(errors.ErrUnsupported) }

// DirStatus describes one log directory.
type DirStatus struct {
	Path  string
	ID    [16]byte
	Usage vfs.Usage
	Full  bool
	Err   error // why the directory is offline, or nil
	Logs  []*Log
}

// Dirs describes the log directories, in the configured order.
func (s *Store) Dirs() []DirStatus { panic(errors.ErrUnsupported) }

// OnFailure sets the function that is told, on a goroutine of the store's, when a directory goes
// offline with these logs. It must not call Close or Abandon.
func (s *Store) OnFailure(func(dir string, logs []*Log, cause error)) { panic(errors.ErrUnsupported) }

// Pace throttles background work: it is called with the bytes just handled, and may wait. An
// error ends the work. A nil Pace does not throttle.
type Pace func(ctx context.Context, bytes int) error

// Move moves a log to another directory while it stays in use, and returns when it is there.
func (s *Store) Move(ctx context.Context, l *Log, dir string, pace Pace) error {
	panic(errors.ErrUnsupported)
}

// Log is one partition's records. It is safe for concurrent use, and methods that return no error
// never wait for the disk.
type Log struct{}

// Origin says who wrote a batch that the leader appends.
type Origin int8

// The origins of a batch.
const (
	FromClient      Origin = iota // sequences are checked
	FromCoordinator               // no sequences; also transaction markers
)

// Guard ties a coordinator's confirmation of a transaction to the append that follows it.
type Guard uint64

const (
	// NoGuard is enough for all but the first batch of a transaction.
	NoGuard Guard = 0
	// Unverified lets a transaction begin without confirmation.
	Unverified Guard = 1
)

// Write is how the leader appends a batch.
type Write struct {
	Epoch  int32
	Origin Origin
	Guard  Guard
	// TxnVersion is, for a marker, the transaction version that ended the transaction.
	TxnVersion int8
}

// Appended says where a batch is.
type Appended struct {
	Base, Last   int64
	MaxTimestamp int64
	Duplicate    bool // a retry: nothing was written, and the rest describes the original
}

// Aborted is an aborted transaction. Last is its marker's offset.
type Aborted struct {
	ProducerID  int64
	First, Last int64
}

// Found is a record found by time.
type Found struct {
	Offset, Timestamp int64
	Epoch             int32
}

// Producer is what a log remembers of a producer.
type Producer struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	TxnStart         int64 // first offset of its open transaction, or -1
}

// Damage is a place where a log's bytes are not what was written. It matches kerr.KafkaStorageError.
type Damage struct {
	File     string
	Position int64
	Offset   int64 // the first offset that cannot be trusted
	Reason   string
	// Blocking is set when the damage hides the log's true end, so that appends are refused.
	Blocking bool
}

func (d *Damage) Error() string { return d.Reason }

// Compaction bounds one call of Compact.
type Compaction struct {
	// PurgeBelow is the lowest Compacted of all the partition's replicas. Only below it may
	// tombstones and transaction markers go.
	PurgeBelow int64
	// BufferBytes bounds the memory for keys.
	BufferBytes int64
	Pace        Pace
}

// Slice is a run of whole batches. Release it exactly once.
type Slice struct {
	vfs.Span
	// Next is the offset after its last batch, or the offset asked for if it is empty.
	Next int64
}

// EpochStart is the first offset of a leader epoch.
type EpochStart struct {
	Epoch int32
	Start int64
}

// Name identifies the partition.
func (l *Log) Name() Name {
	panic(errors.ErrUnsupported)
}

// Dir returns the log directory that holds the log.
func (l *Log) Dir() string {
	panic(errors.ErrUnsupported)
}

// Err returns why the log is out of use (deleted, closed, or its directory failed), or nil.
func (l *Log) Err() error {
	panic(errors.ErrUnsupported)
}

// SetConfig applies new settings at once.
func (l *Log) SetConfig(*config.Topic) {
	panic(errors.ErrUnsupported)
}

// Size returns the bytes in the log's segments.
func (l *Log) Size() int64 {
	panic(errors.ErrUnsupported)
}

// Start returns the first offset that may be read.
func (l *Log) Start() int64 {
	panic(errors.ErrUnsupported)
}

// End returns the offset after the last record.
func (l *Log) End() int64 {
	panic(errors.ErrUnsupported)
}

// Flushed returns the offset below which every record is on disk.
func (l *Log) Flushed() int64 {
	panic(errors.ErrUnsupported)
}

// HighWatermark returns the offset below which records are committed. After a crash it may be
// stale, never too high.
func (l *Log) HighWatermark() int64 {
	panic(errors.ErrUnsupported)
}

// SetHighWatermark raises the high watermark, at most to End. Only cutting the log lowers it.
func (l *Log) SetHighWatermark(offset int64) {
	panic(errors.ErrUnsupported)
}

// LastStable returns the lower of the high watermark and the start of any transaction whose
// marker is not below it.
func (l *Log) LastStable() int64 {
	panic(errors.ErrUnsupported)
}

// Sparse reports whether offsets may be missing between batches. Followers need to be told.
func (l *Log) Sparse() bool {
	panic(errors.ErrUnsupported)
}

// LastEpoch returns the leader epoch of the last batch, or -1.
func (l *Log) LastEpoch() int32 {
	panic(errors.ErrUnsupported)
}

// EpochAt returns the leader epoch that wrote, or will write, the offset, or -1.
func (l *Log) EpochAt(offset int64) int32 {
	panic(errors.ErrUnsupported)
}

// Epochs returns the leader epoch history, oldest first.
func (l *Log) Epochs() []EpochStart {
	panic(errors.ErrUnsupported)
}

// BeginEpoch records that a leader's epoch starts at End, unless it has started already.
func (l *Log) BeginEpoch(epoch int32) {
	panic(errors.ErrUnsupported)
}

// EndOfEpoch returns the greatest epoch that is at most the given one, and where it ends. For an
// epoch older than all, it returns that epoch and where the history starts; with no history, or
// for an epoch newer than all, the last epoch (or -1) and End.
func (l *Log) EndOfEpoch(epoch int32) (found int32, end int64) {
	panic(errors.ErrUnsupported)
}

// AppendLeader checks a validated batch.Batch against its producer's state, stamps offset and
// epoch in place, and writes it.
func (l *Log) AppendLeader(b []byte, w Write) (Appended, error) {
	panic(errors.ErrUnsupported)
}

// AppendFollower writes whole batches at the offsets they carry, and returns the bytes taken. It
// stops without error at a partial batch or one whose epoch exceeds maxEpoch. A bad checksum or
// offset gets kerr.CorruptMessage, after the batches before it were written. Gaps are allowed
// only if sparse is set (the leader's Sparse).
func (l *Log) AppendFollower(data []byte, maxEpoch int32, sparse bool) (int, error) {
	panic(errors.ErrUnsupported)
}

// BeginVerification returns NoGuard if the producer's transaction is open here. Otherwise confirm
// it with the coordinator and then append with the guard, which any marker in between voids.
func (l *Log) BeginVerification(producerID int64, epoch int16, sequence int32) (Guard, error) {
	panic(errors.ErrUnsupported)
}

// Flush returns once all that was appended before the call is on disk. Concurrent calls share one
// fsync.
func (l *Log) Flush() error {
	panic(errors.ErrUnsupported)
}

// Read returns whole batches from the one that holds offset (or the next after a gap), all below
// limit, from one segment. Outside Start..End it returns kerr.OffsetOutOfRange.
func (l *Log) Read(offset, limit int64, maxBytes int, atLeastOne bool) (Slice, error) {
	panic(errors.ErrUnsupported)
}

// BytesFrom estimates the bytes between offset and End.
func (l *Log) BytesFrom(offset int64) int64 {
	panic(errors.ErrUnsupported)
}

// Aborted returns the aborted transactions that overlap from..to (exclusive).
func (l *Log) Aborted(from, to int64) ([]Aborted, error) {
	panic(errors.ErrUnsupported)
}

// OffsetForTime finds the first record with that timestamp or a later one.
func (l *Log) OffsetForTime(timestamp int64) (Found, bool, error) {
	panic(errors.ErrUnsupported)
}

// MaxTimestamp finds the first record with the greatest timestamp.
func (l *Log) MaxTimestamp() (Found, bool, error) {
	panic(errors.ErrUnsupported)
}

// Producers lists the producers that the log remembers, by id.
func (l *Log) Producers() []Producer {
	panic(errors.ErrUnsupported)
}

// TruncateTo drops every batch that reaches offset or beyond, so End may fall below offset. With
// keep, they are first saved in the directory returned.
func (l *Log) TruncateTo(offset int64, keep bool) (aside string, err error) {
	panic(errors.ErrUnsupported)
}

// Reset empties the log, which goes on at start.
func (l *Log) Reset(start int64) error {
	panic(errors.ErrUnsupported)
}

// AdvanceStart durably raises Start. Beyond the high watermark it returns kerr.OffsetOutOfRange.
func (l *Log) AdvanceStart(offset int64) error {
	panic(errors.ErrUnsupported)
}

// FollowStart raises Start to the leader's, at most to the high watermark, and makes that durable
// within seconds.
func (l *Log) FollowStart(offset int64) {
	panic(errors.ErrUnsupported)
}

// Retain deletes the segments that retention or Start has passed, and forgets idle producers.
// Call it for compacted logs too.
func (l *Log) Retain(now time.Time) error {
	panic(errors.ErrUnsupported)
}

// Compact makes one pass if the log's settings call for one, and reports whether it did.
func (l *Log) Compact(ctx context.Context, c Compaction) (bool, error) {
	panic(errors.ErrUnsupported)
}

// Compacted returns the offset below which this replica has durably compacted.
func (l *Log) Compacted() int64 {
	panic(errors.ErrUnsupported)
}

// Purged returns the offset below which tombstones and markers may be gone.
func (l *Log) Purged() int64 {
	panic(errors.ErrUnsupported)
}

// Verify checks the batches in from..to (exclusive). Damage is returned as a *Damage, and
// remembered.
func (l *Log) Verify(ctx context.Context, from, to int64, pace Pace) error {
	panic(errors.ErrUnsupported)
}

// Damage returns the first damage known from recovery, reading, compaction or Verify, or nil.
func (l *Log) Damage() *Damage {
	panic(errors.ErrUnsupported)
}

// SetAside moves the damaged segment and all after it into the directory returned, so that the
// log can be copied again from its new End.
func (l *Log) SetAside() (string, error) {
	panic(errors.ErrUnsupported)
}

// Salvage is for a damaged log with no good copy: it keeps every batch that is still whole,
// leaves gaps for the rest, and saves the original files in the directory returned.
func (l *Log) Salvage() (string, error) {
	panic(errors.ErrUnsupported)
}
