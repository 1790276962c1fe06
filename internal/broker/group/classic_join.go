package group

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Versions of JoinGroup that change the protocol.
const (
	joinNeedsID        = 4 // a new member first fetches an id, so its retries do not pile up (KIP-394)
	joinSkipAssignment = 9 // a returning static leader can be told not to assign
)

const maxProtocols = 100

// joinRequest is a JoinGroup with its sender and the way to answer it.
type joinRequest struct {
	*kmsg.JoinGroupRequest
	client  Client
	offered protocols
	reply   func(*kmsg.JoinGroupResponse)
}

func (j *joinRequest) rebalanceTimeout() time.Duration {
	if j.Version == 0 {
		return millis(j.SessionTimeoutMillis)
	}
	return millis(max(j.RebalanceTimeoutMillis, 0))
}

// idPrefix is the name that a new member's id starts with.
func (j *joinRequest) idPrefix() string {
	if j.InstanceID != nil {
		return *j.InstanceID
	}
	return j.client.ID
}

func (j *joinRequest) needsID() bool {
	return j.MemberID == "" && j.InstanceID == nil && j.Version >= joinNeedsID
}

func (c *classicGroup) join(j *joinRequest) error {
	if c.state != stateEmpty && (j.ProtocolType != c.protocolType || len(c.members.common(j.offered)) == 0) {
		return kerr.InconsistentGroupProtocol
	}
	mem, err := c.joiner(j)
	if err != nil {
		return err
	}
	if !c.hasRoom(mem, j) {
		return kerr.GroupMaxSizeReached
	}
	if c.kind != c {
		c.convertTo(c)
	}
	switch {
	case j.needsID():
		c.requireMemberID(j)
	case mem == nil:
		c.addMember(j)
	case j.MemberID == "":
		c.replaceStatic(mem, j)
	default:
		c.rejoin(mem, j)
	}
	return nil
}

// joiner returns the member that is joining again, or nil for a new one.
func (c *classicGroup) joiner(j *joinRequest) (*classicMember, error) {
	if j.MemberID == "" {
		return c.members.static(j.InstanceID), nil
	}
	if _, pending := c.pendingMembers[j.MemberID]; pending && j.InstanceID == nil {
		return nil, nil
	}
	return c.members.find(j.MemberID, j.InstanceID)
}

func (c *classicGroup) hasRoom(joiner *classicMember, j *joinRequest) bool {
	size := c.members.bytes + j.offered.size()
	if joiner != nil {
		size -= joiner.size()
	}
	switch {
	case size > maxGroupBytes, joiner == nil && j.MemberID == "" && c.members.len()+len(c.pendingMembers) >= maxMembers:
		return false
	case c.members.len() < c.m.config.MaxSize:
		return true
	case c.state == statePreparing:
		// Only members that have rejoined count, since the others may be gone for good.
		return joiner != nil && joiner.joining != nil || c.joined < c.m.config.MaxSize
	default:
		return joiner != nil
	}
}

func (c *classicGroup) requireMemberID(j *joinRequest) {
	id, until := c.m.memberID(j.idPrefix()), c.m.now.Add(millis(j.SessionTimeoutMillis))
	if c.pendingMembers == nil {
		c.pendingMembers = map[string]time.Time{}
	}
	c.pendingMembers[id] = until
	c.m.deadlines.Schedule(c.id, until)
	j.reply(joinFailure(id, kerr.MemberIDRequired))
}

func (c *classicGroup) addMember(j *joinRequest) {
	mem := &classicMember{identity: identity{id: j.MemberID, instance: j.InstanceID}}
	if mem.id == "" {
		mem.id = c.m.memberID(j.idPrefix())
	}
	delete(c.pendingMembers, mem.id)
	if c.members.len() == 0 {
		c.protocolType, c.leader = j.ProtocolType, mem.id
	}
	c.putMember(mem, j)
	if !c.initialDelayEnd.IsZero() {
		c.extendInitialDelay()
	}
	c.holdJoin(mem, j)
	c.rebalance(fmt.Sprintf("member %q joined", mem.id))
}

// putMember adds or updates a member, with what its request says.
func (c *classicGroup) putMember(mem *classicMember, j *joinRequest) {
	c.members.remove(mem.id)
	mem.client, mem.protocols = j.client, j.offered
	mem.session, mem.rebalanceTimeout = millis(j.SessionTimeoutMillis), j.rebalanceTimeout()
	c.members.put(mem)
}

func (c *classicGroup) rejoin(mem *classicMember, j *joinRequest) {
	// A member may only have lost the last reply. But a stable group's leader
	// joins to have the assignment redone, as when a topic has grown.
	current := c.state == stateCompleting || c.state == stateStable && mem.id != c.leader
	if current && mem.protocols.equal(j.offered) {
		c.renewSession(mem)
		j.reply(c.joinReply(mem))
		return
	}
	c.refuse(mem, kerr.RebalanceInProgress)
	c.putMember(mem, j)
	c.holdJoin(mem, j)
	c.rebalance(fmt.Sprintf("member %q asked for it", mem.id))
}

// replaceStatic gives a restarted static member its old place, under a new id
// that fences its earlier instance.
func (c *classicGroup) replaceStatic(mem *classicMember, j *joinRequest) {
	c.refuse(mem, kerr.FencedInstanceID)
	oldLeader := c.leader
	c.members.remove(mem.id)
	leads := mem.id == c.leader
	mem.id = c.m.memberID(j.idPrefix())
	if leads {
		c.leader = mem.id
	}
	c.putMember(mem, j)
	if c.state != stateStable || c.chooseProtocol() != c.protocol {
		c.holdJoin(mem, j)
		c.rebalance(fmt.Sprintf("static member %q restarted", *mem.instance))
		return
	}
	c.store()
	c.renewSession(mem)
	resp := c.joinReply(mem)
	if j.Version >= joinSkipAssignment {
		resp.SkipAssignment = leads
	} else {
		// Hide that it leads, or the client would compute an assignment that is not used.
		resp.LeaderID, resp.Members = oldLeader, nil
	}
	j.reply(resp)
}

func (c *classicGroup) joinReply(to *classicMember) *kmsg.JoinGroupResponse {
	resp := &kmsg.JoinGroupResponse{
		Generation: c.generation, ProtocolType: new(c.protocolType), Protocol: new(c.protocol),
		LeaderID: c.leader, MemberID: to.id,
	}
	if to.id == c.leader {
		for mem := range c.members.sorted() {
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID: mem.id, InstanceID: mem.instance, ProtocolMetadata: mem.protocols.metadata(c.protocol),
			})
		}
	}
	return resp
}

func joinFailure(memberID string, err error) *kmsg.JoinGroupResponse {
	return &kmsg.JoinGroupResponse{ErrorCode: errcode.Of(err), Generation: -1, MemberID: memberID}
}
