package group

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// joined returns the group that a supposed member speaks to.
func (m *machine) joined(id string) (*group, error) {
	switch g := m.groups[id]; {
	case id == "":
		return nil, kerr.InvalidGroupID
	case g == nil:
		return nil, kerr.UnknownMemberID
	default:
		return g, nil
	}
}

// current returns a member, if it is of the present generation.
func (c *classicGroup) current(id string, instance *string, generation int32) (*classicMember, error) {
	mem, err := c.members.find(id, instance)
	if err == nil && generation != c.generation {
		return nil, kerr.IllegalGeneration
	}
	return mem, err
}

// sync handles SyncGroup. It calls reply once, now or when the leader has assigned.
func (m *machine) sync(req *kmsg.SyncGroupRequest, reply func(*kmsg.SyncGroupResponse)) {
	g, err := m.joined(req.Group)
	switch {
	case err != nil:
	case g.consumer != nil:
		err = m.syncConsumerGroup(g, req, reply)
	default:
		err = m.syncClassic(g, req, reply)
	}
	if err != nil {
		reply(syncFailure(err))
	}
}

func (m *machine) syncClassic(g *group, req *kmsg.SyncGroupRequest, reply func(*kmsg.SyncGroupResponse)) error {
	c := &g.classic
	mem, err := c.current(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
		return err
	case !agrees(req, c.protocolType, c.protocol):
		return kerr.InconsistentGroupProtocol
	case c.state == statePreparing:
		return kerr.RebalanceInProgress
	case assignmentBytes(req) > maxGroupBytes:
		return kerr.MessageTooLarge
	}
	mem.refuse(kerr.RebalanceInProgress)
	mem.syncing, mem.unsynced = reply, false
	switch {
	case c.state == stateStable:
		m.answerSync(g, mem)
	case mem.id == c.leader:
		m.completeSync(g, req.GroupAssignment)
	}
	return nil
}

func agrees(req *kmsg.SyncGroupRequest, protocolType, protocol string) bool {
	return (req.ProtocolType == nil || *req.ProtocolType == protocolType) && (req.Protocol == nil || *req.Protocol == protocol)
}

func assignmentBytes(req *kmsg.SyncGroupRequest) (size int) {
	for _, a := range req.GroupAssignment {
		size += len(a.MemberAssignment)
	}
	return size
}

func (m *machine) completeSync(g *group, assignments []kmsg.SyncGroupRequestGroupAssignment) {
	c := &g.classic
	for _, mem := range c.members {
		mem.assignment = nil
	}
	for _, a := range assignments {
		if mem := c.members[a.MemberID]; mem != nil {
			mem.assignment = bytes.Clone(a.MemberAssignment)
		}
	}
	m.enter(g, stateStable)
	m.storeClassic(g)
	for _, mem := range c.members {
		if mem.syncing != nil {
			m.answerSync(g, mem)
		}
	}
}

func (m *machine) answerSync(g *group, mem *classicMember) {
	mem.syncing(&kmsg.SyncGroupResponse{
		ProtocolType: new(g.classic.protocolType), Protocol: new(g.classic.protocol), MemberAssignment: mem.assignment,
	})
	mem.syncing = nil
	m.keepClassic(g, mem)
}

func syncFailure(err error) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{ErrorCode: errcode.Of(err)}
}

// heartbeat handles the classic protocol's Heartbeat.
func (m *machine) heartbeat(req *kmsg.HeartbeatRequest) error {
	g, err := m.joined(req.Group)
	if err != nil {
		return err
	}
	if g.consumer != nil {
		return m.heartbeatConsumerGroup(g, req)
	}
	mem, err := g.classic.current(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	m.keepClassic(g, mem)
	if g.classic.state == statePreparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// leave handles LeaveGroup.
func (m *machine) leave(id string, leavers []kmsg.LeaveGroupRequestMember) []kmsg.LeaveGroupResponseMember {
	results := make([]kmsg.LeaveGroupResponseMember, len(leavers))
	g, why := m.groups[id], ""
	for i, leaver := range leavers {
		var err error = kerr.UnknownMemberID
		if g != nil {
			var left string
			if left, err = m.dismiss(g, leaver); left != "" {
				why = fmt.Sprintf("member %q left", left)
			}
		}
		results[i] = kmsg.LeaveGroupResponseMember{MemberID: leaver.MemberID, InstanceID: leaver.InstanceID, ErrorCode: errcode.Of(err)}
	}
	switch {
	case g == nil:
	case why == "":
		m.completeJoinIfReady(g)
		m.prune(g)
	case g.consumer != nil:
		m.regroup(g, why)
	default:
		m.rebalance(g, why)
	}
	return results
}

// dismiss removes a member and returns its id, which is empty if it had only
// been invited.
func (m *machine) dismiss(g *group, leaver kmsg.LeaveGroupRequestMember) (string, error) {
	if g.consumer != nil {
		mem, err := g.consumer.members.findLeaver(leaver)
		if err != nil {
			return "", err
		}
		m.removeConsumer(g, mem)
		return mem.id, nil
	}
	c := &g.classic
	if _, invited := c.invited[leaver.MemberID]; invited {
		delete(c.invited, leaver.MemberID)
		return "", nil
	}
	mem, err := c.members.findLeaver(leaver)
	if err != nil {
		return "", err
	}
	mem.refuse(kerr.UnknownMemberID)
	delete(c.members, mem.id)
	return mem.id, nil
}
