package txn

import (
	"context"
	"errors"
	"hash/maphash"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Topic is where transactional ids are kept.
const Topic = "__transaction_state"

// markerTimeout is how long a request waits for the markers of the transaction
// before it. Kafka refuses it at once, which costs every client a back-off.
const markerTimeout = time.Second

// Options are what a Service needs of its node.
type Options struct {
	coordinator.Env
	Groups *group.Service
	Dialer wire.Dialer
	// NewProducerID returns an id that was never handed out.
	NewProducerID func(context.Context) (int64, error)
}

// Service is a broker's part in transactions. Its methods block until what they
// answer is replicated and known to be current.
type Service struct {
	opts    Options
	runtime *coordinator.Runtime[*machine]

	// Leaders' verifications can wait for markers, so the two share no connections.
	verifications, markers *coordinator.BrokerClients

	committers, aborted connectionTable
	seed                maphash.Seed
}

// NewService returns a coordinator that leads nothing yet.
func NewService(opts Options) *Service {
	s := &Service{opts: opts, verifications: coordinator.NewBrokerClients(opts.Dialer), markers: coordinator.NewBrokerClients(opts.Dialer)}
	s.seed = maphash.MakeSeed()
	settings := func() *config.Transactions { return &opts.Config().Transactions }
	note := func(id, sentence string) { opts.Logger.Info(sentence, "transactionalId", id) }
	s.runtime = coordinator.NewRuntime(opts.Env, coordinator.Kind[*machine]{
		Topic: Topic,
		New:   func() *machine { return newMachine(settings, note) },
		AfterRun: func(shard *coordinator.Shard[*machine], m *machine) {
			for _, o := range m.takePrepared() {
				shard.Go(func(ctx context.Context) { s.completeTransaction(ctx, shard, o) })
			}
		},
	})
	return s
}

// Type implements coordinator.Service.
func (*Service) Type() coordinator.Type {
	return coordinator.Type{
		KeyType: 1, Resource: kmsg.ACLResourceTypeTransactionalId, Topic: Topic, FactorKey: "transaction.state.log.replication.factor", Spec: topicSpec,
	}
}

func topicSpec(cfg *config.Node, image *metadata.Image) coordinator.TopicSpec {
	t := &cfg.Transactions
	configs := map[string]string{
		"compression.type": "uncompressed", "segment.bytes": strconv.FormatInt(t.SegmentBytes, 10), metadata.UncleanElectionKey: "false",
	}
	// Left out, it does not follow a min ISR that is stated for other topics.
	if cfg.States("transaction.state.log.min.isr") || image.DefaultMinISR() > 0 {
		configs[metadata.MinISRKey] = strconv.Itoa(t.MinISR)
	}
	return coordinator.TopicSpec{Partitions: t.Partitions, ReplicationFactor: t.ReplicationFactor, Configs: configs}
}

// Observe implements coordinator.Service.
func (s *Service) Observe(image *metadata.Image, _ *metadata.Delta) { s.runtime.SetImage(image) }

// Lead implements coordinator.Service.
func (s *Service) Lead(partition, leaderEpoch int32, leading bool) {
	s.runtime.Lead(partition, leaderEpoch, leading)
}

// Close drops all transactional ids. Their next coordinator finishes what is prepared.
func (s *Service) Close() {
	s.runtime.Close()
	s.verifications.Close()
	s.markers.Close()
}

// do runs op on the id's machine. If the id's last transaction is still being
// completed, it waits a little for that and runs op again.
func (s *Service) do(ctx context.Context, id string, op func(*machine) error) error {
	if id == "" || len(id) > math.MaxInt16 {
		return kerr.InvalidRequest
	}
	shard, err := s.runtime.ShardFor(ctx, id)
	if err != nil {
		return err
	}
	var refusal error
	var completed chan struct{}
	decision := shard.Decide(func(m *machine) error {
		if refusal = op(m); errors.Is(refusal, kerr.ConcurrentTransactions) {
			if done := make(chan struct{}); m.onComplete(id, func() { close(done) }) {
				completed = done
			}
		}
		return refusal
	})
	if completed == nil {
		return decision.Confirmed(ctx)
	}
	select {
	case <-completed:
		return shard.Do(ctx, op)
	case <-shard.Done():
		return kerr.NotCoordinator
	case <-time.After(markerTimeout):
		return refusal
	}
}

// withProducerID is do for an op that may turn out to need an unused producer id.
func (s *Service) withProducerID(ctx context.Context, id string, op func(m *machine, newID int64) (Producer, error)) (p Producer, err error) {
	newID := int64(none)
	attempt := func(m *machine) (err error) { p, err = op(m, newID); return err }
	if err = s.do(ctx, id, attempt); errors.Is(err, errNeedProducerID) {
		if newID, err = s.opts.NewProducerID(ctx); err != nil {
			err = kerr.CoordinatorLoadInProgress
		} else {
			err = s.do(ctx, id, attempt)
		}
	}
	if err != nil {
		return Producer{none, none}, err
	}
	return p, nil
}

// InitProducer handles InitProducerId for a transactional id. Known is the
// caller's present producer, with id and epoch -1 if it has none.
func (s *Service) InitProducer(ctx context.Context, id string, timeout time.Duration, known Producer) (Producer, error) {
	return s.withProducerID(ctx, id, func(m *machine, newID int64) (Producer, error) {
		return m.initProducer(id, timeout, known, newID)
	})
}

// Add puts partitions in a producer's transaction, under the older protocol.
func (s *Service) Add(ctx context.Context, from Connection, id string, p Producer, partitions []Partition) error {
	return s.add(ctx, id, partitions, func(m *machine) error {
		if err := m.admit(id, p, from); err != nil {
			return err
		}
		return m.add(id, p, partitions, 0)
	})
}

// add is do for an op that adds those partitions.
func (s *Service) add(ctx context.Context, id string, partitions []Partition, op func(*machine) error) error {
	// No marker goes to a partition that this broker does not know, as it takes
	// that for deleted. So one that it has yet to hear of must not get in.
	image := s.runtime.Image()
	for _, partition := range partitions {
		if image.Topic(partition.Topic).Partition(partition.Index) == nil {
			return kerr.UnknownTopicOrPartition
		}
	}
	return s.do(ctx, id, op)
}

// AddGroup puts the partition that holds a group's offsets in a transaction.
func (s *Service) AddGroup(ctx context.Context, from Connection, id string, p Producer, groupID string) error {
	offsets := s.runtime.Image().Topic(group.Topic)
	if offsets == nil {
		return kerr.CoordinatorNotAvailable
	}
	return s.Add(ctx, from, id, p, []Partition{{group.Topic, coordinator.PartitionFor(groupID, offsets.NumPartitions())}})
}

// End commits or aborts a transaction under the older protocol.
func (s *Service) End(ctx context.Context, from Connection, id string, p Producer, commit bool) error {
	return s.do(ctx, id, func(m *machine) error { return m.endFrom(from, id, p, commit) })
}

// EndAndBumpEpoch commits or aborts a transaction under transaction version 2, and
// returns the producer for the next one.
func (s *Service) EndAndBumpEpoch(ctx context.Context, id string, p Producer, commit bool) (Producer, error) {
	return s.withProducerID(ctx, id, func(m *machine, newID int64) (Producer, error) {
		return m.endAndBumpEpoch(id, p, commit, newID)
	})
}
