package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// offsetForLeaderEpoch lets a consumer find out whether what it has read
// survived an election (KIP-320).
func (c *call) offsetForLeaderEpoch(req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, t := range req.Topics {
		topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
		for _, asked := range t.Partitions {
			var found replica.EpochEnd
			_, p, err := c.partition(partitionRef{named(t.Topic), asked.Partition}, kmsg.ACLOperationDescribe)
			if err == nil {
				found, err = p.EndOfEpoch(asked.CurrentLeaderEpoch, asked.LeaderEpoch)
			}
			if err != nil {
				found = replica.EpochEnd{Epoch: -1, End: -1}
			}
			topic.Partitions = append(topic.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				ErrorCode: errcode.Of(err), Partition: asked.Partition, LeaderEpoch: found.Epoch, EndOffset: found.End,
			})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
