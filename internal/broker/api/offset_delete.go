package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) offsetDelete(req *kmsg.OffsetDeleteRequest) kmsg.Response {
	if err := c.authorize(kmsg.ACLOperationDelete, groupResource(req.Group)); err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: errcode.Of(err)}
	}
	resp := &kmsg.OffsetDeleteResponse{}
	var passed []kmsg.OffsetDeleteRequestTopic
	for _, asked := range req.Topics {
		t, lookup := c.topic(named(asked.Topic), kmsg.ACLOperationRead)
		if lookup == nil {
			passed = append(passed, asked)
		}
		answer := kmsg.OffsetDeleteResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			err := lookup
			if err == nil && t.Partition(p.Partition) == nil {
				err = kerr.UnknownTopicOrPartition
			}
			answer.Partitions = append(answer.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: errcode.Of(err)})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	inUse, err := c.Groups.DeleteOffsets(c.context(), req.Group, passed)
	if err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: errcode.Of(err)}
	}
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			if p.ErrorCode == 0 && inUse[t.Topic] {
				t.Partitions[i].ErrorCode = kerr.GroupSubscribedToTopic.Code
			}
		}
	}
	return resp
}
