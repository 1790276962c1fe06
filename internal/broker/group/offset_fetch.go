package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fetchOffsets handles one group of an OffsetFetch, whose topics have names.
// With stable set, a partition that an open transaction may move is an error (KIP-447).
func (m *machine) fetchOffsets(req *kmsg.OffsetFetchRequestGroup, stable bool) ([]kmsg.OffsetFetchResponseGroupTopic, error) {
	g := m.groups[req.Group]
	if g == nil {
		g = m.newGroup(req.Group)
	}
	if err := g.kind.checkFetch(req); err != nil {
		return nil, err
	}
	wanted := req.Topics
	if wanted == nil {
		wanted = m.committedPartitions(g)
	}
	topics := make([]kmsg.OffsetFetchResponseGroupTopic, len(wanted))
	for i, t := range wanted {
		partitions := make([]kmsg.OffsetFetchResponseGroupTopicPartition, len(t.Partitions))
		for k, index := range t.Partitions {
			partitions[k] = NoOffset(index, 0)
			if stable && g.unstable(t.Topic, index) {
				partitions[k].ErrorCode = kerr.UnstableOffsetCommit.Code
			} else if o, ok := g.offsets[t.Topic][index]; ok && !m.topicDeleted(t.Topic, &o) {
				partitions[k].Offset, partitions[k].LeaderEpoch, *partitions[k].Metadata = o.offset, o.leaderEpoch, o.metadata
			}
		}
		topics[i] = kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: partitions}
	}
	return topics, nil
}

func (*classicGroup) checkFetch(*kmsg.OffsetFetchRequestGroup) error { return nil }

func (c *consumerGroup) checkFetch(req *kmsg.OffsetFetchRequestGroup) error {
	if req.MemberID == nil && req.MemberEpoch < 0 {
		return nil // An admin client is asking.
	}
	mem, err := c.members.find(deref(req.MemberID), nil)
	if err == nil && mem.epoch != req.MemberEpoch {
		return mem.staleEpoch()
	}
	return err
}

// NoOffset is OffsetFetch's answer for a partition that has no offset to show.
func NoOffset(index int32, code int16) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: index, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code}
}

func (m *machine) committedPartitions(g *group) []kmsg.OffsetFetchRequestGroupTopic {
	var topics []kmsg.OffsetFetchRequestGroupTopic
	for _, name := range slices.Sorted(maps.Keys(g.offsets)) {
		var indexes []int32
		for index, o := range g.offsets[name] {
			if !m.topicDeleted(name, &o) {
				indexes = append(indexes, index)
			}
		}
		if t, _ := m.topics.byName(name); len(indexes) > 0 {
			slices.Sort(indexes)
			topics = append(topics, kmsg.OffsetFetchRequestGroupTopic{Topic: name, TopicID: t.id, Partitions: indexes})
		}
	}
	return topics
}
