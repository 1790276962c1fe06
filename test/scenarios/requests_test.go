package scenarios

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// This file sends single requests to single brokers, for the steps of a scenario
// that a client's routing and retries would hide.

func (s *scenario) dial(broker int32) *wire.Client {
	s.t.Helper()
	conn, err := s.dialer().Dial(s.ctx, s.Addrs()[broker-1])
	testkit.Check(s.t, err)
	s.t.Cleanup(conn.Close)
	return conn
}

func ask[Resp kmsg.Response](s *scenario, broker int32, req kmsg.Request) Resp {
	s.t.Helper()
	conn := s.dial(broker)
	defer conn.Close()
	resp, err := conn.Do(s.ctx, req)
	testkit.Check(s.t, err)
	return resp.(Resp)
}

// create makes a topic of one partition on these brokers, of which the first
// leads, and waits until all of them know it.
func (s *scenario) create(topic string, replicas []int32, settings ...string) {
	s.t.Helper()
	asked := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}}
	for name, value := range testkit.TopicSettings(settings...) {
		asked.Configs = append(asked.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	req := &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{asked}}
	testkit.Check(s.t, kerr.ErrorForCode(ask[*kmsg.CreateTopicsResponse](s, replicas[0], req).Topics[0].ErrorCode))
	for _, id := range replicas {
		s.awaitLeader(id, topic, replicas[0])
	}
}

// unknownTopic is the leader in the view of a broker that lacks the topic.
const unknownTopic = -2

// view returns what one broker knows of partition 0.
func (s *scenario) view(broker int32, topic string) kmsg.DescribeTopicPartitionsResponseTopicPartition {
	s.t.Helper()
	req := &kmsg.DescribeTopicPartitionsRequest{
		Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: topic}}, ResponsePartitionLimit: 1,
	}
	partitions := ask[*kmsg.DescribeTopicPartitionsResponse](s, broker, req).Topics[0].Partitions
	if len(partitions) == 0 {
		return kmsg.DescribeTopicPartitionsResponseTopicPartition{LeaderID: unknownTopic}
	}
	return partitions[0]
}

func (s *scenario) awaitLeader(observer int32, topic string, want int32) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error { return differs("leader of "+topic, []int32{s.view(observer, topic).LeaderID}, want) })
}

// awaitISR waits until the observer sees these brokers, given in order, in sync.
func (s *scenario) awaitISR(observer int32, topic string, want ...int32) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		return differs("ISR of "+topic, slices.Sorted(slices.Values(s.view(observer, topic).ISR)), want...)
	})
}

// replica returns the state of one broker's copy of partition 0.
func (s *scenario) replica(broker int32, topic string) status.Replica {
	s.t.Helper()
	conn := s.dial(broker)
	defer conn.Close()
	view, err := status.Ask(s.ctx, conn, status.Request{Replicas: true})
	testkit.Check(s.t, err)
	for _, r := range view.Replicas {
		if r.Topic == topic && r.Partition == 0 {
			return r
		}
	}
	return status.Replica{}
}

func batchOf(producer *batch.Producer, values ...string) []byte {
	builder := batch.Builder{Producer: producer}
	for _, value := range values {
		builder.Add(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	}
	return builder.Build()
}

func produceRequest(topic string, acks int16, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 12, Acks: acks, TimeoutMillis: int32(scenarioTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}}
}

// produced is a broker's answer to one batch.
type produced struct {
	offset int64
	err    error
}

// send starts one write to partition 0. The channel delivers its outcome.
func (s *scenario) send(broker int32, topic string, acks int16, records []byte) <-chan produced {
	s.t.Helper()
	conn, outcome := s.dial(broker), make(chan produced, 1)
	go func() {
		defer conn.Close()
		outcome <- deliver(s.ctx, conn, produceRequest(topic, acks, records))
	}()
	return outcome
}

func deliver(ctx context.Context, conn *wire.Client, req *kmsg.ProduceRequest) produced {
	resp, err := conn.Do(ctx, req)
	if err != nil {
		return produced{-1, err}
	}
	answer := resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	return produced{answer.BaseOffset, kerr.ErrorForCode(answer.ErrorCode)}
}

// put writes each value once, and fails if the broker refuses.
func (s *scenario) put(broker int32, topic string, acks int16, values ...string) {
	s.t.Helper()
	for _, value := range values {
		testkit.Check(s.t, (<-s.send(broker, topic, acks, batchOf(nil, value))).err)
	}
}

// visible returns all that a broker lets a consumer see of partition 0 just now.
func (s *scenario) visible(broker int32, topic string) (values []string) {
	s.t.Helper()
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.PartitionMaxBytes = 1 << 20
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID = 12, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	answer := ask[*kmsg.FetchResponse](s, broker, req).Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return []string{fmt.Sprint(err)}
	}
	for data := answer.RecordBatches; len(data) > 0; {
		b, rest, err := batch.Next(data)
		testkit.Check(s.t, err)
		for r, err := range b.Records() {
			testkit.Check(s.t, err)
			values = append(values, string(r.Value))
		}
		data = rest
	}
	return values
}

func (s *scenario) awaitVisible(broker int32, topic string, want ...string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error { return differs("visible in "+topic, s.visible(broker, topic), want...) })
}
