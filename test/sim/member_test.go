package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group"
)

const (
	readersGroup  = "readers"
	groupSession  = 8 * time.Second
	rebalanceTime = 3 * time.Second
)

// member is in a consumer group, and commits offsets for what it is assigned.
//
// It commits the number of its last good heartbeat, and all members number those
// in one series. So an offset goes back if a commit is lost, and also if that of a
// deposed member gets in.
type member struct {
	*client
	route   *route
	classic bool

	id         string
	generation int32 // Zero while it has to join.
	assigned   []int32
}

func (m *member) run() {
	m.route = newRoute(group.Topic, 0)
	m.repeat(groupSession*5/8, func() {
		m.retryUntilDone(m.route, m.heartbeat)
		offset := m.heartbeats.Add(1)
		if m.rng.IntN(15) == 0 {
			time.Sleep(between(m.rng, groupSession, 2*groupSession)) // It goes on as a zombie.
		}
		for _, index := range m.assigned {
			_ = m.attempt(m.route, func() error { return m.commit(index, offset) })
		}
		m.retryUntilDone(m.route, func() error { return m.checkOffset(m.route, readersGroup, m.rng.Int32N(2), nil) })
	})
}

func (m *member) heartbeat() (err error) {
	switch {
	case !m.classic:
		err = m.reconcile()
	case m.generation > 0:
		err = codeOf(ask[*kmsg.HeartbeatResponse](m.client, m.route.leader, 4,
			&kmsg.HeartbeatRequest{Group: readersGroup, Generation: m.generation, MemberID: m.id}))
		if errors.Is(err, kerr.RebalanceInProgress) {
			err = m.join()
		}
	default:
		err = m.join()
	}
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.GroupIDNotFound) {
		m.id = ""
	}
	if m.id == "" || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.FencedMemberEpoch) {
		m.generation, m.assigned = 0, nil
	}
	return err
}

// reconcile is a heartbeat of the consumer protocol.
func (m *member) reconcile() error {
	m.id = cmp.Or(m.id, fmt.Sprint("m", m.rng.Uint32()))
	request := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: readersGroup, MemberID: m.id, MemberEpoch: m.generation, RebalanceTimeoutMillis: millis(2 * groupSession),
		SubscribedTopicNames: []string{logTopic}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	if len(m.assigned) > 0 {
		request.Topics = append(request.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: m.logID, Partitions: m.assigned})
	}
	response, err := ask[*kmsg.ConsumerGroupHeartbeatResponse](m.client, m.route.leader, 1, request)
	if err := codeOf(response, err); err != nil {
		return err
	}
	if m.generation = response.MemberEpoch; response.Assignment != nil {
		m.assigned = nil
		for _, t := range response.Assignment.Topics {
			m.assigned = t.Partitions
		}
	}
	return nil
}

// join takes part in a rebalance of the classic protocol.
func (m *member) join() error {
	m.generation, m.assigned = 0, nil
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{logTopic}}
	joined, err := ask[*kmsg.JoinGroupResponse](m.client, m.route.leader, 7, &kmsg.JoinGroupRequest{
		Group: readersGroup, MemberID: m.id, SessionTimeoutMillis: millis(groupSession), RebalanceTimeoutMillis: millis(rebalanceTime),
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	})
	if err = codeOf(joined, err); err == nil || errors.Is(err, kerr.MemberIDRequired) {
		m.id = joined.MemberID
	}
	if err != nil {
		return err
	}
	synced, err := ask[*kmsg.SyncGroupResponse](m.client, m.route.leader, 4, &kmsg.SyncGroupRequest{
		Group: readersGroup, Generation: joined.Generation, MemberID: m.id, GroupAssignment: m.assignPartitions(joined.Members),
	})
	if err := codeOf(synced, err); err != nil {
		return err
	}
	var assignment kmsg.ConsumerMemberAssignment
	_ = assignment.ReadFrom(synced.MemberAssignment) // An empty one assigns nothing.
	for _, t := range assignment.Topics {
		m.assigned = t.Partitions
	}
	m.generation = joined.Generation
	return nil
}

// assignPartitions gives each partition to any member. Only the leader is told of members.
func (m *member) assignPartitions(members []kmsg.JoinGroupResponseMember) (assignments []kmsg.SyncGroupRequestGroupAssignment) {
	owners := []int{m.rng.IntN(max(len(members), 1)), m.rng.IntN(max(len(members), 1))}
	for i, other := range members {
		own := slices.DeleteFunc([]int32{0, 1}, func(index int32) bool { return owners[index] != i })
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: logTopic, Partitions: own}}}
		assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.MemberID, MemberAssignment: assignment.AppendTo(nil)})
	}
	return assignments
}

func (m *member) commit(index int32, offset int64) error {
	response, err := ask[*kmsg.OffsetCommitResponse](m.client, m.route.leader, 9, &kmsg.OffsetCommitRequest{
		Group: readersGroup, Generation: m.generation, MemberID: m.id,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: logTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: index, Offset: offset}}}},
	})
	if err != nil {
		m.history.Doubt(offsetName(readersGroup, index), offset)
		return err
	}
	if err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode); err == nil {
		m.history.Raise(offsetName(readersGroup, index), offset)
		m.timeline.count("offset-commit")
	}
	return err
}

func offsetName(groupID string, index int32) string {
	return fmt.Sprintf("the offset of group %s in %s-%d", groupID, logTopic, index)
}

// checkOffset fetches a group's stable offset, and passes it to seen, if set.
func (c *client) checkOffset(coordinator *route, groupID string, index int32, seen func(int64)) error {
	answered := c.history.Ask(offsetName(groupID, index))
	response, err := ask[*kmsg.OffsetFetchResponse](c, coordinator.leader, 7, &kmsg.OffsetFetchRequest{
		Group: groupID, RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: logTopic, Partitions: []int32{index}}},
	})
	if err := codeOf(response, err); err != nil {
		return err
	}
	answer := response.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return err
	}
	if answered(answer.Offset); seen != nil && answer.Offset >= 0 {
		seen(answer.Offset)
	}
	return nil
}
