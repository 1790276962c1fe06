package group

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	listOffsetsVersion = 7
	listOffsetsTimeout = 10 * time.Second
	// partitionsAtOnce keeps a request far below tidemark.max.request.partitions.
	partitionsAtOnce = 10_000
)

// finishExpiry finds the log starts that expireOffsets needs, and runs it again with
// them. An offset whose leader does not answer stays until the next check.
func (s *Service) finishExpiry(shard *coordinator.Shard[*machine], m *machine) {
	needLogStart, interval := m.needLogStart, m.config.OffsetsRetentionCheck
	if m.needLogStart = nil; len(needLogStart) == 0 {
		return
	}
	shard.Go(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, max(interval, listOffsetsTimeout))
		defer cancel()
		image, starts := s.topics.Load().image, map[partition]int64{}
		for leader, requests := range startRequests(image, s.id, needLogStart) {
			s.listStarts(ctx, image, leader, requests, starts)
		}
		// If the shard is gone, its successor expires them.
		_ = shard.Run(func(m *machine) error { m.expireOffsets(starts); return nil })
	})
}

// startRequests returns, by leader, the requests for where these partitions start.
func startRequests(image *metadata.Image, self int32, partitions map[partition]struct{}) map[int32][]*kmsg.ListOffsetsRequest {
	requests := map[int32][]*kmsg.ListOffsetsRequest{}
	for p := range partitions {
		t := image.TopicByID(p.topic)
		if t == nil || t.Partition(p.index) == nil {
			continue
		}
		state := t.Partition(p.index)
		list := requests[state.Leader]
		if len(list) == 0 || len(list[len(list)-1].Topics) == partitionsAtOnce {
			list = append(list, &kmsg.ListOffsetsRequest{Version: listOffsetsVersion, ReplicaID: self})
			requests[state.Leader] = list
		}
		req := list[len(list)-1]
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: t.Name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
			{Partition: p.index, CurrentLeaderEpoch: state.LeaderEpoch, Timestamp: replica.Earliest},
		}})
	}
	return requests
}

// listStarts adds to starts what one leader answers.
func (s *Service) listStarts(ctx context.Context, image *metadata.Image, leader int32, requests []*kmsg.ListOffsetsRequest, starts map[partition]int64) {
	broker := image.Broker(leader)
	if broker == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, listOffsetsTimeout)
	defer cancel()
	client, err := s.dialer.On(broker.InterBrokerListener).Dial(ctx, broker.InternalAddress())
	if err != nil {
		return
	}
	defer client.Close()
	for _, req := range requests {
		reply, err := client.Do(ctx, req)
		resp, ok := reply.(*kmsg.ListOffsetsResponse)
		if err != nil || !ok {
			return
		}
		for _, answer := range resp.Topics {
			for _, p := range answer.Partitions {
				if t := image.Topic(answer.Topic); t != nil && p.ErrorCode == 0 {
					starts[partition{t.ID, p.Partition}] = p.Offset
				}
			}
		}
	}
}
