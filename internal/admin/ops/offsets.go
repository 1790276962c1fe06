package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

// Timestamps that ListOffsets takes for the ends of a log.
const (
	AtEnd   = -1
	AtStart = -2
)

// listOffsets asks for each partition's offset at a timestamp. It leaves out
// the partitions that have no leader, or whose leader does not answer.
func (c *Client) listOffsets(ctx context.Context, view *cluster.View, ids []cluster.PartitionID, timestamp int64) map[cluster.PartitionID]int64 {
	led := slices.DeleteFunc(slices.Clone(ids), func(id cluster.PartitionID) bool { return view.Partition(id) == nil || view.Partition(id).Leader < 0 })
	req := kmsg.NewPtrListOffsetsRequest()
	req.TimeoutMillis = c.TimeoutMillis()
	for _, t := range ByTopic(led).Sorted() {
		topic := kmsg.ListOffsetsRequestTopic{Topic: t.Topic}
		for _, number := range t.Partitions {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = number, timestamp
			topic.Partitions = append(topic.Partitions, p)
		}
		req.Topics = append(req.Topics, topic)
	}
	offsets := make(map[cluster.PartitionID]int64)
	if len(led) == 0 {
		return offsets
	}
	resp, _ := req.RequestWith(ctx, c.Kafka) // A partial answer comes with an error.
	for _, t := range deref(resp).Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 {
				offsets[partitionID(t.Topic, p.Partition)] = p.Offset
			}
		}
	}
	return offsets
}

// committedOffsets returns the partitions for which the group has an offset.
func (c *Client) committedOffsets(ctx context.Context, group string) (map[cluster.PartitionID]int64, error) {
	fetched, err := c.Admin.FetchOffsets(ctx, group)
	if err = errors.Join(err, fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("offsets of group '%s': %w", group, WithHint(err))
	}
	offsets := make(map[cluster.PartitionID]int64)
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			offsets[partitionID(o.Topic, o.Partition)] = o.At
		}
	})
	return offsets, nil
}
