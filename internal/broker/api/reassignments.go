package api

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) alterReassignments(req *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	resp, err := alterCluster[*kmsg.AlterPartitionAssignmentsResponse](c, req, req.TimeoutMillis)
	if err != nil {
		resp = kmsg.NewPtrAlterPartitionAssignmentsResponse()
		resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
	}
	return resp
}

// listReassignments answers from this node's image, not the controller's, so
// describing a topic still works when the controllers are down (KIP-455).
func (c *call) listReassignments(req *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	resp := kmsg.NewPtrListPartitionReassignmentsResponse()
	if err := c.authorize(kmsg.ACLOperationDescribe, clusterResource()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
		return resp
	}
	add := func(topic string, partitions iter.Seq2[int32, *metadata.Partition]) {
		answer := kmsg.ListPartitionReassignmentsResponseTopic{Topic: topic}
		for index, p := range partitions {
			if p != nil && p.Moving() {
				answer.Partitions = append(answer.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: index, Replicas: p.Replicas, AddingReplicas: p.Adding, RemovingReplicas: p.Removing,
				})
			}
		}
		if len(answer.Partitions) > 0 {
			resp.Topics = append(resp.Topics, answer)
		}
	}
	if req.Topics == nil {
		for t := range c.image.Topics() {
			add(t.Name, t.Partitions())
		}
	}
	for _, asked := range req.Topics {
		add(asked.Topic, pick(c.image.Topic(asked.Topic), asked.Partitions))
	}
	return resp
}

// pick yields the given partitions of a topic, with nil for unknown ones.
func pick(t *metadata.Topic, indexes []int32) iter.Seq2[int32, *metadata.Partition] {
	return func(yield func(int32, *metadata.Partition) bool) {
		for _, index := range indexes {
			if !yield(index, t.Partition(index)) {
				return
			}
		}
	}
}
