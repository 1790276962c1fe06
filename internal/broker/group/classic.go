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

type classicGroup struct {
	state        classicState
	since        time.Time // of the state
	generation   int32
	protocolType string
	protocol     string
	leader       string
	members      roster[*classicMember]
	invited      map[string]time.Time // ids handed out, and until when they may be used
	stored       bool                 // the log has a record of the group

	joinBy    time.Time // while preparing: when to go on without the missing
	holdUntil time.Time // while preparing a first generation: more may be starting
	syncBy    time.Time // when members that have not asked for their assignment go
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

// waiting members cannot send heartbeats, so their sessions do not run out.
func (mem *classicMember) waiting() bool { return mem.joining != nil || mem.syncing != nil }

// refuse answers whatever the member is waiting for with an error.
func (mem *classicMember) refuse(err error) {
	if mem.joining != nil {
		mem.joining(joinFailure(mem.id, err))
	}
	if mem.syncing != nil {
		mem.syncing(syncFailure(err))
	}
	mem.joining, mem.syncing = nil, nil
}

func (m *machine) keepClassic(g *group, mem *classicMember) {
	mem.expires = m.now.Add(mem.session)
	m.deadlines.Wake(g.id, mem.expires)
}

func (m *machine) enter(g *group, state classicState) {
	g.classic.state, g.classic.since = state, m.now
}

func (m *machine) storeClassic(g *group) {
	g.classic.stored = true
	m.write(groupKey(keyClassicGroup, g.id), encodeClassic(&g.classic))
}

func (m *machine) resumeClassic(g *group) {
	c := &g.classic
	for _, mem := range c.members {
		m.keepClassic(g, mem)
	}
	if len(c.members) > 0 && c.members[c.leader] == nil {
		m.rebalance(g, "it has just returned to the classic protocol")
	}
}

// rebalance asks all members to join again, unless they are already doing so.
func (m *machine) rebalance(g *group, why string) {
	c := &g.classic
	if c.state != statePreparing {
		for _, mem := range c.members {
			if mem.syncing != nil {
				mem.syncing(syncFailure(kerr.RebalanceInProgress))
				mem.syncing = nil
				m.keepClassic(g, mem)
			}
		}
		c.joinBy, c.syncBy = m.now.Add(c.rebalanceTimeout()), time.Time{}
		if c.state == stateEmpty {
			m.holdForOthers(g)
		}
		m.enter(g, statePreparing)
		m.deadlines.Wake(g.id, c.joinBy)
		m.world.note(g.id, "The group is rebalancing because "+why+".")
	}
	m.completeJoinIfReady(g)
}

// holdForOthers spares members that start together a rebalance each.
func (m *machine) holdForOthers(g *group) {
	g.classic.holdUntil = m.now.Add(m.config.InitialRebalanceDelay)
	m.deadlines.Wake(g.id, g.classic.holdUntil)
}

func (c *classicGroup) rebalanceTimeout() (longest time.Duration) {
	for _, mem := range c.members {
		longest = max(longest, mem.rebalanceTimeout)
	}
	return longest
}

func (m *machine) completeJoinIfReady(g *group) {
	c := &g.classic
	if c.state != statePreparing || len(c.members) > 0 && (c.holdUntil.After(m.now) || len(c.invited) > 0) {
		return
	}
	for _, mem := range c.members {
		if mem.joining == nil {
			return
		}
	}
	m.completeJoin(g)
}

// completeJoin starts the next generation with the members that have joined.
// Static members keep their place until their sessions end.
func (m *machine) completeJoin(g *group) {
	c := &g.classic
	maps.DeleteFunc(c.members, func(_ string, mem *classicMember) bool {
		return mem.joining == nil && mem.instance == nil
	})
	c.holdUntil = time.Time{}
	if len(c.members) > 0 && !c.electLeader() {
		c.joinBy = m.now.Add(max(c.rebalanceTimeout(), time.Second))
		m.deadlines.Wake(g.id, c.joinBy)
		return
	}
	c.generation++
	c.joinBy = time.Time{}
	if len(c.members) == 0 {
		c.protocol, c.leader = "", ""
		m.enter(g, stateEmpty)
		m.storeClassic(g)
		return
	}
	c.protocol = c.chooseProtocol()
	c.syncBy = m.now.Add(max(c.rebalanceTimeout(), time.Second))
	m.deadlines.Wake(g.id, c.syncBy)
	m.enter(g, stateCompleting)
	for _, mem := range c.members {
		if mem.unsynced = mem.joining != nil; mem.unsynced {
			mem.joining(c.joinReply(mem))
			mem.joining = nil
			m.keepClassic(g, mem)
		}
	}
}

// electLeader makes sure that the leader is among those that have joined.
func (c *classicGroup) electLeader() bool {
	if leader := c.members[c.leader]; leader != nil && leader.joining != nil {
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

// common returns those of offered that every member supports.
func (c *classicGroup) common(offered protocols) protocols {
	for _, mem := range c.members {
		offered = offered.sharedWith(mem.protocols)
	}
	return offered
}

// chooseProtocol lets each member vote for its favourite among the common
// protocols. The leader's preference breaks a tie.
func (c *classicGroup) chooseProtocol() (chosen string) {
	candidates := c.common(c.members[c.leader].protocols)
	votes := map[string]int{}
	for _, mem := range c.members {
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

func (m *machine) tickClassic(g *group) {
	c := &g.classic
	maps.DeleteFunc(c.invited, func(_ string, until time.Time) bool { return coordinator.Passed(until, m.now) })
	syncOver := coordinator.Passed(c.syncBy, m.now)
	var why string
	for mem := range c.members.sorted() {
		switch {
		case syncOver && mem.unsynced:
			why = fmt.Sprintf("member %q did not ask for its assignment within %v", mem.id, c.rebalanceTimeout())
		case !mem.waiting() && coordinator.Passed(mem.expires, m.now):
			why = fmt.Sprintf("member %q sent no heartbeat for %v", mem.id, mem.session)
		default:
			continue
		}
		delete(c.members, mem.id)
	}
	if syncOver {
		c.syncBy = time.Time{}
	}
	if coordinator.Passed(c.holdUntil, m.now) {
		c.holdUntil = time.Time{}
	}
	if why != "" {
		m.rebalance(g, why)
	}
	if coordinator.Passed(c.joinBy, m.now) {
		m.completeJoin(g)
	}
	m.completeJoinIfReady(g)
	m.deadlines.Wake(g.id, c.nextDeadline())
}

func (c *classicGroup) nextDeadline() time.Time {
	next := coordinator.Earlier(c.joinBy, coordinator.Earlier(c.holdUntil, c.syncBy))
	for _, until := range c.invited {
		next = coordinator.Earlier(next, until)
	}
	for _, mem := range c.members {
		if !mem.waiting() {
			next = coordinator.Earlier(next, mem.expires)
		}
	}
	return next
}
