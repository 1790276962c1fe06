package scenarios

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

// coordinated is a cluster whose coordinators' topics have one partition each,
// so that its leader is the coordinator of everything.
func coordinated() tidemarktest.Config {
	return tidemarktest.Config{Settings: map[string]string{
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
		"group.initial.rebalance.delay.ms": "0", "group.consumer.heartbeat.interval.ms": "100",
	}}
}

// groupProtocols are the ways in which franz-go can be a member.
func groupProtocols() map[string][]kgo.Opt {
	return map[string][]kgo.Opt{
		"eager":       {kgo.Balancers(kgo.RangeBalancer())},
		"cooperative": {kgo.Balancers(kgo.CooperativeStickyBalancer())},
		"consumer":    {kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.ServerSideBalancer()},
	}
}

// reader is a member of group "billing" that keeps count of its partitions.
type reader struct {
	*kgo.Client
	mu      sync.Mutex
	holds   map[string]bool
	changes int
}

func (r *reader) track(holds bool) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for topic, indexes := range partitions {
			for _, index := range indexes {
				r.changes++
				if r.holds[fmt.Sprint(topic, "-", index)] = holds; !holds {
					delete(r.holds, fmt.Sprint(topic, "-", index))
				}
			}
		}
	}
}

func (r *reader) state() (holds []string, changes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.holds)), r.changes
}

func (r *reader) options(topic string) []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumerGroup("billing"), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.HeartbeatInterval(100 * time.Millisecond),
		kgo.OnPartitionsAssigned(r.track(true)), kgo.OnPartitionsRevoked(r.track(false)), kgo.OnPartitionsLost(r.track(false)),
	}
}

func (s *scenario) reader(topic string, opts ...kgo.Opt) *reader {
	r := &reader{holds: map[string]bool{}}
	r.Client = s.client(append(r.options(topic), opts...)...)
	return r
}

// shared complains unless the readers hold that many partitions, evenly and each once.
func shared(partitions int, readers ...*reader) error {
	var all []string
	for i, r := range readers {
		holds, _ := r.state()
		if all = append(all, holds...); len(holds) != partitions/len(readers) {
			return fmt.Errorf("member %d holds %v", i, holds)
		}
	}
	slices.Sort(all)
	return differs("distinct partitions", []int{len(slices.Compact(all))}, partitions)
}

func (s *scenario) awaitShared(partitions int, readers ...*reader) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error { return shared(partitions, readers...) })
}

func (s *scenario) createWide(topic string, partitions int32) {
	s.t.Helper()
	testkit.CreateTopic(s.t, s.admin, topic, partitions, -1)
	for id := range s.Addrs() {
		testkit.Eventually(s.t, func() error { return differs("knows "+topic, []bool{s.view(int32(id+1), topic).LeaderID > 0}, true) })
	}
}

// take reads exactly these values, and commits.
func (s *scenario) take(r *reader, want ...string) {
	s.t.Helper()
	testkit.Check(s.t, differs("read", testkit.Poll(s.ctx, r.Client, len(want)), want...))
	testkit.Check(s.t, r.CommitUncommittedOffsets(s.ctx))
}

// newAdmin has not cached a coordinator, which franz-go would keep dialling
// after its death. Close it.
func (s *scenario) newAdmin() *kadm.Client { return kadm.NewClient(s.client()) }

func (s *scenario) committed(group, topic string) int64 {
	s.t.Helper()
	var offsets kadm.OffsetResponses
	testkit.Eventually(s.t, func() (err error) {
		admin := s.newAdmin()
		defer admin.Close()
		offsets, err = admin.FetchOffsets(kadm.RequireStable(s.ctx), group)
		return errors.Join(err, offsets.Error())
	})
	if o, ok := offsets.Lookup(topic, 0); ok {
		return o.At
	}
	return -1
}

func (s *scenario) awaitGroupType(want string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		groups, err := s.admin.ListGroupsByType(s.ctx, []string{want}, "Stable")
		return errors.Join(err, differs("stable "+want+" groups", groups.Groups(), "billing"))
	})
}

func TestMembersShareAndHandBackPartitions(t *testing.T) {
	for name, protocol := range groupProtocols() {
		t.Run(name, func(t *testing.T) {
			s := begin(t, coordinated())
			s.createWide("orders", 6)
			a, b, c := s.reader("orders", protocol...), s.reader("orders", protocol...), s.reader("orders", protocol...)
			s.awaitShared(6, a, b, c)
			// A client falls back to the classic protocol without a word.
			s.awaitGroupType(map[string]string{"eager": "classic", "cooperative": "classic", "consumer": "consumer"}[name])
			c.Close()
			s.awaitShared(6, a, b)
			_, err := s.admin.UpdatePartitions(s.ctx, 8, "orders")
			testkit.Check(s.t, err)
			testkit.Eventually(s.t, func() error {
				a.ForceMetadataRefresh()
				b.ForceMetadataRefresh()
				return shared(8, a, b)
			})
		})
	}
}

func TestAGroupOutlivesItsCoordinatorWithoutARebalance(t *testing.T) {
	for name, protocol := range groupProtocols() {
		t.Run(name, func(t *testing.T) {
			s := begin(t, coordinated())
			s.createWide("orders", 1)
			producer, member := s.client(), s.reader("orders", protocol...)
			testkit.Write(s.t, producer, "orders", "A", "B")
			s.take(member, "A", "B")

			s.Kill(s.Leader("__consumer_offsets", 0))
			testkit.Check(s.t, differs("committed", []int64{s.committed("billing", "orders")}, 2))
			testkit.Write(s.t, producer, "orders", "C")
			s.take(member, "C")
			if _, changes := member.state(); changes != 1 {
				t.Errorf("the member's assignment changed %d times", changes)
			}
			member.Close()
			testkit.Write(s.t, producer, "orders", "D")
			s.take(s.reader("orders", protocol...), "D")
		})
	}
}

func TestGroupOffsetsOutliveTheDeathOfEveryBroker(t *testing.T) {
	s := begin(t, coordinated())
	s.createWide("orders", 1)
	member := s.reader("orders")
	testkit.Write(s.t, s.client(), "orders", "A", "B")
	s.take(member, "A", "B")
	s.Kill(1, 2, 3)
	s.Restart(1, 2, 3)
	testkit.Check(s.t, differs("committed", []int64{s.committed("billing", "orders")}, 2))
}

func commitRequest(offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 8, Group: "billing", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}},
	}}
}

func TestACommitThatIsNotReplicatedIsNotAcknowledged(t *testing.T) {
	s := begin(t, coordinated())
	s.createWide("orders", 1)
	_, err := commitRequest(1).RequestWith(s.ctx, s.client())
	testkit.Check(s.t, err)
	old := s.Leader("__consumer_offsets", 0)
	s.Isolate(old)
	if ask[*kmsg.OffsetCommitResponse](s, old, commitRequest(2)).Topics[0].Partitions[0].ErrorCode == 0 {
		t.Error("a coordinator that was cut off acknowledged a commit")
	}
	s.Leader("__consumer_offsets", 0) // waits for its successor
	s.Heal(old)
	testkit.Check(s.t, differs("committed", []int64{s.committed("billing", "orders")}, 1))
}

func TestARunningGroupChangesProtocolBothWays(t *testing.T) {
	s := begin(t, coordinated())
	s.createWide("orders", 6)
	old := s.reader("orders")
	s.awaitShared(6, old)
	modern := s.reader("orders", kgo.ServerSideBalancer())
	s.awaitShared(6, old, modern)
	s.awaitGroupType("consumer")
	modern.Close()
	s.awaitShared(6, old)
	s.awaitGroupType("classic")
}

func TestAPatternSubscriptionFindsNewTopics(t *testing.T) {
	s := begin(t, coordinated())
	s.createWide("orders-eu", 1)
	member := s.reader("orders-.*", kgo.ConsumeRegex(), kgo.ServerSideBalancer())
	s.awaitShared(1, member)
	s.createWide("other", 1)
	s.createWide("orders-us", 2)
	s.awaitShared(3, member)
}

func TestGroupsAreDescribedAndDeleted(t *testing.T) {
	s := begin(t, tidemarktest.Config{Brokers: 1, Settings: map[string]string{"group.initial.rebalance.delay.ms": "0"}})
	s.createWide("orders", 1)
	member := s.reader("orders")
	testkit.Write(s.t, s.client(), "orders", "A")
	s.take(member, "A")
	testkit.Write(s.t, s.client(), "orders", "B", "C")
	lags, err := s.admin.Lag(s.ctx, "billing")
	testkit.Check(s.t, errors.Join(err, lags.Error()))
	if g := lags["billing"]; g.State != "Stable" || len(g.Members) != 1 || g.Members[0].ClientHost != "/127.0.0.1" || g.Lag.Total() != 2 {
		t.Errorf("described as %+v", g)
	}
	if _, err := s.admin.DeleteGroup(s.ctx, "billing"); !errors.Is(err, kerr.NonEmptyGroup) {
		t.Errorf("deleting a group with a member: %v", err)
	}
	member.Close()

	_, err = s.admin.DeleteTopic(s.ctx, "orders")
	testkit.Check(s.t, err)
	s.createWide("orders", 1)
	testkit.Check(s.t, differs("offset in a new topic of the old name", []int64{s.committed("billing", "orders")}, -1))
	_, err = s.admin.DeleteGroup(s.ctx, "billing")
	testkit.Check(s.t, err)
	groups, err := s.admin.ListGroups(s.ctx)
	testkit.Check(s.t, errors.Join(err, differs("groups", groups.Groups())))
}

func TestGroupsWaitForEnoughBrokers(t *testing.T) {
	s := begin(t, tidemarktest.Config{Settings: map[string]string{"offsets.topic.replication.factor": "4"}})
	resp := ask[*kmsg.FindCoordinatorResponse](s, 1, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "billing"})
	const why = "Topic __consumer_offsets cannot be created yet: offsets.topic.replication.factor is 4, " +
		"but the cluster has 3 broker(s); start more or lower the setting"
	if resp.ErrorCode != kerr.CoordinatorNotAvailable.Code || *resp.ErrorMessage != why {
		t.Errorf("got %d, %q", resp.ErrorCode, *resp.ErrorMessage)
	}
}
