package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

type (
	shareOffsetsTopic     = kmsg.DescribeShareGroupOffsetsResponseGroupTopic
	shareOffsetsPartition = kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition
)

func (c *call) describeShareGroupOffsets(req *kmsg.DescribeShareGroupOffsetsRequest) kmsg.Response {
	resp := &kmsg.DescribeShareGroupOffsetsResponse{}
	answered := seenSet[string]{}
	for _, asked := range req.Groups {
		if answered.seen(asked.GroupID) {
			continue
		}
		var summaries []share.Summary
		withCounts := status.WantsShareCounts(&asked)
		err := c.authorizeShareGroup(kmsg.ACLOperationDescribe, asked.GroupID)
		if err == nil {
			summaries, err = c.Groups.ShareOffsets(c.context(), asked.GroupID)
		}
		answer := kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: asked.GroupID}
		if answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err); err == nil && asked.Topics == nil {
			answer.Topics = c.allShareOffsets(summaries, withCounts)
		} else if err == nil {
			answer.Topics = c.namedShareOffsets(asked.Topics, summaries, withCounts)
		}
		resp.Groups = append(resp.Groups, answer)
	}
	return resp
}

// allShareOffsets leaves out the topics that the client may not see. The summaries are sorted.
func (c *call) allShareOffsets(summaries []share.Summary, withCounts bool) (topics []shareOffsetsTopic) {
	for _, s := range summaries {
		if len(topics) == 0 || topics[len(topics)-1].TopicID != s.Topic {
			t := c.image.TopicByID(s.Topic)
			if t == nil || !c.authorized(kmsg.ACLOperationDescribe, topicResource(t.Name)) {
				continue
			}
			topics = append(topics, shareOffsetsTopic{Topic: t.Name, TopicID: t.ID})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, describeShareOffset(s, withCounts))
	}
	return topics
}

func (c *call) namedShareOffsets(wanted []kmsg.DescribeShareGroupOffsetsRequestGroupTopic, summaries []share.Summary, withCounts bool) (topics []shareOffsetsTopic) {
	byKey := make(map[share.Key]share.Summary, len(summaries))
	for _, s := range summaries {
		byKey[s.Key] = s
	}
	for _, asked := range wanted {
		answer := shareOffsetsTopic{Topic: asked.Topic}
		err := c.authorize(kmsg.ACLOperationDescribe, topicResource(asked.Topic))
		if t := c.image.Topic(asked.Topic); t != nil && err == nil {
			answer.TopicID = t.ID
		}
		for _, index := range asked.Partitions {
			p := shareOffsetsPartition{Partition: index, StartOffset: -1, Lag: -1}
			if s, ok := byKey[share.Key{Topic: answer.TopicID, Partition: index}]; ok {
				p = describeShareOffset(s, withCounts)
			}
			p.ErrorCode, p.ErrorMessage = errcode.Fields(err)
			answer.Partitions = append(answer.Partitions, p)
		}
		topics = append(topics, answer)
	}
	return topics
}

func describeShareOffset(s share.Summary, withCounts bool) shareOffsetsPartition {
	p := shareOffsetsPartition{Partition: s.Partition, StartOffset: s.Start, LeaderEpoch: max(0, s.LeaderEpoch), Lag: s.Lag}
	if withCounts {
		status.ShareCounts{InFlight: s.InFlight, Redeliveries: s.Redeliveries, DeadLetters: s.DeadLetters}.AddTo(&p)
	}
	return p
}

func (c *call) alterShareGroupOffsets(req *kmsg.AlterShareGroupOffsetsRequest) kmsg.Response {
	resp := &kmsg.AlterShareGroupOffsetsResponse{}
	err := c.authorizeShareGroup(kmsg.ACLOperationRead, req.GroupID)
	if err == nil {
		_, err = c.internalTopic(c.Shares.Type())
	}
	if err == nil {
		starts := map[share.Key]int64{}
		for _, asked := range req.Topics {
			resp.Topics = append(resp.Topics, c.checkShareStarts(asked, starts))
		}
		err = c.Groups.AlterShareOffsets(c.context(), req.GroupID, starts)
	}
	if resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err); err != nil {
		resp.Topics = nil
	}
	return resp
}

// checkShareStarts adds to starts those that are valid, and answers for all.
func (c *call) checkShareStarts(asked kmsg.AlterShareGroupOffsetsRequestTopic, starts map[share.Key]int64) kmsg.AlterShareGroupOffsetsResponseTopic {
	answer := kmsg.AlterShareGroupOffsetsResponseTopic{Topic: asked.Topic}
	t, lookup := c.topic(named(asked.Topic), kmsg.ACLOperationRead)
	if lookup == nil {
		answer.TopicID = t.ID
	}
	for _, p := range asked.Partitions {
		err := lookup
		switch {
		case err != nil:
		case t.Partition(p.Partition) == nil:
			err = kerr.UnknownTopicOrPartition
		case p.StartOffset < share.Unset:
			err = errcode.New(kerr.InvalidRequest, "A start offset is 0 or more, or -1 for the group's share.auto.offset.reset.")
		default:
			starts[share.Key{Topic: t.ID, Partition: p.Partition}] = p.StartOffset
		}
		result := kmsg.AlterShareGroupOffsetsResponseTopicPartition{Partition: p.Partition}
		result.ErrorCode, result.ErrorMessage = errcode.Fields(err)
		answer.Partitions = append(answer.Partitions, result)
	}
	return answer
}

func (c *call) deleteShareGroupOffsets(req *kmsg.DeleteShareGroupOffsetsRequest) kmsg.Response {
	resp := &kmsg.DeleteShareGroupOffsetsResponse{}
	ids, lookups := make([][16]byte, len(req.Topics)), make([]error, len(req.Topics))
	var passed [][16]byte
	for i, asked := range req.Topics {
		t, err := c.topic(named(asked.Topic), kmsg.ACLOperationRead)
		if lookups[i] = err; err == nil {
			ids[i], passed = t.ID, append(passed, t.ID)
		}
	}
	var had map[[16]byte]bool
	err := c.authorizeShareGroup(kmsg.ACLOperationDelete, req.GroupID)
	if err == nil {
		had, err = c.Groups.DeleteShareOffsets(c.context(), req.GroupID, passed)
	}
	if resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err); err != nil {
		return resp
	}
	for i, asked := range req.Topics {
		answer := kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: asked.Topic}
		if had[ids[i]] {
			answer.TopicID = ids[i]
		} else {
			answer.ErrorCode, answer.ErrorMessage = errcode.Fields(cmp.Or(lookups[i], errcode.New(kerr.UnknownTopicOrPartition, "There is no offset information to delete.")))
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}
