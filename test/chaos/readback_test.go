//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/test/checker"
)

// readBack returns every copy of every partition, each from the broker that
// holds it. It fails while they end at different offsets or a transaction is open.
func readBack(ctx context.Context, client *kgo.Client) (map[checker.Partition][]checker.Copy, error) {
	metadata, err := kadm.NewClient(client).Metadata(ctx, logTopic, tableTopic, bankTopic)
	if err := errors.Join(err, metadata.Topics.Error()); err != nil {
		return nil, err
	}
	logs := map[checker.Partition][]checker.Copy{}
	for _, topic := range metadata.Topics {
		for _, p := range topic.Partitions {
			reader := copyReader{client: client, topicID: topic.ID, index: p.Partition, end: -1}
			partition := checker.Partition{Topic: topic.Topic, Index: p.Partition}
			followers := slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return id == p.Leader })
			for _, broker := range append([]int32{p.Leader}, followers...) {
				c := checker.Copy{Broker: broker}
				if c.Entries, err = reader.read(ctx, broker, checker.Uncommitted); err == nil && topic.Topic == bankTopic {
					c.Committed, err = reader.read(ctx, broker, checker.Committed)
				}
				if err != nil {
					return nil, fmt.Errorf("%v on broker %d: %w", partition, broker, err)
				}
				logs[partition] = append(logs[partition], c)
			}
		}
	}
	return logs, nil
}

// copyReader reads the copies of one partition.
type copyReader struct {
	client  *kgo.Client
	topicID [16]byte
	index   int32
	end     int64 // that of the first copy
}

func (c *copyReader) read(ctx context.Context, broker int32, isolation checker.Isolation) (entries []checker.Entry, err error) {
	for from := int64(0); ; {
		answer, err := c.fetch(ctx, broker, isolation, from)
		if err != nil {
			return nil, err
		}
		if c.end < 0 {
			c.end = answer.HighWatermark
		}
		if answer.HighWatermark != c.end || answer.LastStableOffset != c.end {
			return nil, fmt.Errorf("the high watermark is %d and the last stable offset %d, not %d", answer.HighWatermark, answer.LastStableOffset, c.end)
		}
		got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: isolationLevel(isolation)},
			answer, kgo.DefaultDecompressor(), nil)
		if entries = append(entries, entriesOf(got.Records)...); got.Err != nil || next >= c.end {
			return entries, got.Err
		}
		if next == from {
			return nil, fmt.Errorf("nothing can be read from offset %d, below the end at %d", from, c.end)
		}
		from = next
	}
}

func (c *copyReader) fetch(ctx context.Context, broker int32, isolation checker.Isolation, from int64) (*kmsg.FetchResponseTopicPartition, error) {
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = c.index, from, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{TopicID: c.topicID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	if isolation == checker.Committed {
		request.IsolationLevel = 1
	}
	reply, err := request.RequestWith(ctx, c.client.Broker(int(broker)))
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	answer := &reply.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}
