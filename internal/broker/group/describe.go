package group

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The member types of ConsumerGroupDescribe.
const (
	memberTypeClassic  = 0
	memberTypeConsumer = 1
)

func (m *machine) list() []kmsg.ListGroupsResponseGroup {
	groups := make([]kmsg.ListGroupsResponseGroup, 0, len(m.groups))
	for _, g := range m.groups {
		info := g.kind.info()
		groups = append(groups, kmsg.ListGroupsResponseGroup{
			Group: g.id, GroupType: info.typeName, ProtocolType: info.protocolType, GroupState: g.kind.stateName(),
		})
	}
	return groups
}

// describeClassic handles one group of DescribeGroups.
func (m *machine) describeClassic(id string) (out kmsg.DescribeGroupsResponseGroup, err error) {
	c, err := lookup[*classicGroup](m, id, typeClassic)
	if err != nil {
		return out, err
	}
	out.State, out.ProtocolType = c.state.String(), c.protocolType
	for mem := range c.members.sorted() {
		described := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: mem.id, InstanceID: mem.instance, ClientID: mem.client.ID, ClientHost: mem.client.Host,
		}
		if c.state == stateStable {
			out.Protocol = c.protocol
			described.ProtocolMetadata, described.MemberAssignment = mem.protocols.metadata(c.protocol), mem.assignment
		}
		out.Members = append(out.Members, described)
	}
	return out, nil
}

// describeConsumer handles one group of ConsumerGroupDescribe.
func (m *machine) describeConsumer(id string) (out kmsg.ConsumerGroupDescribeResponseGroup, err error) {
	c, err := lookup[*consumerGroup](m, id, typeConsumer)
	if err != nil {
		return out, err
	}
	out.State, out.Epoch, out.AssignmentEpoch, out.AssignorName = c.stateName(), c.epoch, c.epoch, c.assignor()
	if c.outdatedBy != "" {
		out.Epoch++
	}
	for mem := range c.members.sorted() {
		held := assignment{} // A member has a partition until it confirms giving it up.
		maps.Copy(held, mem.assigned)
		maps.Copy(held, mem.revoking)
		described := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: mem.id, InstanceID: mem.instance, RackID: mem.rack, MemberEpoch: mem.epoch,
			ClientID: mem.clientID, ClientHost: mem.host, MemberType: memberTypeConsumer,
			SubscribedTopics: mem.topics, SubscribedTopicRegex: new(mem.pattern),
			Assignment: m.describeAssignment(held), TargetAssignment: m.describeAssignment(mem.target),
		}
		if mem.usesClassicProtocol() {
			described.MemberType = memberTypeClassic
		}
		out.Members = append(out.Members, described)
	}
	return out, nil
}

func (m *machine) describeAssignment(a assignment) (out kmsg.Assignment) {
	for _, held := range a.byTopic() {
		if t, ok := m.topics.byID(held.topic); ok {
			out.TopicPartitions = append(out.TopicPartitions,
				kmsg.AssignmentTopicPartition{TopicID: t.id, Topic: t.name, Partitions: held.indexes})
		}
	}
	return out
}
