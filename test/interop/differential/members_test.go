//go:build interop

package differential

import "github.com/twmb/franz-go/pkg/kmsg"

// consumer is the only member of a group of the consumer protocol. With two, each
// broker would be free to split the partitions its own way.
type consumer struct {
	epoch int32
	owned []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func memberActions() []action {
	return []action{
		{(*script).consumerHeartbeat, changesState, 20},
		{(*script).describeConsumers, changesNothing, 4},
		{(*script).commitAsConsumer, changesState, 8},
		{(*script).fetchOffsets, changesNothing, 3},
		{(*script).deleteOffsets, changesState, 2},
		{(*script).describeGroups, changesNothing, 1},
		{(*script).deleteGroups, changesState, 1},
	}
}

func (s *script) consumerHeartbeat() kmsg.Request {
	group := s.group()
	c, assignor := s.consumers[group], "range"
	if group == s.prefix+"g" {
		assignor = "uniform"
	}
	request := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: s.version(0, 1), Group: mostly(s, group, group, ""), MemberID: "only",
		MemberEpoch: mostly(s, c.epoch, 0, -1, -1, -2, -3, c.epoch+1), RebalanceTimeoutMillis: mostly[int32](s, 600_000, -1),
		ServerAssignor: new(mostly(s, assignor, "unknown")), RackID: mostly(s, nil, new("rack"), new("")),
	}
	if topics := []string{s.topic(), s.topic()}; one(s, true, false, false, false) || c.epoch == 0 {
		request.SubscribedTopicNames = topics
	}
	if request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}; mostly(s, true, false) && request.MemberEpoch != 0 {
		request.Topics = append(request.Topics, c.owned...)
	}
	if request.MemberEpoch == 0 && request.RackID == nil { // Kafka would keep the rack from before a rejoin.
		request.RackID = new("rack")
	}
	return request
}

func (s *script) learnAssignment(request *kmsg.ConsumerGroupHeartbeatRequest, reply *kmsg.ConsumerGroupHeartbeatResponse) {
	if reply.ErrorCode != 0 {
		return
	}
	c := s.consumers[request.Group]
	if c.epoch = max(0, reply.MemberEpoch); reply.Assignment != nil || c.epoch == 0 {
		c.owned = nil
	}
	if reply.Assignment != nil {
		for _, t := range reply.Assignment.Topics {
			c.owned = append(c.owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
	s.consumers[request.Group] = c
	// Tidemark repeats an unchanged assignment with a new epoch, so compare what the member now owns.
	reply.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
	for _, t := range c.owned {
		reply.Assignment.Topics = append(reply.Assignment.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic(t))
	}
}

func (s *script) describeConsumers() kmsg.Request {
	return &kmsg.ConsumerGroupDescribeRequest{Version: s.version(0, 1), Groups: []string{s.group()}, IncludeAuthorizedOperations: mostly(s, false, true)}
}

func (s *script) commitAsConsumer() kmsg.Request {
	request := s.commit().(*kmsg.OffsetCommitRequest)
	epoch := s.consumers[request.Group].epoch
	m := mostly(s, member{"only", epoch}, member{"only", epoch - 1}, member{"only", epoch + 1}, member{"stranger", epoch}, member{"", -1})
	request.Version, request.MemberID, request.Generation = mostly(s, s.version(9, 10), 8), m.id, m.generation
	request.Topics[0].Partitions[0].Metadata = nil
	return request
}
