package api

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// describeTopicPartitions is Metadata in pages, with the eligible leader replicas (KIP-966).
func (c *call) describeTopicPartitions(req *kmsg.DescribeTopicPartitionsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeTopicPartitionsResponse()
	var cursor kmsg.DescribeTopicPartitionsRequestCursor
	if req.Cursor != nil {
		cursor = *req.Cursor
	}
	atCursor := func(t kmsg.DescribeTopicPartitionsRequestTopic) bool { return t.Topic == cursor.Topic }
	badCursor := cursor.Partition < 0 || (req.Cursor != nil && len(req.Topics) > 0 && !slices.ContainsFunc(req.Topics, atCursor))
	first := cursor.Topic
	if badCursor {
		first = "" // Every topic gets the error.
	}
	room := int32(max(1, min(int(req.ResponsePartitionLimit), c.config.Network.DescribePartitions)))
	for name := range c.topicsToDescribe(req, first) {
		t, err := c.topic(named(name), kmsg.ACLOperationDescribe)
		var from int32
		switch {
		case badCursor:
			err = kerr.InvalidRequest
		case name < cursor.Topic:
			continue
		case name == cursor.Topic:
			from = cursor.Partition
		}
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		if err != nil {
			answer := kmsg.NewDescribeTopicPartitionsResponseTopic()
			answer.Topic, answer.ErrorCode = &name, errcode.Of(explainUnknown(named(name), err))
			answer.AuthorizedOperations = c.missingTopicOperations(!badCursor, name)
			resp.Topics = append(resp.Topics, answer)
			continue
		}
		count := max(0, min(room, t.NumPartitions()-from))
		resp.Topics = append(resp.Topics, c.topicPage(t, from, from+count))
		if room -= count; from+count < t.NumPartitions() {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: from + count}
			break
		}
	}
	return resp
}

// topicsToDescribe yields, in order, the names asked for, or else all from first on that
// the client may see.
func (c *call) topicsToDescribe(req *kmsg.DescribeTopicPartitionsRequest, first string) iter.Seq[string] {
	var names []string
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	if len(names) > 0 {
		slices.Sort(names)
		return slices.Values(slices.Compact(names))
	}
	return func(yield func(string) bool) {
		for t := range c.image.TopicsFrom(first) {
			if c.authorized(kmsg.ACLOperationDescribe, topicResource(t.Name)) && !yield(t.Name) {
				return
			}
		}
	}
}

func (c *call) topicPage(t *metadata.Topic, from, to int32) kmsg.DescribeTopicPartitionsResponseTopic {
	page := kmsg.DescribeTopicPartitionsResponseTopic{
		Topic: &t.Name, TopicID: t.ID, IsInternal: t.Internal(),
		AuthorizedOperations: c.operations(true, topicResource(t.Name)),
	}
	for index := from; index < to; index++ {
		p := t.Partition(index)
		leader, _ := c.reachableLeader(p) // Kafka reports no error here, only the missing leader.
		page.Partitions = append(page.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: index, LeaderID: leader, LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, ISR: p.ISR,
			// These two are nullable, and null would mean that the feature is off.
			EligibleLeaderReplicas: append([]int32{}, p.ELR...),
			LastKnownELR:           append([]int32{}, p.LastKnownELR...),
			OfflineReplicas:        c.offlineReplicas(p),
		})
	}
	return page
}
