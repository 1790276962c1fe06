package group

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

type (
	heartbeatRequest  = kmsg.ConsumerGroupHeartbeatRequest
	heartbeatResponse = kmsg.ConsumerGroupHeartbeatResponse
)

// consumerHeartbeat handles ConsumerGroupHeartbeat.
func (m *machine) consumerHeartbeat(client Client, req *heartbeatRequest) (*heartbeatResponse, error) {
	if err := m.checkHeartbeat(req); err != nil {
		return nil, err
	}
	if req.MemberEpoch == epochJoin {
		return m.joinConsumer(client, req)
	}
	c, err := lookup[*consumerGroup](m, req.Group, typeConsumer)
	if err != nil {
		return nil, errcode.New(kerr.GroupIDNotFound, "Consumer group %s not found.", req.Group)
	}
	mem, err := c.members.find(req.MemberID, req.InstanceID)
	if err != nil {
		return nil, err
	}
	if req.MemberEpoch < 0 {
		c.leaveConsumer(mem, req.MemberEpoch)
		return &heartbeatResponse{MemberID: new(req.MemberID), MemberEpoch: req.MemberEpoch}, nil
	}
	if err := mem.checkEpoch(req); err != nil {
		return nil, err
	}
	return c.applyHeartbeat(mem, mem.identity, client, req)
}

func (m *machine) checkHeartbeat(req *heartbeatRequest) error {
	joining := req.MemberEpoch == epochJoin
	from := sender{req.Group, req.MemberID, req.InstanceID, req.RackID, req.MemberEpoch}
	if req.Version == 0 && joining && blank(&req.MemberID) {
		from.member = "to be chosen by the coordinator"
	}
	problem := from.problem()
	switch {
	case !slices.Contains(m.config.Protocols, "consumer"):
		return errcode.New(kerr.UnsupportedVersion, "The consumer protocol is not in group.coordinator.rebalance.protocols.")
	case problem != "":
	case len(deref(req.SubscribedTopicRegex)) > maxNameBytes:
		problem = fmt.Sprintf("SubscribedTopicRegex may have at most %d bytes.", maxNameBytes)
	case joining && req.RebalanceTimeoutMillis == -1:
		problem = "RebalanceTimeoutMs must be provided in first request."
	case joining && (req.Topics == nil || len(req.Topics) > 0):
		problem = "TopicPartitions must be empty when (re-)joining."
	case joining && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		problem = "Either SubscribedTopicNames or SubscribedTopicRegex must be non-null when (re-)joining."
	case req.ServerAssignor != nil && !slices.Contains(m.config.ConsumerAssignors, *req.ServerAssignor):
		return errcode.New(kerr.UnsupportedAssignor, "ServerAssignor %s is not supported. Supported assignors: %s.",
			*req.ServerAssignor, strings.Join(m.config.ConsumerAssignors, ", "))
	case deref(req.SubscribedTopicRegex) != "":
		_, err := compilePattern(*req.SubscribedTopicRegex)
		return err
	default:
		return nil
	}
	return errcode.New(kerr.InvalidRequest, "%s", problem)
}

// checkEpoch accepts the member's epoch, or the one before if the reply that
// raised it may have been lost.
func (mem *consumerMember) checkEpoch(req *heartbeatRequest) error {
	if req.MemberEpoch == mem.epoch {
		return nil
	}
	lostReply := req.MemberEpoch < mem.epoch && req.MemberEpoch == mem.previousEpoch
	if owned := ownedIn(req); lostReply && owned != nil && owned.within(mem.assigned) {
		return nil
	}
	return fencedEpoch(req.MemberEpoch, mem.epoch)
}

func ownedIn(req *heartbeatRequest) assignment {
	if req.Topics == nil {
		return nil
	}
	owned := assignment{}
	for _, t := range req.Topics {
		owned.add(t.TopicID, t.Partitions, 0)
	}
	return owned
}

func (m *machine) joinConsumer(client Client, req *heartbeatRequest) (*heartbeatResponse, error) {
	if m.groups[req.Group] == nil {
		if err := m.mayCreate(req.Group); err != nil {
			return nil, err
		}
	}
	who := identity{id: req.MemberID, instance: req.InstanceID}
	if who.id == "" {
		who.id = m.env.newID()
	}
	if p := (memberMetadata{}).updated(client, req); p.size() > maxGroupBytes {
		return nil, groupFull()
	}
	g := m.ensure(req.Group)
	if classic, ok := g.kind.(*classicGroup); ok {
		if err := classic.upgrade(); err != nil {
			return nil, err
		}
	}
	c, err := lookup[*consumerGroup](m, req.Group, typeConsumer)
	if err != nil {
		return nil, err
	}
	old, err := c.members.predecessor(who, func(mem *consumerMember) bool { return mem.epoch == epochStaticLeave || mem.usesClassicProtocol() })
	if err != nil {
		return nil, err
	}
	return c.applyHeartbeat(old, who, client, req)
}

// updated returns the metadata with the request's fields. Null means unchanged.
func (p memberMetadata) updated(client Client, req *heartbeatRequest) memberMetadata {
	p.clientID, p.host, p.protocols, p.session = client.ID, client.Host, nil, 0
	p.rack, p.assignor = cmp.Or(req.RackID, p.rack), cmp.Or(req.ServerAssignor, p.assignor)
	if req.RebalanceTimeoutMillis != -1 {
		p.rebalanceTimeout = millis(req.RebalanceTimeoutMillis)
	}
	if req.SubscribedTopicNames != nil {
		p.topics = sortedSet(req.SubscribedTopicNames)
	}
	if req.SubscribedTopicRegex != nil {
		p.pattern = *req.SubscribedTopicRegex
	}
	return p
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (c *consumerGroup) applyHeartbeat(old *consumerMember, who identity, client Client, req *heartbeatRequest) (*heartbeatResponse, error) {
	var p memberMetadata
	if old != nil && req.MemberEpoch != epochJoin {
		p = old.memberMetadata
	}
	p = p.updated(client, req)
	if !c.fits(old, &p) {
		return nil, groupFull()
	}
	mem := c.addOrUpdateMember(old, who, p, client)
	changed := c.reconcile(mem, ownedIn(req))
	resp := &heartbeatResponse{
		MemberID: new(mem.id), MemberEpoch: mem.epoch,
		HeartbeatIntervalMillis: int32(c.heartbeatInterval().Milliseconds()),
	}
	// A client sends every field when it may have missed a reply.
	full := req.RebalanceTimeoutMillis != -1 && req.Topics != nil &&
		(req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil)
	if changed || full || req.MemberEpoch != mem.epoch {
		resp.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for _, t := range mem.assigned.byTopic() {
			resp.Assignment.Topics = append(resp.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: t.topic, Partitions: t.indexes})
		}
	}
	return resp, nil
}

func (c *consumerGroup) heartbeatInterval() time.Duration {
	return c.pace(c.m.now, c.members.len(), c.m.settings(c.id).Consumer.HeartbeatInterval)
}

func (c *consumerGroup) leaveConsumer(mem *consumerMember, epoch int32) {
	if epoch == epochLeave {
		c.removeMember(mem)
		c.afterLeave(fmt.Sprintf("member %q left", mem.id))
		return
	}
	// Its successor starts again from epoch zero, and may commit all of these.
	kept := assignment{}
	for p := range mem.assigned {
		kept[p] = epochJoin
	}
	c.release(mem)
	mem.currentAssignment = currentAssignment{epoch: epochStaticLeave, previousEpoch: mem.epoch, assigned: kept}
	mem.rebalanceDeadline = time.Time{}
	c.claim(mem)
	c.storeCurrent(mem)
}
