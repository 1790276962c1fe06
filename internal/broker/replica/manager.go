package replica

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// Controller is the broker's way to the active controller.
type Controller interface {
	// Epoch returns the epoch of this process's registration, or -1.
	Epoch() int64
	// Leased reports whether the broker may assume that it has missed no election.
	Leased(now time.Time) bool
	Do(context.Context, kmsg.Request) (kmsg.Response, error)
	ReportLogs(context.Context, controller.LogReports) error
	ReportTrouble(context.Context, controller.ReplicaTrouble) error
}

// Options configures a Manager.
type Options struct {
	// Config returns the node's settings. It must reflect an image's dynamic
	// settings before that image is given to Apply.
	Config     func() *config.Node
	Store      *storage.Store
	Controller Controller
	// Dialer reaches other brokers' inter-broker listeners.
	Dialer wire.Dialer
	Logger *slog.Logger
	// Bucket, if set, takes tiered and backed-up topics. RestoreBucket is another to restore topics from.
	Bucket, RestoreBucket bucket.Store
	// CheckSchemas vets a client's valid batch, for a topic that asks for it. It may block.
	CheckSchemas func(topic string, rules config.SchemaValidation, b batch.Batch) error
}

// Manager holds all of a broker's replicas, as Kafka's ReplicaManager does.
type Manager struct {
	id         int32
	config     func() *config.Node
	store      *storage.Store
	controller Controller
	dialer     wire.Dialer
	logger     *slog.Logger
	tiering    *tiering // nil without a bucket

	checkSchemas func(topic string, rules config.SchemaValidation, b batch.Batch) error

	view        atomic.Pointer[view]
	fetchSerial atomic.Uint64 // of the latest fetch sent
	applying    vfs.Mutex     // held while replicas are added or removed; taken first
	started     bool          // Apply has seen a current image

	mu           sync.RWMutex
	partitions   map[metadata.PartitionID]*Partition
	earlyFetches map[metadata.PartitionID][]remoteReplica // those that came before the metadata

	tasks                             *tasks
	fetchers                          fetchers
	failovers                         failovers
	listeners                         listeners
	discards                          discards
	ticking                           queue[partitionRef]
	proposals                         queue[proposal]
	toReport                          queue[*Partition]
	drained                           queue[*Partition]
	flushers                          flushers
	pruneNow, retainNow, scrubChanged signal
	moveSlot                          chan struct{} // held by the one log that is moving

	leaderThrottle, followerThrottle, moveThrottle throttle
}

// NewManager returns a Manager that holds nothing until Apply. Close it.
func NewManager(o Options) *Manager {
	cfg := o.Config()
	m := &Manager{
		id:           cfg.ID,
		config:       o.Config,
		store:        o.Store,
		controller:   o.Controller,
		dialer:       o.Dialer,
		logger:       o.Logger,
		checkSchemas: o.CheckSchemas,
		partitions:   map[metadata.PartitionID]*Partition{},
		earlyFetches: map[metadata.PartitionID][]remoteReplica{},
		fetchers:     fetchers{byKey: map[fetcherKey]*fetcher{}},
		failovers:    failovers{byBroker: map[int32]*Failover{}},
		flushers:     flushers{byDir: map[string]*flusher{}},
		listeners:    listeners{byTopic: map[string]func(int32, int32, bool){}},
		tasks:        newTasks(),
		retainNow:    newSignal(),
		scrubChanged: newSignal(),
		discards:     discards{added: newSignal(), byFolder: map[storage.Name]discard{}},
		moveSlot:     make(chan struct{}, 1),
		ticking:      newQueue[partitionRef](),
		proposals:    newQueue[proposal](),
		toReport:     newQueue[*Partition](),
		drained:      newQueue[*Partition](),
		pruneNow:     newSignal(),
	}
	m.view.Store(newView(metadata.Empty(), cfg))
	m.tiering = m.newTiering(o)
	m.store.OnFailure(m.directoryFailed)
	m.tasks.start(m.runTicks)
	m.tasks.start(m.sendProposals)
	m.tasks.start(m.sendReports)
	m.tasks.start(m.runDiscards)
	m.tasks.start(m.removeDrained)
	m.tasks.start(m.pruneSetAside)
	return m
}

// Close gives up every role, fails the writes that wait, and returns once
// nothing uses the store. Apply must not be called during or after it.
func (m *Manager) Close() {
	m.tasks.cancel()
	partitions := m.all()
	for _, p := range partitions {
		p.close()
	}
	for _, p := range partitions {
		p.appendMu.Lock()
		p.appendMu.Unlock() //nolint:staticcheck // It only waits for a write in progress.
	}
	m.tasks.wait()
}

// Partition returns this broker's replica of a partition, whatever its role. If
// the replica is about to lead, it waits a moment for that.
func (m *Manager) Partition(topicID [16]byte, index int32) (*Partition, error) {
	if p := m.lookup(metadata.PartitionID{TopicID: topicID, Index: index}); p != nil {
		p.awaitDrain()
		return p, nil
	}
	return nil, kerr.NotLeaderForPartition
}

func (m *Manager) lookup(id metadata.PartitionID) *Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.partitions[id]
}

func (m *Manager) all() []*Partition {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.AppendSeq(make([]*Partition, 0, len(m.partitions)), maps.Values(m.partitions))
}
