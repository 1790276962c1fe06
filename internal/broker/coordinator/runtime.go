package coordinator

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// parallelLoads bounds the partitions that are read at once, and so their buffers.
const parallelLoads = 4

// Log is the part of *replica.Partition that coordinators use.
type Log interface {
	Append(replica.Write) (replica.Written, error)
	Tail(epoch int32) (replica.Written, error)
	AwaitCommit(w replica.Written, deadline time.Time, done func(error))
	Confirm(epoch int32, deadline time.Time, done func(error))
	Read(replica.Read) (replica.Fetched, error)
	Verify(ctx context.Context, from, to int64)
	BeginVerification(producerID int64, epoch int16, sequence int32) (storage.Guard, error)
	Producers() ([]storage.Producer, error)
}

// Env is what a coordinator needs of its node.
type Env struct {
	Config    func() *config.Node
	Partition func(topicID [16]byte, index int32) (Log, error)
	Logger    *slog.Logger
}

// Kind says what a Runtime keeps, and where.
type Kind[M Machine] struct {
	Topic string
	New   func() M
	// AfterRun, if set, runs under the shard's lock once the machine's changes
	// are appended. It must not block.
	AfterRun func(*Shard[M], M)
}

// Runtime runs the shards of one internal topic.
type Runtime[M Machine] struct {
	env   Env
	kind  Kind[M]
	image atomic.Pointer[metadata.Image]
	loads chan struct{}

	mu     sync.Mutex // taken after a shard's lock, never before
	shards map[int32]*Shard[M]
	closed bool
	tasks  sync.WaitGroup
}

// NewRuntime returns a runtime that leads nothing yet.
func NewRuntime[M Machine](env Env, kind Kind[M]) *Runtime[M] {
	r := &Runtime[M]{env: env, kind: kind, loads: make(chan struct{}, parallelLoads), shards: map[int32]*Shard[M]{}}
	r.image.Store(metadata.Empty())
	return r
}

// SetImage must be given each image before Lead hears of the changes in it.
func (r *Runtime[M]) SetImage(image *metadata.Image) { r.image.Store(image) }

// Image returns the latest image.
func (r *Runtime[M]) Image() *metadata.Image { return r.image.Load() }

// Lead starts loading a partition, or drops it. It does not block.
func (r *Runtime[M]) Lead(partition, leaderEpoch int32, leading bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.shards[partition]; old != nil {
		old.stop()
		delete(r.shards, partition)
	}
	if leading && !r.closed {
		r.start(partition, leaderEpoch, 0)
	}
}

func (r *Runtime[M]) start(partition, leaderEpoch int32, delay time.Duration) {
	s := &Shard[M]{runtime: r, Partition: partition, Epoch: leaderEpoch, ready: make(chan struct{})}
	s.ctx, s.stop = context.WithCancel(context.Background())
	r.shards[partition] = s
	r.tasks.Add(1)
	context.AfterFunc(s.ctx, func() {
		defer r.tasks.Done()
		s.unload()
	})
	r.tasks.Go(func() { s.loadUntilDone(delay) })
}

// reload replaces a shard whose machine has got ahead of its log.
func (r *Runtime[M]) reload(s *Shard[M]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.stop()
	if r.shards[s.Partition] == s {
		r.start(s.Partition, s.Epoch, time.Second)
	}
}

// Close drops every shard, and waits for their goroutines.
func (r *Runtime[M]) Close() {
	r.mu.Lock()
	r.closed = true
	for _, s := range r.shards {
		s.stop()
	}
	clear(r.shards)
	r.mu.Unlock()
	r.tasks.Wait()
}

// ShardFor returns the shard that holds key, once it is loaded.
func (r *Runtime[M]) ShardFor(ctx context.Context, key string) (*Shard[M], error) {
	topic := r.Image().Topic(r.kind.Topic)
	if topic == nil {
		return nil, kerr.NotCoordinator
	}
	return r.Shard(ctx, PartitionFor(key, topic.NumPartitions()))
}

// Shard returns a partition's shard, once it is loaded.
func (r *Runtime[M]) Shard(ctx context.Context, partition int32) (*Shard[M], error) {
	r.mu.Lock()
	s := r.shards[partition]
	r.mu.Unlock()
	if s == nil {
		return nil, kerr.NotCoordinator
	}
	return s, s.awaitLoad(ctx)
}

// Do is Shard.Do on the shard that holds key.
func (r *Runtime[M]) Do(ctx context.Context, key string, op func(M) error) error {
	s, err := r.ShardFor(ctx, key)
	if err != nil {
		return err
	}
	return s.Do(ctx, op)
}

// Shards returns the shards of all partitions that this node leads, loaded or not.
func (r *Runtime[M]) Shards() []*Shard[M] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.shards))
}

// Each runs op on every machine, without waiting for replication. It fails if
// one of them is still loading.
func (r *Runtime[M]) Each(ctx context.Context, op func(M)) error {
	for _, s := range r.Shards() {
		err := s.awaitLoad(ctx)
		if err == nil {
			err = s.Run(func(m M) error { op(m); return nil })
		}
		if err != nil && s.ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// Backoff spaces out a coordinator's attempts to load its log or to reach other leaders.
func Backoff() wait.Backoff { return wait.Backoff{Min: 5 * time.Millisecond, Max: time.Second} }
