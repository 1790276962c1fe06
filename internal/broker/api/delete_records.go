package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// parallelDeletions bounds the partitions of one request that await their
// followers at the same time.
const parallelDeletions = 64

func (c *call) deleteRecords(req *kmsg.DeleteRecordsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(c.context(), c.timeout(req.TimeoutMillis))
	defer cancel()
	var deletions errgroup.Group
	deletions.SetLimit(parallelDeletions)
	resp := kmsg.NewPtrDeleteRecordsResponse()
	for _, t := range req.Topics {
		answers := make([]kmsg.DeleteRecordsResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: answers})
		for i, asked := range t.Partitions {
			answer := &answers[i]
			answer.Partition, answer.LowWatermark = asked.Partition, -1
			topic, p, err := c.partition(partitionRef{named(t.Topic), asked.Partition}, kmsg.ACLOperationDelete)
			if topic != nil && topic.Internal() {
				err = kerr.InvalidTopicException
			}
			if err != nil {
				answer.ErrorCode = errcode.Of(err)
				continue
			}
			deletions.Go(func() error {
				low, err := p.DeleteRecords(ctx, asked.Offset)
				if answer.ErrorCode = errcode.Of(err); err == nil {
					answer.LowWatermark = low
				}
				return nil
			})
		}
	}
	_ = deletions.Wait() // each failure is in its answer
	return resp
}
