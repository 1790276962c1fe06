package group

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// Topic is where groups are kept.
const Topic = "__consumer_offsets"

// Service is a broker's group coordinator. Its methods block until what they
// answer is replicated, and may keep the strings of a request but not its bytes.
//
// Joins and heartbeats are not confirmed to be current, so that members read on
// while too few replicas are in sync. What a member does with a stale assignment
// is fenced when it commits.
type Service struct {
	runtime *coordinator.Runtime[*machine]
	topics  atomic.Pointer[imageCatalog]
	dialer  wire.Dialer
	shares  ShareState
	id      int32 // of this broker
}

// NewService returns a coordinator that leads nothing yet. The dialer reaches the brokers.
func NewService(env coordinator.Env, dialer wire.Dialer, shares ShareState) *Service {
	s := &Service{dialer: dialer, shares: shares, id: env.Config().ID}
	s.topics.Store(&imageCatalog{metadata.Empty(), 1})
	w := environment{
		config:    func() *config.Groups { return &env.Config().Groups },
		topics:    func() catalog { return s.topics.Load() },
		overrides: func(id string) map[string]string { return s.topics.Load().image.Config(metadata.GroupResource(id)) },
		newID:     randomUUID,
		note:      func(group, sentence string) { env.Logger.Info(sentence, "group", group) },
	}
	s.runtime = coordinator.NewRuntime(env, coordinator.Kind[*machine]{
		Topic: Topic, New: func() *machine { return newMachine(w) },
		AfterRun: func(shard *coordinator.Shard[*machine], m *machine) {
			s.finishExpiry(shard, m)
			s.createShareState(shard, m)
		},
	})
	return s
}

func randomUUID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// Type implements coordinator.Service.
func (*Service) Type() coordinator.Type {
	return coordinator.Type{
		KeyType: 0, Resource: kmsg.ACLResourceTypeGroup, Topic: Topic, FactorKey: "offsets.topic.replication.factor", Spec: topicSpec,
	}
}

func topicSpec(cfg *config.Node, _ *metadata.Image) coordinator.TopicSpec {
	g := &cfg.Groups
	return coordinator.TopicSpec{Partitions: g.OffsetsPartitions, ReplicationFactor: g.OffsetsReplicationFactor, Configs: map[string]string{
		"compression.type": "producer", "segment.bytes": strconv.FormatInt(g.OffsetsSegmentBytes, 10),
	}}
}

// Observe implements coordinator.Service. It deletes the offsets of deleted topics.
func (s *Service) Observe(image *metadata.Image, delta *metadata.Delta) {
	s.topics.Store(s.topics.Load().next(image, delta))
	s.runtime.SetImage(image)
	if len(delta.DeletedTopics) == 0 {
		return
	}
	deleted := map[string]bool{}
	for _, t := range delta.DeletedTopics {
		deleted[t.Name] = true
	}
	for _, shard := range s.runtime.Shards() {
		shard.Go(func(context.Context) {
			// If the shard is gone, its successor hides the offsets and expires them.
			_ = shard.Run(func(m *machine) error { m.forgetTopics(deleted); return nil })
		})
	}
}

// Lead implements coordinator.Service.
func (s *Service) Lead(partition, leaderEpoch int32, leading bool) {
	s.runtime.Lead(partition, leaderEpoch, leading)
}

// Close drops all groups, and answers the requests that wait.
func (s *Service) Close() { s.runtime.Close() }

// runDeferred runs a request that the machine may answer only later.
func runDeferred[R any](ctx context.Context, s *Service, id string, start func(*machine, func(R))) (reply R, err error) {
	if id == "" {
		return reply, kerr.InvalidGroupID
	}
	shard, err := s.runtime.ShardFor(ctx, id)
	if err != nil {
		return reply, err
	}
	replies := make(chan R, 1)
	if err := shard.Run(func(m *machine) error { start(m, func(r R) { replies <- r }); return nil }); err != nil {
		return reply, err
	}
	select {
	case reply = <-replies:
		// The operation that answered may not have appended its records yet.
		return reply, shard.Decide(func(*machine) error { return nil }).Replicated(ctx)
	case <-shard.Done():
		return reply, kerr.NotCoordinator
	case <-ctx.Done():
		return reply, kerr.CoordinatorNotAvailable
	}
}

// run runs a request that the machine answers at once.
func run[R any](ctx context.Context, s *Service, id string, op func(*machine) (R, error)) (reply R, err error) {
	err = s.runtime.Do(ctx, id, func(m *machine) (err error) { reply, err = op(m); return err })
	if err != nil {
		var none R
		return none, err
	}
	return reply, nil
}

// Join handles JoinGroup.
func (s *Service) Join(ctx context.Context, client Client, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
	resp, err := runDeferred(ctx, s, req.Group, func(m *machine, reply func(*kmsg.JoinGroupResponse)) { m.join(client, req, reply) })
	if err != nil {
		return joinFailure(req.MemberID, err)
	}
	return resp
}

// Sync handles SyncGroup.
func (s *Service) Sync(ctx context.Context, req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	resp, err := runDeferred(ctx, s, req.Group, func(m *machine, reply func(*kmsg.SyncGroupResponse)) { m.sync(req, reply) })
	if err != nil {
		return syncFailure(err)
	}
	return resp
}

// Heartbeat handles the classic Heartbeat. It promises nothing, so it does not
// wait for replication.
func (s *Service) Heartbeat(ctx context.Context, req *kmsg.HeartbeatRequest) error {
	if req.Group == "" {
		return kerr.InvalidGroupID
	}
	shard, err := s.runtime.ShardFor(ctx, req.Group)
	if err != nil {
		return err
	}
	return shard.Run(func(m *machine) error { return m.heartbeat(req) })
}

// Leave handles LeaveGroup.
func (s *Service) Leave(ctx context.Context, id string, leavers []kmsg.LeaveGroupRequestMember) ([]kmsg.LeaveGroupResponseMember, error) {
	if id == "" {
		return nil, kerr.InvalidGroupID
	}
	return run(ctx, s, id, func(m *machine) ([]kmsg.LeaveGroupResponseMember, error) { return m.leave(id, leavers), nil })
}

// ConsumerHeartbeat handles ConsumerGroupHeartbeat.
func (s *Service) ConsumerHeartbeat(ctx context.Context, client Client, req *kmsg.ConsumerGroupHeartbeatRequest) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	if req.Group == "" {
		return nil, errcode.New(kerr.InvalidRequest, "GroupId can't be empty.")
	}
	shard, err := s.runtime.ShardFor(ctx, req.Group)
	if err != nil {
		return nil, err
	}
	var resp *heartbeatResponse
	heartbeat := func(m *machine) (err error) { resp, err = m.consumerHeartbeat(client, req); return err }
	if err := shard.Decide(heartbeat).Replicated(ctx); err != nil {
		return nil, err
	}
	return resp, nil
}

// Commit stores offsets. An error concerns all of them.
func (s *Service) Commit(ctx context.Context, c *Commit) error {
	shard, err := s.runtime.ShardFor(ctx, c.Group)
	if err != nil {
		return err
	}
	return shard.Propose(ctx, nil, func(m *machine) ([]coordinator.Record, error) { return m.proposeCommit(c, false) })
}

// CommitInTransaction stores offsets that count once the producer's transaction
// commits. Before its first write to a partition of Topic, it has confirm make
// sure that the transaction includes that partition.
func (s *Service) CommitInTransaction(ctx context.Context, c *Commit, producerID int64, producerEpoch int16, confirm func(partition int32) error) error {
	if producerID < 0 || producerEpoch < 0 {
		return kerr.InvalidProducerIDMapping
	}
	shard, err := s.runtime.ShardFor(ctx, c.Group)
	if err != nil {
		return err
	}
	guard, err := shard.BeginVerification(producerID, producerEpoch)
	if err == nil && guard != storage.NoGuard {
		err = confirm(shard.Partition)
	}
	if err != nil {
		return err
	}
	txn := &coordinator.Transaction{ProducerID: producerID, ProducerEpoch: producerEpoch, Guard: guard}
	return shard.Propose(ctx, txn, func(m *machine) ([]coordinator.Record, error) { return m.proposeCommit(c, true) })
}

// WriteMarker ends a transaction in a partition of Topic.
func (s *Service) WriteMarker(ctx context.Context, partition int32, marker batch.Marker, txnVersion int8) error {
	shard, err := s.runtime.Shard(ctx, partition)
	if err != nil {
		return err
	}
	return shard.WriteMarker(ctx, marker, txnVersion)
}

// Fetch handles one group of an OffsetFetch. Its topics must have names; nil
// means all. With stable set, a partition that an open transaction may move
// gets UNSTABLE_OFFSET_COMMIT.
func (s *Service) Fetch(ctx context.Context, req *kmsg.OffsetFetchRequestGroup, stable bool) ([]kmsg.OffsetFetchResponseGroupTopic, error) {
	return run(ctx, s, req.Group, func(m *machine) ([]kmsg.OffsetFetchResponseGroupTopic, error) { return m.fetchOffsets(req, stable) })
}

// DeleteOffsets handles OffsetDelete. It leaves alone, and returns, the topics
// that members read.
func (s *Service) DeleteOffsets(ctx context.Context, id string, topics []kmsg.OffsetDeleteRequestTopic) (map[string]bool, error) {
	if id == "" {
		return nil, kerr.InvalidGroupID
	}
	return run(ctx, s, id, func(m *machine) (map[string]bool, error) { return m.deleteOffsets(id, topics) })
}

// Delete deletes an empty group and its offsets.
func (s *Service) Delete(ctx context.Context, id string) error {
	err := s.runtime.Do(ctx, id, func(m *machine) error { return m.deleteGroup(id) })
	if errors.Is(err, errHasShareState) {
		return s.deleteShareGroup(ctx, id)
	}
	return err
}

// List returns the groups that this broker coordinates, in no order.
func (s *Service) List(ctx context.Context) (groups []kmsg.ListGroupsResponseGroup, err error) {
	err = s.runtime.Each(ctx, func(m *machine) { groups = append(groups, m.list()...) })
	return groups, err
}

// DescribeClassic handles one group of DescribeGroups.
func (s *Service) DescribeClassic(ctx context.Context, id string) (kmsg.DescribeGroupsResponseGroup, error) {
	return run(ctx, s, id, func(m *machine) (kmsg.DescribeGroupsResponseGroup, error) { return m.describeClassic(id) })
}

// DescribeConsumer handles one group of ConsumerGroupDescribe.
func (s *Service) DescribeConsumer(ctx context.Context, id string) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
	if id == "" {
		return kmsg.ConsumerGroupDescribeResponseGroup{}, kerr.InvalidGroupID
	}
	return run(ctx, s, id, func(m *machine) (kmsg.ConsumerGroupDescribeResponseGroup, error) { return m.describeConsumer(id) })
}
