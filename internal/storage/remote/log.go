package remote

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// Options configures a Tier.
type Options struct {
	Store bucket.Store
	// RestoreFrom, if set, is a second place to look for the objects of a restored topic. It is only read.
	RestoreFrom bucket.Store
	Config      func() *config.Remote
	// Go runs a task on a goroutine that the caller owns, or reports that it is stopping.
	Go func(task func(context.Context)) bool
	// ThrottleCopy and ThrottleFetch pace uploads and reads. Either may be nil.
	ThrottleCopy, ThrottleFetch storage.Throttle
	Logger                      *slog.Logger
}

// Tier is what the partitions of one broker share: the bucket, the cache, and the memory for uploads.
type Tier struct {
	Options
	cache   *cache
	uploads *semaphore.Weighted
	buffers sync.Pool
	serial  atomic.Int64 // of the latest manifest of any partition

	spotChecks spotChecks
}

// New returns a Tier. It makes no request and starts no goroutine.
func New(o Options) *Tier {
	return &Tier{Options: o, cache: newCache(o.Config().CacheBytes, o.Go), uploads: semaphore.NewWeighted(parallelUploads)}
}

// Leader is what a Log asks of the replica that it belongs to.
type Leader interface {
	// RemoteState returns the replica's present state. It is called with no lock of the replica's held.
	RemoteState() State
}

// State is a leader's state at one moment.
type State struct {
	Config *config.Topic
	// Purged is the offset below which compaction may drop tombstones and markers.
	Purged int64
	// Unclean is set if some election may have lost committed records.
	Unclean bool
	// LossEpoch is then the leader epoch that the latest such election began.
	LossEpoch int32
}

// Log is one partition's records in the bucket, as its leader sees them in one leader epoch.
type Log struct {
	tier   *Tier
	leader Leader
	local  *storage.Log
	at     Location
	prefix string
	epoch  int32
	id     int64 // tells it from other Logs in the cache

	// ctx ends with the leadership, which is before the local log can be truncated. So what was read
	// from that log is the leader's if ctx has not ended since.
	ctx    context.Context
	cancel context.CancelFunc

	// manifest is nil until it has been fitted to the local log.
	manifest atomic.Pointer[Manifest]
	// fitted is set once stored has been compared with the local log, and until it vanishes from the bucket.
	fitted atomic.Bool
	// copied is how far the copy that is being made has come.
	copied atomic.Int64

	changing *semaphore.Weighted
	// Guarded by changing.
	stored  *Manifest // the latest that is known to be in the bucket; nil before the fence
	settled bool      // stored is this leader's, and no later attempt can still arrive

	// Only Maintain uses these.
	sweptStart int64
	sweepAt    time.Time // when to look through all objects, or zero
	seen       time.Time // when the manifest was last found in the bucket

	mu          sync.Mutex
	caughtUp    time.Time // when everything stable had last been uploaded
	readFailure error
	readFailed  time.Time
}

// Lead returns the Log of a partition that this broker leads. It makes no request. Close it before
// the local log is changed by anything but this leader.
func (t *Tier) Lead(ctx context.Context, cluster string, epoch int32, local *storage.Log, leader Leader) *Log {
	at := Location{cluster, local.Name().TopicID, local.Name().Partition}
	l := &Log{
		tier: t, leader: leader, local: local, at: at, prefix: at.prefix(), epoch: epoch, id: t.serial.Add(1),
		changing: semaphore.NewWeighted(1), sweepAt: time.Now().Add(t.sweepDelay()),
	}
	l.ctx, l.cancel = context.WithCancel(ctx)
	return l
}

// Close ends whatever the Log is doing, without waiting for it.
func (l *Log) Close() { l.cancel() }

// Epoch returns the leader epoch.
func (l *Log) Epoch() int32 { return l.epoch }

// Manifest returns the current manifest, which must not be changed, or nil if it is not loaded.
func (l *Log) Manifest() *Manifest { return l.manifest.Load() }

// Uploaded returns what storage.Log.SetUploaded is to be told. Once the manifest has vanished, the
// local segments may be the only copy again.
func (l *Log) Uploaded() (below int64, none bool) {
	if m := l.Manifest(); m != nil && m.Tiered && l.fitted.Load() {
		return m.Next, len(m.Entries) == 0
	}
	return 0, false
}

// Copied returns the offset from which compaction must keep tombstones, as the bucket may have the
// records that they delete.
func (l *Log) Copied() int64 { return l.copied.Load() }

// bind returns a context that also ends with the leadership.
func (l *Log) bind(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(l.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

func (l *Log) String() string { return fmt.Sprintf("%s-%d", l.local.Name().Topic, l.at.Partition) }

func (l *Log) logEvent(level slog.Level, kind event.Kind, format string, args ...any) {
	l.tier.Logger.Log(l.ctx, level, fmt.Sprintf(format, args...), kind.Attr(), "topic", l.local.Name().Topic, "partition", l.at.Partition)
}

func pace(ctx context.Context, throttle storage.Throttle, bytes int64) error {
	if throttle == nil {
		return nil
	}
	return throttle(ctx, int(bytes))
}

// Maintain does the work that is due, and reports whether more is. With none due it makes no
// request, except for a spot check. Calls must be serial, and at most Tier.Interval apart.
func (l *Log) Maintain() (more bool, err error) {
	if l.local.End() == 0 && l.Manifest() == nil {
		return false, nil
	}
	if err := l.open(l.ctx, 0); err != nil {
		return false, err
	}
	if err := l.spotCheck(); err != nil {
		return false, err
	}
	// Retention goes on while uploads fail, as it may be what frees the room for them.
	more, uploadErr := l.upload()
	if uploadErr != nil {
		l.sweepSoon()
	}
	err = l.retain()
	if err == nil {
		err = l.sweep()
	}
	if uploadErr != nil {
		return false, uploadErr
	}
	return more, err
}

// Interval returns how often Maintain is to be called.
func (t *Tier) Interval() time.Duration {
	return min(t.Config().TaskInterval, t.Config().UploadInterval/4)
}
