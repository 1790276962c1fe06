package group

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Versions of JoinGroup that change the protocol.
const (
	joinNeedsID        = 4 // a new member first fetches an id, so its retries do not pile up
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

// owner is the name that a new member's id starts with.
func (j *joinRequest) owner() string {
	if j.InstanceID != nil {
		return *j.InstanceID
	}
	return j.client.ID
}

func (j *joinRequest) needsID() bool {
	return j.MemberID == "" && j.InstanceID == nil && j.Version >= joinNeedsID
}

// join handles JoinGroup. It calls reply once, now or when the others have joined.
func (m *machine) join(client Client, req *kmsg.JoinGroupRequest, reply func(*kmsg.JoinGroupResponse)) {
	j := &joinRequest{req, Client{ID: client.ID, Host: client.Host}, protocolsOf(req), reply}
	err := m.checkJoin(j)
	if err == nil {
		g := m.ensure(req.Group)
		if g.consumer != nil && !g.empty() {
			err = m.joinConsumerGroup(g, j)
		} else {
			err = m.joinClassic(g, j)
		}
		m.prune(g)
	}
	if err != nil {
		reply(joinFailure(req.MemberID, err))
	}
}

func (m *machine) checkJoin(j *joinRequest) error {
	session := millis(j.SessionTimeoutMillis)
	longName := func(p protocol) bool { return len(p.name) > maxNameBytes }
	switch g := m.groups[j.Group]; {
	case j.Group == "":
		return kerr.InvalidGroupID
	case session < m.config.MinSessionTimeout || session > m.config.MaxSessionTimeout:
		return kerr.InvalidSessionTimeout
	case j.MemberID != "" && (g == nil || g.consumer != nil && g.empty()):
		return kerr.UnknownMemberID
	case j.ProtocolType == "" || len(j.offered) == 0:
		return kerr.InconsistentGroupProtocol
	case max(len(j.ProtocolType), len(deref(j.InstanceID))) > maxNameBytes,
		len(j.offered) > maxProtocols, slices.ContainsFunc(j.offered, longName):
		return kerr.InvalidRequest
	case g == nil:
		return m.mayCreate(j.Group)
	}
	return nil
}

func (m *machine) joinClassic(g *group, j *joinRequest) error {
	c := &g.classic
	if c.state != stateEmpty && (j.ProtocolType != c.protocolType || len(c.common(j.offered)) == 0) {
		return kerr.InconsistentGroupProtocol
	}
	mem, err := c.joiner(j)
	if err != nil {
		return err
	}
	if !m.hasRoom(c, mem, j) {
		return kerr.GroupMaxSizeReached
	}
	if g.consumer != nil {
		m.eraseConsumer(g)
	}
	switch {
	case j.needsID():
		m.invite(g, j)
	case mem == nil:
		m.admit(g, j)
	case j.MemberID == "":
		m.replaceStatic(g, mem, j)
	default:
		m.rejoin(g, mem, j)
	}
	return nil
}

// joiner returns the member that is joining again, or nil for a new one.
func (c *classicGroup) joiner(j *joinRequest) (*classicMember, error) {
	if j.MemberID == "" {
		return c.members.static(j.InstanceID), nil
	}
	if _, invited := c.invited[j.MemberID]; invited && j.InstanceID == nil {
		return nil, nil
	}
	return c.members.find(j.MemberID, j.InstanceID)
}

func (m *machine) hasRoom(c *classicGroup, joiner *classicMember, j *joinRequest) bool {
	size, joined := j.offered.size(), 0
	for _, mem := range c.members {
		if mem != joiner {
			size += mem.protocols.size()
		}
		if mem.joining != nil {
			joined++
		}
	}
	switch {
	case size > maxGroupBytes, joiner == nil && j.MemberID == "" && len(c.members)+len(c.invited) >= maxMembers:
		return false
	case c.state == statePreparing:
		// Places go to those who come first: the others may be gone for good.
		return joined < m.config.MaxSize || joiner != nil && joiner.joining != nil
	default:
		return joiner != nil || len(c.members) < m.config.MaxSize
	}
}

func (m *machine) invite(g *group, j *joinRequest) {
	id, until := m.memberID(j.owner()), m.now.Add(millis(j.SessionTimeoutMillis))
	if g.classic.invited == nil {
		g.classic.invited = map[string]time.Time{}
	}
	g.classic.invited[id] = until
	m.deadlines.Wake(g.id, until)
	j.reply(joinFailure(id, kerr.MemberIDRequired))
}

func (m *machine) admit(g *group, j *joinRequest) {
	c := &g.classic
	mem := &classicMember{identity: identity{id: j.MemberID, instance: j.InstanceID}}
	if mem.id == "" {
		mem.id = m.memberID(j.owner())
	}
	mem.update(j)
	delete(c.invited, mem.id)
	if len(c.members) == 0 {
		c.members, c.protocolType, c.leader = roster[*classicMember]{}, j.ProtocolType, mem.id
	}
	c.members[mem.id] = mem
	if !c.holdUntil.IsZero() {
		m.holdForOthers(g)
	}
	mem.joining = j.reply
	m.rebalance(g, fmt.Sprintf("member %q joined", mem.id))
}

func (mem *classicMember) update(j *joinRequest) {
	mem.client, mem.protocols = j.client, j.offered
	mem.session, mem.rebalanceTimeout = millis(j.SessionTimeoutMillis), j.rebalanceTimeout()
}

func (m *machine) rejoin(g *group, mem *classicMember, j *joinRequest) {
	c := &g.classic
	// A member may only have lost the last reply. But a stable group's leader
	// joins to have the assignment redone, as when a topic has grown.
	current := c.state == stateCompleting || c.state == stateStable && mem.id != c.leader
	if current && mem.protocols.equal(j.offered) {
		m.keepClassic(g, mem)
		j.reply(c.joinReply(mem))
		return
	}
	mem.refuse(kerr.RebalanceInProgress)
	mem.update(j)
	mem.joining = j.reply
	m.rebalance(g, fmt.Sprintf("member %q asked for it", mem.id))
}

// replaceStatic gives a restarted static member its old place, under a new id
// that fences its former self.
func (m *machine) replaceStatic(g *group, mem *classicMember, j *joinRequest) {
	c := &g.classic
	mem.refuse(kerr.FencedInstanceID)
	oldLeader := c.leader
	delete(c.members, mem.id)
	leads := mem.id == c.leader
	mem.id = m.memberID(j.owner())
	if leads {
		c.leader = mem.id
	}
	c.members[mem.id] = mem
	mem.update(j)
	if c.state != stateStable || c.chooseProtocol() != c.protocol {
		mem.joining = j.reply
		m.rebalance(g, fmt.Sprintf("static member %q restarted", *mem.instance))
		return
	}
	m.storeClassic(g)
	m.keepClassic(g, mem)
	resp := c.joinReply(mem)
	if j.Version >= joinSkipAssignment {
		resp.SkipAssignment = leads
	} else {
		// Not knowing that it leads keeps the client from assigning in vain.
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
