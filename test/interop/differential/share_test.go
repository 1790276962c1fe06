//go:build interop

package differential

import (
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// shareState is what a script knows of its share groups.
type shareState struct {
	epochs        map[string]int32    // of each group's only member
	subscriptions map[string][]string // likewise
	sessions      map[string]int32    // each member's next epoch
	next          int64               // after the last offset that was acquired
}

// shareGroupActions go to the group coordinator.
func shareGroupActions() []action {
	return []action{
		{(*script).shareHeartbeat, changesShareGroup, 12},
		{(*script).describeShareGroups, changesNothing, 4},
		{(*script).describeShareOffsets, changesNothing, 5},
		{(*script).alterShareOffsets, changesState, 4},
		{(*script).deleteShareOffsets, changesState, 2},
		{(*script).deleteGroups, changesState, 1},
		{(*script).describeGroups, changesNothing, 1},
		{(*script).fetchOffsets, changesNothing, 1},
		{(*script).alterGroupConfigs, changesMetadata, 2},
		{(*script).describeGroupConfigs, changesNothing, 2},
	}
}

func (s *script) shareHeartbeat() kmsg.Request {
	group := s.group()
	epoch := s.share.epochs[group]
	request := &kmsg.ShareGroupHeartbeatRequest{
		Version: 1, GroupID: mostly(s, group, group, ""), MemberID: mostly(s, "only", "only", ""),
		MemberEpoch: mostly(s, one(s, epoch, epoch, -1), 0, -2, 1000), RackID: mostly(s, new("rack"), new("")),
	}
	if topics := mostly(s, []string{s.topic(), s.topic()}, nil); one(s, true, false, false) || epoch == 0 {
		request.SubscribedTopicNames = topics
	}
	return request
}

// settleShareGroup sends heartbeats until the member has every partition that it subscribes
// to, and returns that reply. Brokers differ in how many heartbeats and epochs that takes.
func (s *script) settleShareGroup(request *kmsg.ShareGroupHeartbeatRequest, reply *kmsg.ShareGroupHeartbeatResponse) kmsg.Response {
	if reply.ErrorCode != 0 {
		return reply
	}
	if s.share.epochs[request.GroupID] = max(0, reply.MemberEpoch); reply.MemberEpoch < 0 {
		return reply
	}
	if request.SubscribedTopicNames != nil {
		s.share.subscriptions[request.GroupID] = slices.Compact(slices.Sorted(slices.Values(request.SubscribedTopicNames)))
	}
	again := *request
	again.SubscribedTopicNames = s.share.subscriptions[request.GroupID]
	all, err := s.broker.do(&kmsg.MetadataRequest{Version: 12})
	testkit.Check(s.t, err)
	wanted := map[[16]byte]int{}
	for _, t := range all.(*kmsg.MetadataResponse).Topics {
		if slices.Contains(again.SubscribedTopicNames, *t.Topic) {
			wanted[t.TopicID] = len(t.Partitions)
		}
	}
	testkit.Eventually(s.t, func() error {
		again.MemberEpoch = reply.MemberEpoch
		next, err := s.broker.do(&again)
		testkit.Check(s.t, err)
		reply = next.(*kmsg.ShareGroupHeartbeatResponse)
		got := map[[16]byte]int{}
		testkit.Check(s.t, kerr.ErrorForCode(reply.ErrorCode))
		for _, t := range reply.Assignment.TopicPartitions {
			got[t.TopicID] = len(t.Partitions)
		}
		if !maps.Equal(got, wanted) {
			return errors.New("the member does not have its topics")
		}
		return nil
	})
	s.share.epochs[request.GroupID] = reply.MemberEpoch
	return reply
}

func (s *script) describeShareGroups() kmsg.Request {
	return &kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{mostly(s, s.group(), "")}, IncludeAuthorizedOperations: one(s, true, false)}
}

func (s *script) describeShareOffsets() kmsg.Request {
	named := []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{{Topic: s.topic(), Partitions: []int32{0}}}
	return &kmsg.DescribeShareGroupOffsetsRequest{Version: s.version(0, 1), Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{
		{GroupID: s.group(), Topics: one(s, named, nil)},
	}}
}

func (s *script) alterShareOffsets() kmsg.Request {
	return &kmsg.AlterShareGroupOffsetsRequest{GroupID: mostly(s, s.group(), ""), Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{
		{Topic: s.topic(), Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{}}},
	}}
}

func (s *script) deleteShareOffsets() kmsg.Request {
	return &kmsg.DeleteShareGroupOffsetsRequest{GroupID: mostly(s, s.group(), ""), Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: s.topic()}}}
}

func (s *script) groupSetting() (key string, value *string) {
	setting := one(s,
		[]string{"share.auto.offset.reset", "earliest", "by_duration:PT1H", "by_duration:1h", "none"},
		[]string{"share.isolation.level", "read_committed", "committed"},
		[]string{"share.delivery.count.limit", "3", "1", "11", "three"},
		[]string{"share.record.lock.duration.ms", "20000", "14999", "60001"},
		[]string{"share.renew.acknowledge.enable", "false", "no"},
		[]string{"streams.num.standby.replicas", "2", "3"},
		[]string{"errors.deadletterqueue.topic.name", "dlq.jobs", "__dlq"},
		[]string{"share.unknown", "1"})
	return setting[0], new(one(s, setting[1:]...))
}

func (s *script) alterGroupConfigs() kmsg.Request {
	key, value := s.groupSetting()
	return &kmsg.IncrementalAlterConfigsRequest{Version: s.version(0, 1), Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: s.group(),
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Op: mostly[kmsg.IncrementalAlterConfigOp](s, 0, 1, 2), Value: value}},
	}}}
}

func (s *script) describeGroupConfigs() kmsg.Request {
	key, _ := s.groupSetting()
	return &kmsg.DescribeConfigsRequest{Version: s.version(1, 4), IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: mostly(s, s.group(), ""), ConfigNames: []string{key}},
	}}
}

// shareRecordActions go to a partition's leader, for one group in one partition.
func shareRecordActions() []action {
	return []action{
		{(*script).shareFetch, changesState, 8},
		{(*script).shareAcknowledge, changesState, 8},
	}
}

// jobs returns the id of the queue's topic. The first call gives the group its state there.
func (s *script) jobs() [16]byte {
	name := s.prefix + "jobs"
	if _, exists := s.topicIDs[name]; !exists {
		testkit.CreateTopic(s.t, s.broker.admin, name, 1, 1)
		s.broker.settle(s.t)
		s.learnTopicIDs()
		var start kadm.Offsets
		start.AddOffset(name, 0, 0, -1)
		results, err := s.broker.admin.AlterShareGroupOffsets(testkit.Context(s.t), name, start)
		testkit.Check(s.t, errors.Join(err, results.Error()))
	}
	return s.topicIDs[name]
}

func (s *script) produceJobs() kmsg.Request {
	var w batch.Builder
	for range one(s, 1, 2, 4) {
		w.Add(batch.Record{Timestamp: baseTime, Value: []byte("job")})
	}
	return &kmsg.ProduceRequest{Version: 13, Acks: -1, TimeoutMillis: timeoutMillis, Topics: []kmsg.ProduceRequestTopic{
		{TopicID: s.jobs(), Partitions: []kmsg.ProduceRequestTopicPartition{{Records: w.Build()}}},
	}}
}

// shareSession returns a member and, mostly, its session's next epoch.
func (s *script) shareSession() (member string, epoch int32) {
	member = one(s, "AAAAAAAAAAAAAAAAAAAAAg", "AAAAAAAAAAAAAAAAAAAAAw")
	epoch = s.share.sessions[member]
	return member, mostly(s, epoch, epoch, epoch+5)
}

// shareFetch writes first, so that the reply does not depend on how long a broker waits.
func (s *script) shareFetch() kmsg.Request {
	_, err := s.broker.do(s.produceJobs())
	testkit.Check(s.t, err)
	member, epoch := s.shareSession()
	return &kmsg.ShareFetchRequest{
		Version: 2, GroupID: new(s.prefix + "jobs"), MemberID: &member, ShareSessionEpoch: epoch,
		MaxWaitMillis: 20_000, MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: one[int32](s, 1, 3, 100), BatchSize: 100, ShareAcquireMode: one[int8](s, 0, 1),
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: s.jobs(), Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
	}
}

// shareAcknowledge releases nothing, because brokers differ in what else a redelivery brings along.
func (s *script) shareAcknowledge() kmsg.Request {
	member, epoch := s.shareSession()
	first := max(0, s.share.next-one[int64](s, 1, 1, 2, 3, 5))
	last := min(first+mostly[int64](s, 0, 1, 1, -1), s.share.next-1) // Of two faults, a broker may name either.
	return &kmsg.ShareAcknowledgeRequest{
		Version: s.version(1, 2), GroupID: new(s.prefix + "jobs"), MemberID: &member, ShareSessionEpoch: epoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: s.jobs(), Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
			AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
				{FirstOffset: first, LastOffset: last, AcknowledgeTypes: []int8{mostly[int8](s, one[int8](s, 1, 1, 3), 9)}},
			},
		}}}},
	}
}

func (s *script) learnShare(request kmsg.Request, reply kmsg.Response) {
	switch reply := reply.(type) {
	case *kmsg.ShareFetchResponse:
		if reply.ErrorCode == 0 {
			s.share.sessions[*request.(*kmsg.ShareFetchRequest).MemberID]++
		}
		for _, t := range reply.Topics {
			for _, acquired := range t.Partitions[0].AcquiredRecords {
				s.share.next = acquired.LastOffset + 1
			}
		}
	case *kmsg.ShareAcknowledgeResponse:
		if reply.ErrorCode == 0 {
			s.share.sessions[*request.(*kmsg.ShareAcknowledgeRequest).MemberID]++
		}
	}
}
