package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
)

func (c *call) describeProducers(req *kmsg.DescribeProducersRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeProducersResponse()
	answered := seenSet[partitionRef]{}
	for _, t := range req.Topics {
		topic := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			at := partitionRef{named(t.Topic), index}
			if answered.seen(at) {
				continue
			}
			var producers []storage.Producer
			_, p, err := c.partition(at, kmsg.ACLOperationRead)
			if err == nil {
				producers, err = p.Producers()
			}
			answer := kmsg.DescribeProducersResponseTopicPartition{Partition: index}
			answer.ErrorCode, answer.ErrorMessage = errcode.Fields(explainUnknown(named(t.Topic), err))
			for _, producer := range producers {
				answer.ActiveProducers = append(answer.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
					ProducerID: producer.ID, ProducerEpoch: int32(producer.Epoch), LastSequence: producer.LastSequence,
					LastTimestamp: producer.LastTimestamp, CoordinatorEpoch: producer.CoordinatorEpoch,
					CurrentTxnStartOffset: producer.TxnStart,
				})
			}
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
