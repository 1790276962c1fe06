package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Timestamps that ListOffsets takes for the ends of a log.
const (
	AtEnd   = -1
	AtStart = -2
)

// listOffsets asks for each partition's offset at a timestamp. It leaves out
// the partitions that have no leader, or whose leader does not answer.
func (c *Client) listOffsets(ctx context.Context, l *Layout, ids []PartitionID, timestamp int64) map[PartitionID]int64 {
	led := slices.DeleteFunc(slices.Clone(ids), func(id PartitionID) bool { return l.Partitions[id] == nil || l.Partitions[id].Leader < 0 })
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
	offsets := make(map[PartitionID]int64)
	if len(led) == 0 {
		return offsets
	}
	resp, _ := req.RequestWith(ctx, c.Kafka) // A partial answer comes with an error.
	for _, t := range deref(resp).Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 {
				offsets[PartitionID{Topic: t.Topic, Partition: p.Partition}] = p.Offset
			}
		}
	}
	return offsets
}

// committedOffsets returns the partitions for which the group has an offset.
func (c *Client) committedOffsets(ctx context.Context, group string) (map[PartitionID]int64, error) {
	fetched, err := c.Admin.FetchOffsets(ctx, group)
	if err = errors.Join(err, fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("offsets of group '%s': %w", group, Explained(err))
	}
	offsets := make(map[PartitionID]int64)
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			offsets[PartitionID{Topic: o.Topic, Partition: o.Partition}] = o.At
		}
	})
	return offsets, nil
}
