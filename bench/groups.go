package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const (
	groupMembers    = 100
	groupPartitions = 1000
)

// group times a rebalance of the classic protocol. Members learn of one by
// heartbeat, so they beat twice a second.
func (s *side) group(ctx context.Context) error {
	return s.withTopic(ctx, topic{partitions: groupPartitions, copies: 1}, func(t topic) error {
		owned := make([]atomic.Int64, groupMembers)
		// Members that left in good order would cause a hundred more rebalances.
		ctx, abandon := context.WithCancel(ctx)
		var members []*kgo.Client
		defer func() {
			abandon()
			for _, member := range members {
				member.Close()
			}
		}()
		var lastJoin time.Time
		for i := range owned {
			if i == groupMembers-1 {
				if err := awaitShares(ctx, owned[:i]); err != nil {
					return err
				}
				lastJoin = time.Now()
			}
			member, err := s.cluster.Client(kgo.WithContext(ctx),
				kgo.ConsumerGroup(t.name), kgo.ConsumeTopics(t.name), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
				kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(time.Second/2), kgo.DisableAutoCommit(),
				kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, now map[string][]int32) {
					owned[i].Store(int64(len(now[t.name])))
				}),
				kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) { owned[i].Store(0) }))
			if err != nil {
				return err
			}
			members = append(members, member)
		}
		err := awaitShares(ctx, owned)
		if err == nil {
			s.record("group.settle", time.Since(lastJoin).Seconds())
		}
		return err
	})
}

// awaitShares waits until every member has some partitions, and all are owned.
func awaitShares(ctx context.Context, owned []atomic.Int64) error {
	return testkit.Await(ctx, func() error {
		var total int64
		for i := range owned {
			n := owned[i].Load()
			if total += n; n == 0 {
				return fmt.Errorf("member %d has no partitions", i)
			}
		}
		if total != groupPartitions {
			return fmt.Errorf("%d partitions are owned", total)
		}
		return nil
	})
}

// coordinator runs where there is one partition of offsets, and so one coordinator.
func (s *side) coordinator(ctx context.Context) error {
	t, err := s.create(ctx, topic{partitions: groupPartitions, copies: 1})
	if err != nil {
		return err
	}
	var offsets kadm.Offsets
	for p := range int32(t.partitions) {
		offsets.AddOffset(t.name, p, 1, -1)
	}
	var group string
	for i := range max(1, s.keys/10/t.partitions) {
		group = fmt.Sprint("group", i)
		if err := testkit.Await(ctx, func() error { return s.admin.CommitAllOffsets(ctx, group, offsets) }); err != nil {
			return err
		}
	}
	found := s.admin.FindGroupCoordinators(ctx, group)
	if err := errors.Join(found.Error(), s.cluster.AwaitInSync(ctx)); err != nil {
		return err
	}
	start := time.Now()
	s.cluster.Node(found[group].NodeID).Kill()
	err = testkit.Await(ctx, func() error {
		admin, err := s.newAdmin() // One that has not cached the old coordinator.
		if err != nil {
			return err
		}
		defer admin.Close()
		got, err := admin.FetchOffsets(ctx, group)
		if err = errors.Join(err, got.Error()); err == nil && len(got[t.name]) != t.partitions {
			return testkit.Fatal(fmt.Errorf("the new coordinator has %d of %d offsets", len(got[t.name]), t.partitions))
		}
		return err
	})
	if err == nil {
		s.record("coordinator.answer", time.Since(start).Seconds())
	}
	return err
}
