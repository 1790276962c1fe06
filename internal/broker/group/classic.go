package group

import (
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
)

// classicState is a stage of the classic protocol, in which the members meet at
// a barrier and one of them computes the assignment.
//
//	empty → preparing → completing → stable
//	           ↑ ↓ (nobody left: empty)  │
//	           └─────────────────────────┘
type classicState int8

const (
	stateEmpty      classicState = iota
	statePreparing               // waiting for every member's JoinGroup
	stateCompleting              // waiting for the leader's SyncGroup
	stateStable
)

func (s classicState) String() string {
	return [...]string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable"}[s]
}

// classicGroup is a group under the classic protocol, with static members (KIP-345).
type classicGroup struct {
	*group
	state          classicState
	since          time.Time // of the state
	generation     int32
	protocolType   string
	protocol       string
	leader         string
	members        memberSet[*classicMember]
	joined         int                  // members whose JoinGroup waits
	pendingMembers map[string]time.Time // ids handed out, and until when they may be used
	stored         bool                 // the log has a record of the group

	joinDeadline    time.Time // while preparing: when to go on without the missing
	initialDelayEnd time.Time // while preparing a first generation: more may be starting
	syncDeadline    time.Time // when members that have not asked for their assignment go
}

type classicMember struct {
	identity
	client           Client
	session          time.Duration
	rebalanceTimeout time.Duration
	protocols        protocols
	assignment       []byte // the last one given, also during a rebalance
	unsynced         bool

	joining func(*kmsg.JoinGroupResponse) // set while its JoinGroup waits
	syncing func(*kmsg.SyncGroupResponse) // set while its SyncGroup waits
}

func (mem *classicMember) size() int          { return mem.protocols.size() }
func (mem *classicMember) offered() protocols { return mem.protocols }

// waiting members cannot send heartbeats, so their sessions do not run out.
func (mem *classicMember) waiting() bool { return mem.joining != nil || mem.syncing != nil }

// refuse answers whatever the member is waiting for with an error.
func (c *classicGroup) refuse(mem *classicMember, err error) {
	if mem.joining != nil {
		c.answerJoin(mem, joinFailure(mem.id, err))
	}
	if mem.syncing != nil {
		mem.syncing(syncFailure(err))
	}
	mem.syncing = nil
}

// holdJoin keeps a JoinGroup until the others have joined. The member has none waiting.
func (c *classicGroup) holdJoin(mem *classicMember, j *joinRequest) {
	mem.joining = j.reply
	c.joined++
}

func (c *classicGroup) answerJoin(mem *classicMember, resp *kmsg.JoinGroupResponse) {
	mem.joining(resp)
	mem.joining = nil
	c.joined--
}

func (c *classicGroup) renewSession(mem *classicMember) {
	mem.expires = c.m.now.Add(mem.session)
	c.m.deadlines.Schedule(c.id, mem.expires)
}

func (c *classicGroup) enter(state classicState) {
	c.state, c.since = state, c.m.now
}

func (c *classicGroup) store() {
	c.stored = true
	c.m.write(groupKey(keyClassicGroup, c.id), encodeClassic(c))
}

func (c *classicGroup) resume() {
	for _, mem := range c.members.byID {
		c.renewSession(mem)
	}
	if c.members.len() > 0 && c.members.byID[c.leader] == nil {
		c.rebalance("it has just returned to the classic protocol")
	}
}

// rebalance asks all members to join again, unless they are already doing so.
func (c *classicGroup) rebalance(why string) {
	if c.state != statePreparing {
		for _, mem := range c.members.byID {
			if mem.syncing != nil {
				mem.syncing(syncFailure(kerr.RebalanceInProgress))
				mem.syncing = nil
				c.renewSession(mem)
			}
		}
		c.joinDeadline, c.syncDeadline = c.m.now.Add(c.rebalanceTimeout()), time.Time{}
		if c.state == stateEmpty {
			c.extendInitialDelay()
		}
		c.enter(statePreparing)
		c.m.deadlines.Schedule(c.id, c.joinDeadline)
		c.m.env.note(c.id, "The group is rebalancing because "+why+".")
	}
	c.completeJoinIfReady()
}

// extendInitialDelay lets members that start together share the first rebalance (KIP-134).
func (c *classicGroup) extendInitialDelay() {
	c.initialDelayEnd = c.m.now.Add(c.m.config.InitialRebalanceDelay)
	c.m.deadlines.Schedule(c.id, c.initialDelayEnd)
}

func (c *classicGroup) rebalanceTimeout() (longest time.Duration) {
	for _, mem := range c.members.byID {
		longest = max(longest, mem.rebalanceTimeout)
	}
	return longest
}

func (c *classicGroup) completeJoinIfReady() {
	if c.state != statePreparing || c.members.len() > 0 && (c.initialDelayEnd.After(c.m.now) || len(c.pendingMembers) > 0) {
		return
	}
	if c.joined == c.members.len() {
		c.completeJoin()
	}
}

// completeJoin starts the next generation with the members that have joined.
// Static members keep their place until their sessions end.
func (c *classicGroup) completeJoin() {
	for id, mem := range c.members.byID {
		if mem.joining == nil && mem.instance == nil {
			c.members.remove(id)
		}
	}
	c.initialDelayEnd = time.Time{}
	if c.members.len() > 0 && !c.electLeader() {
		c.joinDeadline = c.m.now.Add(max(c.rebalanceTimeout(), time.Second))
		c.m.deadlines.Schedule(c.id, c.joinDeadline)
		return
	}
	c.generation++
	c.joinDeadline = time.Time{}
	if c.members.len() == 0 {
		c.protocol, c.leader = "", ""
		c.enter(stateEmpty)
		c.store()
		return
	}
	c.protocol = c.chooseProtocol()
	c.syncDeadline = c.m.now.Add(max(c.rebalanceTimeout(), time.Second))
	c.m.deadlines.Schedule(c.id, c.syncDeadline)
	c.enter(stateCompleting)
	for _, mem := range c.members.byID {
		if mem.unsynced = mem.joining != nil; mem.unsynced {
			c.answerJoin(mem, c.joinReply(mem))
			c.renewSession(mem)
		}
	}
}

// electLeader makes sure that the leader is among those that have joined.
func (c *classicGroup) electLeader() bool {
	if leader := c.members.byID[c.leader]; leader != nil && leader.joining != nil {
		return true
	}
	for mem := range c.members.sorted() {
		if mem.joining != nil {
			c.leader = mem.id
			return true
		}
	}
	return false
}

// chooseProtocol lets each member vote for its favourite among the common
// protocols. The leader's preference breaks a tie.
func (c *classicGroup) chooseProtocol() (chosen string) {
	candidates := c.members.common(c.members.byID[c.leader].protocols)
	votes := map[string]int{}
	for _, mem := range c.members.byID {
		if shared := mem.protocols.sharedWith(candidates); len(shared) > 0 {
			votes[shared[0].name]++
		}
	}
	most := 0
	for _, p := range candidates {
		if votes[p.name] > most {
			chosen, most = p.name, votes[p.name]
		}
	}
	return chosen
}

func (c *classicGroup) tick() {
	maps.DeleteFunc(c.pendingMembers, func(_ string, until time.Time) bool { return coordinator.Passed(until, c.m.now) })
	syncOver, syncTimeout := coordinator.Passed(c.syncDeadline, c.m.now), c.rebalanceTimeout()
	var why string
	for mem := range c.members.sorted() {
		switch {
		case syncOver && mem.unsynced:
			why = fmt.Sprintf("member %q did not ask for its assignment within %v", mem.id, syncTimeout)
		case !mem.waiting() && coordinator.Passed(mem.expires, c.m.now):
			why = fmt.Sprintf("member %q sent no heartbeat for %v", mem.id, mem.session)
		default:
			continue
		}
		c.members.remove(mem.id)
	}
	if syncOver {
		c.syncDeadline = time.Time{}
	}
	if coordinator.Passed(c.initialDelayEnd, c.m.now) {
		c.initialDelayEnd = time.Time{}
	}
	if why != "" {
		c.rebalance(why)
	}
	if coordinator.Passed(c.joinDeadline, c.m.now) {
		c.completeJoin()
	}
	c.completeJoinIfReady()
	c.m.scheduleNextTick(c.id, c.nextDeadline(), c.members.len()+len(c.pendingMembers))
}

func (c *classicGroup) nextDeadline() time.Time {
	next := coordinator.Earlier(c.joinDeadline, coordinator.Earlier(c.initialDelayEnd, c.syncDeadline))
	for _, until := range c.pendingMembers {
		next = coordinator.Earlier(next, until)
	}
	for _, mem := range c.members.byID {
		if !mem.waiting() {
			next = coordinator.Earlier(next, mem.expires)
		}
	}
	return next
}

func (c *classicGroup) empty() bool       { return c.state == stateEmpty }
func (c *classicGroup) stateName() string { return c.state.String() }

func (c *classicGroup) info() groupInfo {
	return groupInfo{typeName: typeClassic, protocolType: c.protocolType, since: c.since, stored: c.stored, joining: len(c.pendingMembers) > 0}
}

func (c *classicGroup) erase() {
	if c.stored {
		c.m.write(groupKey(keyClassicGroup, c.id), nil)
	}
}

func (c *classicGroup) subscribed() (map[string]bool, bool) {
	names := map[string]bool{}
	for _, mem := range c.members.byID {
		if c.protocolType != consumerProtocolType {
			return nil, false
		}
		for _, p := range mem.protocols {
			sub, ok := parseSubscription(p.metadata)
			if !ok {
				return nil, false
			}
			for _, name := range sub.Topics {
				names[name] = true
			}
		}
	}
	return names, true
}
