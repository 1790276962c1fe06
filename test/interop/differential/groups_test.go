//go:build interop

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// member is a group's only member. A second would make joins wait for the first.
type member struct {
	id         string
	generation int32
}

func (s *script) learn(request kmsg.Request, reply kmsg.Response) {
	switch reply := reply.(type) {
	case *kmsg.ProduceResponse:
		s.learnSequence(request.(*kmsg.ProduceRequest), reply)
	case *kmsg.InitProducerIDResponse:
		if reply.ErrorCode == 0 {
			s.producers[*request.(*kmsg.InitProducerIDRequest).TransactionalID] = producer{reply.ProducerID, reply.ProducerEpoch}
		}
	case *kmsg.EndTxnResponse:
		if reply.ErrorCode == 0 && reply.Version >= 5 {
			s.producers[request.(*kmsg.EndTxnRequest).TransactionalID] = producer{reply.ProducerID, reply.ProducerEpoch}
		}
	case *kmsg.ConsumerGroupHeartbeatResponse:
		s.learnAssignment(request.(*kmsg.ConsumerGroupHeartbeatRequest), reply)
	case *kmsg.JoinGroupResponse:
		if reply.ErrorCode == 0 || reply.ErrorCode == kerr.MemberIDRequired.Code {
			s.members[request.(*kmsg.JoinGroupRequest).Group] = member{reply.MemberID, reply.Generation}
		}
	case *kmsg.LeaveGroupResponse:
		if reply.ErrorCode == 0 && (len(reply.Members) == 0 || reply.Members[0].ErrorCode == 0) {
			delete(s.members, request.(*kmsg.LeaveGroupRequest).Group)
		}
	case *kmsg.DeleteGroupsResponse:
		if len(reply.Groups) > 0 && reply.Groups[0].ErrorCode == 0 {
			delete(s.members, reply.Groups[0].Group)
		}
	}
}

func (s *script) group() string { return s.prefix + mostly(s, "g", "h", "i") }

// sender returns a group and, mostly, its member.
func (s *script) sender() (string, member) {
	group := s.group()
	m := s.members[group]
	return group, mostly(s, m, member{"stranger", m.generation}, member{m.id, m.generation + 1}, member{m.id, m.generation - 1}, member{"", -1})
}

func (s *script) findCoordinator() kmsg.Request {
	group := mostly(s, s.group(), "")
	return &kmsg.FindCoordinatorRequest{Version: s.version(0, 6), CoordinatorKey: group, CoordinatorKeys: []string{group, s.group()}}
}

func (s *script) join() kmsg.Request {
	group := s.group()
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{s.topic()}}
	protocols := []kmsg.JoinGroupRequestProtocol{{Name: mostly(s, "range", "sticky"), Metadata: subscription.AppendTo(nil)}}
	request := &kmsg.JoinGroupRequest{
		Version: s.version(0, 9), Group: mostly(s, group, group, ""), MemberID: mostly(s, s.members[group].id, "stranger"),
		SessionTimeoutMillis: mostly[int32](s, 600_000, 1, 1<<30), RebalanceTimeoutMillis: 600_000,
		ProtocolType: mostly(s, "consumer", "connect", ""), Protocols: mostly(s, protocols, protocols, nil),
	}
	if s.members[group].id == "" { // Kafka would refuse it, and yet create the group.
		request.ProtocolType, request.Protocols = "consumer", protocols
	}
	return request
}

func (s *script) sync() kmsg.Request {
	group, m := s.sender()
	return &kmsg.SyncGroupRequest{
		Version: s.version(0, 5), Group: group, MemberID: m.id, Generation: m.generation,
		ProtocolType: mostly(s, new("consumer"), new("other"), nil), Protocol: mostly(s, new("range"), new("other"), nil),
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: mostly(s, m.id, "stranger"), MemberAssignment: []byte("share")}},
	}
}

func (s *script) heartbeat() kmsg.Request {
	group, m := s.sender()
	return &kmsg.HeartbeatRequest{Version: s.version(0, 4), Group: mostly(s, group, ""), MemberID: m.id, Generation: m.generation}
}

func (s *script) leave() kmsg.Request {
	group, m := s.sender()
	if s.members[group].generation < 0 { // It has only been given an id. Kafka would keep an empty group.
		m.id = "stranger"
	}
	return &kmsg.LeaveGroupRequest{Version: s.version(0, 5), Group: group, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}}
}

func (s *script) commit() kmsg.Request {
	group, m := s.sender()
	m, topic := one(s, m, m, member{"", -1}), s.topic()
	metadata := mostly(s, new("note"), nil, new(strings.Repeat("m", 4097)))
	if m.generation < 0 { // Kafka would refuse it, and yet create the group.
		metadata = nil
	}
	return &kmsg.OffsetCommitRequest{
		Version: s.version(2, 10), Group: group, MemberID: m.id, Generation: m.generation, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic, TopicID: s.topicID(topic), Partitions: []kmsg.OffsetCommitRequestTopicPartition{{
			Partition: s.partition(), Offset: s.offset(), LeaderEpoch: s.leaderEpoch(), Metadata: metadata,
		}}}},
	}
}

func (s *script) fetchOffsets() kmsg.Request {
	group, topic, partitions := s.group(), s.topic(), []int32{0, max(1, s.partition())}
	request := &kmsg.OffsetFetchRequest{
		Version: s.version(1, 10), Group: group, RequireStable: one(s, true, false),
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}},
	}
	if one(s, true, false) || request.Version < 2 {
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: partitions}}
		request.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: topic, TopicID: s.topicID(topic), Partitions: partitions}}
	}
	return request
}

func (s *script) deleteOffsets() kmsg.Request {
	return &kmsg.OffsetDeleteRequest{Group: mostly(s, s.group(), ""), Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: s.topic(), Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: s.partition()}}},
	}}
}

func (s *script) describeGroups() kmsg.Request {
	return &kmsg.DescribeGroupsRequest{Version: s.version(0, 6), Groups: []string{s.group()}, IncludeAuthorizedOperations: mostly(s, false, true)}
}

func (s *script) deleteGroups() kmsg.Request {
	return &kmsg.DeleteGroupsRequest{Version: s.version(0, 2), Groups: []string{s.group()}}
}
