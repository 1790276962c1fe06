package group

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// current returns a member, if it is of the present generation.
func (c *classicGroup) current(id string, instance *string, generation int32) (*classicMember, error) {
	mem, err := c.members.find(id, instance)
	if err == nil && generation != c.generation {
		return nil, kerr.IllegalGeneration
	}
	return mem, err
}

func (c *classicGroup) sync(req *kmsg.SyncGroupRequest, reply func(*kmsg.SyncGroupResponse)) error {
	mem, err := c.current(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
		return err
	case !sameProtocol(req, c.protocolType, c.protocol):
		return kerr.InconsistentGroupProtocol
	case c.state == statePreparing:
		return kerr.RebalanceInProgress
	case assignmentBytes(req) > maxGroupBytes:
		return kerr.MessageTooLarge
	}
	c.refuse(mem, kerr.RebalanceInProgress)
	mem.syncing, mem.unsynced = reply, false
	switch {
	case c.state == stateStable:
		c.answerSync(mem)
	case mem.id == c.leader:
		c.completeSync(req.GroupAssignment)
	}
	return nil
}

func sameProtocol(req *kmsg.SyncGroupRequest, protocolType, protocol string) bool {
	return (req.ProtocolType == nil || *req.ProtocolType == protocolType) && (req.Protocol == nil || *req.Protocol == protocol)
}

func assignmentBytes(req *kmsg.SyncGroupRequest) (size int) {
	for _, a := range req.GroupAssignment {
		size += len(a.MemberAssignment)
	}
	return size
}

func (c *classicGroup) completeSync(assignments []kmsg.SyncGroupRequestGroupAssignment) {
	for _, mem := range c.members.byID {
		mem.assignment = nil
	}
	for _, a := range assignments {
		if mem := c.members.byID[a.MemberID]; mem != nil {
			mem.assignment = bytes.Clone(a.MemberAssignment)
		}
	}
	c.enter(stateStable)
	c.store()
	for _, mem := range c.members.byID {
		if mem.syncing != nil {
			c.answerSync(mem)
		}
	}
}

func (c *classicGroup) answerSync(mem *classicMember) {
	mem.syncing(&kmsg.SyncGroupResponse{
		ProtocolType: new(c.protocolType), Protocol: new(c.protocol), MemberAssignment: mem.assignment,
	})
	mem.syncing = nil
	c.renewSession(mem)
}

func syncFailure(err error) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{ErrorCode: errcode.Of(err)}
}

func (c *classicGroup) heartbeat(req *kmsg.HeartbeatRequest) error {
	mem, err := c.current(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	c.renewSession(mem)
	if c.state == statePreparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

func (c *classicGroup) leave(leaver kmsg.LeaveGroupRequestMember) (string, error) {
	if _, ok := c.pendingMembers[leaver.MemberID]; ok {
		delete(c.pendingMembers, leaver.MemberID)
		return "", nil
	}
	mem, err := c.members.findLeaver(leaver)
	if err != nil {
		return "", err
	}
	c.refuse(mem, kerr.UnknownMemberID)
	c.members.remove(mem.id)
	return mem.id, nil
}

func (c *classicGroup) afterLeave(why string) {
	if why == "" {
		c.completeJoinIfReady()
	} else {
		c.rebalance(why)
	}
}
