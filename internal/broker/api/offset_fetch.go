package api

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) offsetFetch(req *kmsg.OffsetFetchRequest) kmsg.Response {
	if req.Version < 8 {
		return c.offsetFetchOfOne(req)
	}
	resp := &kmsg.OffsetFetchResponse{}
	answered, whole := seenSet[groupPartition]{}, seenSet[string]{}
	for _, asked := range req.Groups {
		if asked.Topics == nil && whole.seen(asked.Group) {
			continue
		}
		topics, err := c.fetchGroupOffsets(asked, req.RequireStable, answered)
		resp.Groups = append(resp.Groups, kmsg.OffsetFetchResponseGroup{Group: asked.Group, Topics: topics, ErrorCode: errcode.Of(err)})
	}
	return resp
}

// offsetFetchOfOne serves the versions that have only one group.
func (c *call) offsetFetchOfOne(req *kmsg.OffsetFetchRequest) kmsg.Response {
	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group, MemberEpoch: -1}
	if req.Topics != nil || req.Version < 2 {
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	topics, err := c.fetchGroupOffsets(asked, req.RequireStable, seenSet[groupPartition]{})
	if err != nil && req.Version < 2 { // it has no error field of its own
		for _, t := range asked.Topics {
			topics = append(topics, noOffsets(t, err))
		}
	}
	resp := &kmsg.OffsetFetchResponse{ErrorCode: errcode.Of(err)}
	for _, t := range topics {
		answer := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

type groupPartition struct {
	group string
	at    partitionRef
}

// fetchGroupOffsets leaves out the partitions that the request has had answered.
func (c *call) fetchGroupOffsets(asked kmsg.OffsetFetchRequestGroup, stable bool, answered seenSet[groupPartition]) ([]kmsg.OffsetFetchResponseGroupTopic, error) {
	if err := c.authorize(kmsg.ACLOperationDescribe, groupResource(asked.Group)); err != nil {
		return nil, err
	}
	if asked.Topics == nil {
		topics, err := c.Groups.Fetch(c.context(), &asked, stable)
		return slices.DeleteFunc(topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool {
			return !c.authorized(kmsg.ACLOperationDescribe, topicResource(t.Topic))
		}), err
	}
	var refused []kmsg.OffsetFetchResponseGroupTopic
	passed := make([]kmsg.OffsetFetchRequestGroupTopic, 0, len(asked.Topics))
	for _, want := range asked.Topics {
		want.Partitions = slices.DeleteFunc(want.Partitions, func(index int32) bool {
			return answered.seen(groupPartition{asked.Group, partitionRef{topicRef{want.Topic, want.TopicID}, index}})
		})
		t, err := c.offsetTopic(want.Topic, want.TopicID, c.req.Version >= 10, kmsg.ACLOperationDescribe)
		if t != nil {
			want.Topic = t.Name
		}
		if err == nil || errors.Is(err, kerr.UnknownTopicOrPartition) {
			passed = append(passed, want)
		} else {
			refused = append(refused, noOffsets(want, err))
		}
	}
	asked.Topics = passed
	topics, err := c.Groups.Fetch(c.context(), &asked, stable)
	if err != nil {
		return nil, err
	}
	return append(topics, refused...), nil
}

func noOffsets(t kmsg.OffsetFetchRequestGroupTopic, err error) kmsg.OffsetFetchResponseGroupTopic {
	answer := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID}
	for _, index := range t.Partitions {
		answer.Partitions = append(answer.Partitions, group.NoOffset(index, errcode.Of(err)))
	}
	return answer
}
