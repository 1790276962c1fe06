// Package share is a broker's part in share groups (KIP-932), other than their membership.
//
// As a partition's leader it keeps the members' sessions (session.go), and for each group
// an inflight.Window (partition.go). As the share coordinator it stores those windows in
// __share_group_state (state_machine.go). One rule ties the two together: nobody is told
// of an acquisition or an acknowledgement until a write that began after it has been
// confirmed (writer.go). So a leader that has been replaced delivers nothing.
//
// Locks are taken in this order: Session.mu, partition.reading, Service.mu, partition.mu,
// dueList.mu. Only the first two are held across disk I/O, and none while waiting for
// another broker. A group without sessions costs no memory, goroutine or timer on a leader.
package share

import (
	"bytes"
	"cmp"
	"context"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/apikey"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// Topic is where the state of share partitions is kept.
const Topic = "__share_group_state"

// KeyType is the share coordinator's in FindCoordinator.
const KeyType = 2

// Key names a partition.
type Key struct {
	Topic     [16]byte
	Partition int32
}

func (k Key) compare(other Key) int {
	return cmp.Or(bytes.Compare(k.Topic[:], other.Topic[:]), cmp.Compare(k.Partition, other.Partition))
}

// Options are what a Service needs of its node.
type Options struct {
	coordinator.Env
	Replicas *replica.Manager
	Dialer   wire.Dialer
	// Forward has the controller decide a request.
	Forward func(context.Context, kmsg.Request) (kmsg.Response, error)
}

// Service serves share consumers from the partitions that this broker leads, and is a share coordinator.
type Service struct {
	opts        Options
	runtime     *coordinator.Runtime[*stateMachine]
	clients     *coordinator.BrokerClients
	letterSlots chan struct{}

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu       sync.Mutex
	groups   map[string]*group
	sessions map[sessionKey]*Session
	terms    map[int32]*term // by partition of Topic
}

// NewService returns a service that leads nothing yet.
func NewService(opts Options) *Service {
	s := &Service{
		opts: opts, clients: coordinator.NewBrokerClients(opts.Dialer), letterSlots: make(chan struct{}, parallelLetters),
		groups: map[string]*group{}, sessions: map[sessionKey]*Session{}, terms: map[int32]*term{},
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.runtime = coordinator.NewRuntime(opts.Env, coordinator.Kind[*stateMachine]{
		Topic: Topic,
		New: func() *stateMachine {
			return newStateMachine(func(id [16]byte) bool { return s.image().WasDeleted(id) })
		},
	})
	return s
}

func (s *Service) image() *metadata.Image { return s.runtime.Image() }

// Type implements coordinator.Service.
func (*Service) Type() coordinator.Type {
	return coordinator.Type{
		KeyType: KeyType, Resource: kmsg.ACLResourceTypeGroup, Topic: Topic,
		FactorKey: "share.coordinator.state.topic.replication.factor", Spec: topicSpec,
	}
}

func topicSpec(cfg *config.Node, image *metadata.Image) coordinator.TopicSpec {
	t := &cfg.ShareState
	configs := map[string]string{
		"compression.type": "uncompressed", "segment.bytes": strconv.FormatInt(t.SegmentBytes, 10), metadata.UncleanElectionKey: "false",
	}
	// Left out, it does not follow a min ISR that is stated for other topics.
	if cfg.States("share.coordinator.state.topic.min.isr") || image.DefaultMinISR() > 0 {
		configs[metadata.MinISRKey] = strconv.Itoa(t.MinISR)
	}
	return coordinator.TopicSpec{Partitions: t.Partitions, ReplicationFactor: t.ReplicationFactor, Configs: configs}
}

// Routes returns the requests that other brokers send.
func (s *Service) Routes() []wire.Route {
	return []wire.Route{
		route(apikey.ReadShareState, s.readState),
		route(apikey.ChangeShareState, s.changeState),
		route(apikey.ClaimShareState, s.claimState),
		route(apikey.WriteShareState, s.writeState),
		route(apikey.ShareProgress, s.progress),
		route(apikey.WriteDeadLetters, s.appendLetters),
	}
}

func route[Req, Resp any](key int16, serve func(context.Context, Req) (Resp, error)) wire.Route {
	row, _ := apikey.Lookup(key)
	return wire.JSONRoute(key, row.Name, func(ctx context.Context, _ *wire.Conn, req Req) (Resp, error) { return serve(ctx, req) })
}

// Observe implements coordinator.Service.
func (s *Service) Observe(image *metadata.Image, delta *metadata.Delta) {
	s.runtime.SetImage(image)
	s.endTerms(image)
	if len(delta.DeletedTopics) == 0 {
		return
	}
	for _, shard := range s.runtime.Shards() {
		shard.Go(func(context.Context) {
			// If the shard is gone, its successor does the same once it has loaded.
			_ = shard.Run(func(m *stateMachine) error { m.forgetDeleted(); return nil })
		})
	}
}

// Lead implements coordinator.Service.
func (s *Service) Lead(partition, leaderEpoch int32, leading bool) {
	s.runtime.Lead(partition, leaderEpoch, leading)
}

// Close drops all state. The partitions' next leaders deliver again what members held.
func (s *Service) Close() {
	s.mu.Lock()
	s.stop()
	for _, g := range s.groups {
		for _, p := range g.partitions {
			s.dropLocked(p, errNotLeader)
		}
	}
	s.mu.Unlock()
	s.runtime.Close()
	s.tasks.Wait()
	s.clients.Close()
}
