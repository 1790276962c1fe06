package group

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group/streams"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

type describedStreams = kmsg.StreamsGroupDescribeResponseGroup

// DescribeStreams handles one group of StreamsGroupDescribe.
func (s *Service) DescribeStreams(ctx context.Context, client Client, id string) (kmsg.StreamsGroupDescribeResponseGroup, error) {
	if id == "" {
		return describedStreams{}, kerr.InvalidGroupID
	}
	return run(ctx, s, id, func(m *machine) (describedStreams, error) { return m.describeStreams(client, id) })
}

func (m *machine) describeStreams(client Client, id string) (out describedStreams, err error) {
	s, err := lookup[*streamsGroup](m, id, typeStreams)
	if err != nil {
		return out, err
	}
	for name := range s.topology.Topics() {
		if !client.MayDescribe(name) {
			return out, errcode.New(kerr.TopicAuthorizationFailed, "The group has topics that the client is not authorized to describe.")
		}
	}
	out.State, out.Epoch, out.AssignmentEpoch, out.AssignorName = s.stateName(), s.epoch, s.epoch, new(streams.AssignorName)
	if s.outdatedBy != "" {
		out.Epoch++
	}
	out.Topology = describeTopology(s.configure())
	for mem := range s.members.sorted() {
		out.Members = append(out.Members, mem.describe())
	}
	return out, nil
}

// describeTopology lists the subtopologies even while they cannot be sized, since
// Java's admin client fails on a group without them.
func describeTopology(c *streams.ConfiguredTopology) *kmsg.StreamsGroupDescribeResponseGroupTopology {
	out := &kmsg.StreamsGroupDescribeResponseGroupTopology{
		Epoch: c.Epoch, Subtopologies: []kmsg.StreamsGroupDescribeResponseGroupTopologySubtopology{},
	}
	for _, s := range c.Subtopologies {
		if c.Sized() {
			s.StateChangelogTopics, s.RepartitionSourceTopics = c.WithPartitions(s.StateChangelogTopics), c.WithPartitions(s.RepartitionSourceTopics)
		}
		out.Subtopologies = append(out.Subtopologies, kmsg.StreamsGroupDescribeResponseGroupTopologySubtopology{
			SubtopologyID: s.SubtopologyID, SourceTopics: s.SourceTopics, RepartitionSinkTopics: s.RepartitionSinkTopics,
			StateChangelogTopics: s.StateChangelogTopics, RepartitionSourceTopics: s.RepartitionSourceTopics,
		})
	}
	return out
}

func (mem *streamsMember) describe() kmsg.StreamsGroupDescribeResponseGroupMember {
	out := kmsg.StreamsGroupDescribeResponseGroupMember{
		MemberID: mem.id, MemberEpoch: mem.epoch, InstanceID: mem.instance, RackID: mem.rack,
		ClientID: mem.clientID, ClientHost: mem.host, TopologyEpoch: mem.topologyEpoch, ProcessID: mem.process,
		TaskOffsets: describeOffsets(mem.offsets), TaskEndOffsets: describeOffsets(mem.endOffsets),
		Assignment: describeTasks(mem.assigned), TargetAssignment: describeTasks(mem.target),
	}
	if e := mem.endpoint; e != nil {
		out.UserEndpoint = &kmsg.StreamsGroupDescribeResponseGroupMemberUserEndpoint{Host: e.Host, Port: e.Port}
	}
	for _, tag := range mem.tags {
		out.ClientTags = append(out.ClientTags, kmsg.StreamsGroupDescribeResponseGroupMemberClientTag{Key: tag.key, Value: tag.value})
	}
	return out
}

func describeTasks(tasks streams.Tasks) kmsg.StreamsAssignment {
	return kmsg.StreamsAssignment{
		ActiveTasks: tasks.List(streams.Active), StandbyTasks: tasks.List(streams.Standby), WarmupTasks: tasks.List(streams.Warmup),
	}
}

func describeOffsets(offsets map[streams.Task]int64) (list []kmsg.TaskOffset) {
	for task, offset := range offsets {
		list = append(list, kmsg.TaskOffset{SubtopologyID: task.Subtopology, Partition: task.Partition, Offset: offset})
	}
	slices.SortFunc(list, func(a, b kmsg.TaskOffset) int {
		return cmp.Or(cmp.Compare(a.SubtopologyID, b.SubtopologyID), cmp.Compare(a.Partition, b.Partition))
	})
	return list
}
