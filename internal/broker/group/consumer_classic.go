package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// While a group migrates, its classic members live in a consumer group. The
// coordinator plays their leader: JoinGroup reconciles the member, SyncGroup
// fetches the result, and Heartbeat says when to do so again. A member's epoch
// serves as its generation.

func (c *consumerGroup) join(j *joinRequest) error {
	if c.empty() {
		return (&classicGroup{group: c.group}).join(j) // which takes the group over, unless it refuses
	}
	old, err := c.classicJoiner(j)
	if err != nil {
		return err
	}
	sub, ok := parseSubscription(j.offered[0].metadata)
	// Classic members must keep a protocol in common for the day that the group is classic again.
	if !ok || j.ProtocolType != consumerProtocolType || len(c.members.common(j.offered)) == 0 {
		return kerr.InconsistentGroupProtocol
	}
	p := classicMetadata(j.client, sub, j.offered, millis(j.SessionTimeoutMillis), j.rebalanceTimeout())
	if !c.fits(old, &p) {
		return kerr.GroupMaxSizeReached
	}
	who := identity{id: j.MemberID, instance: j.InstanceID}
	if who.id == "" {
		who.id = c.m.memberID(j.idPrefix())
	}
	if j.needsID() {
		j.reply(joinFailure(who.id, kerr.MemberIDRequired))
		return nil
	}
	mem := c.addOrUpdateMember(old, who, p, j.client)
	owned := assignment{}
	for _, t := range sub.OwnedPartitions {
		c.m.addByName(owned, t.Topic, t.Partitions, 0)
	}
	c.reconcile(mem, owned)
	mem.rebalanceDeadline = time.Time{}
	c.startRebalanceTimeout(mem)
	j.reply(&kmsg.JoinGroupResponse{
		Generation: mem.epoch, MemberID: mem.id, ProtocolType: new(consumerProtocolType), Protocol: new(j.offered[0].name),
	})
	c.downgrade() // it may have replaced the last member that was not classic
	return nil
}

// classicJoiner returns the member that is joining again, or nil for a new one.
func (c *consumerGroup) classicJoiner(j *joinRequest) (*consumerMember, error) {
	switch {
	case j.InstanceID == nil && len(j.MemberID) <= maxNameBytes:
		return c.members.byID[j.MemberID], nil
	case j.MemberID == "":
		return c.members.static(j.InstanceID), nil
	default:
		return c.members.find(j.MemberID, j.InstanceID)
	}
}

// currentClassic returns a classic member, if its generation is right.
func (c *consumerGroup) currentClassic(id string, instance *string, generation int32) (*consumerMember, error) {
	mem, err := c.members.find(id, instance)
	switch {
	case err != nil:
		return nil, err
	case !mem.usesClassicProtocol():
		return nil, kerr.UnknownMemberID
	case generation != mem.epoch:
		return nil, kerr.IllegalGeneration
	}
	return mem, nil
}

func (c *consumerGroup) sync(req *kmsg.SyncGroupRequest, reply func(*kmsg.SyncGroupResponse)) error {
	mem, err := c.currentClassic(req.MemberID, req.InstanceID, req.Generation)
	switch {
	case err != nil:
		return err
	case !sameProtocol(req, consumerProtocolType, mem.protocols[0].name):
		return kerr.InconsistentGroupProtocol
	case mem.epoch < c.epoch && mem.state != memberUnrevoked:
		return kerr.RebalanceInProgress
	}
	mem.rebalanceDeadline = time.Time{}
	c.renewSession(mem)
	reply(&kmsg.SyncGroupResponse{
		ProtocolType: new(consumerProtocolType), Protocol: new(mem.protocols[0].name),
		MemberAssignment: c.m.classicAssignment(mem, mem.assigned),
	})
	return nil
}

func (c *consumerGroup) heartbeat(req *kmsg.HeartbeatRequest) error {
	mem, err := c.currentClassic(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	c.renewSession(mem)
	if mem.epoch < c.epoch || mem.state == memberUnrevoked || mem.state == memberUnreleased && c.canAdvance(mem) {
		c.startRebalanceTimeout(mem)
		return kerr.RebalanceInProgress
	}
	return nil
}

func (c *consumerGroup) leave(leaver kmsg.LeaveGroupRequestMember) (string, error) {
	mem, err := c.members.findLeaver(leaver)
	if err != nil {
		return "", err
	}
	c.removeMember(mem)
	return mem.id, nil
}
