package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

func (s *side) copy(ctx context.Context) error {
	took, err := s.addReplica(ctx, 0)
	if err == nil {
		s.record("copy.time", took.Seconds()/s.gibibytes())
	}
	return err
}

// throttle picks a rate at which the copy should take twice --duration.
func (s *side) throttle(ctx context.Context) error {
	want := 2 * s.duration.Seconds()
	took, err := s.addReplica(ctx, int(float64(s.size*mib)/want))
	if err == nil {
		s.record("throttle.error", 100*math.Abs(want/took.Seconds()-1))
	}
	return err
}

// addReplica times a third copy of a full partition, at a rate in bytes a
// second, or 0 for any.
func (s *side) addReplica(ctx context.Context, rate int) (took time.Duration, err error) {
	err = s.withTopic(ctx, topic{partitions: 1, copies: 2}, func(t topic) (err error) {
		if err := s.fill(ctx, t); err != nil {
			return err
		}
		took, err = s.addThirdCopy(ctx, t, rate)
		return err
	})
	return took, err
}

// addThirdCopy times that of a topic's only partition.
func (s *side) addThirdCopy(ctx context.Context, t topic, rate int) (_ time.Duration, err error) {
	topics, err := s.admin.ListTopics(ctx, t.name)
	if err = errors.Join(err, topics.Error()); err != nil {
		return 0, err
	}
	old := topics[t.name].Partitions[0].Replicas
	added := 1 + 2 + 3 - old[0] - old[1]
	if rate > 0 {
		defer func() { err = errors.Join(err, s.setRates(ctx, kadm.DeleteConfig, nil)) }()
		if err := s.limit(ctx, t, old, added, rate); err != nil {
			return 0, err
		}
	}
	var plan kadm.AlterPartitionAssignmentsReq
	plan.Assign(t.name, 0, []int32{old[0], old[1], added})
	// The admin client answers from metadata that may be 10 ms old, which is much of a short copy.
	watcher, err := s.cluster.Client()
	if err != nil {
		return 0, err
	}
	defer watcher.Close()
	newBallast(s.size * mib).free()
	start := time.Now()
	replies, err := s.admin.AlterPartitionAssignments(ctx, plan)
	if err = errors.Join(err, replies.Error()); err != nil {
		return 0, err
	}
	err = testkit.Await(ctx, func() error {
		m, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}}).RequestWith(ctx, watcher)
		if err == nil && (len(m.Topics) != 1 || len(m.Topics[0].Partitions) != 1 || len(m.Topics[0].Partitions[0].ISR) < 3) {
			return errors.New("the new replica is not in sync")
		}
		return err
	})
	return time.Since(start), err
}

// limit sets the throttles that kafka-reassign-partitions would.
func (s *side) limit(ctx context.Context, t topic, old []int32, added int32, rate int) error {
	err := firstRefusal(s.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{
		{Name: "leader.replication.throttled.replicas", Value: new(fmt.Sprintf("0:%d,0:%d", old[0], old[1]))},
		{Name: "follower.replication.throttled.replicas", Value: new(fmt.Sprintf("0:%d", added))},
	}, t.name))
	return errors.Join(err, s.setRates(ctx, kadm.SetConfig, new(strconv.Itoa(rate))), wait.Sleep(ctx, time.Second))
}

func (s *side) setRates(ctx context.Context, op kadm.IncrementalOp, rate *string) error {
	return firstRefusal(s.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{
		{Op: op, Name: "leader.replication.throttled.rate", Value: rate},
		{Op: op, Name: "follower.replication.throttled.rate", Value: rate},
	}, 1, 2, 3))
}

func firstRefusal(replies kadm.AlterConfigsResponses, err error) error {
	for _, r := range replies {
		if r.Err != nil {
			return r.Err
		}
	}
	return err
}
