package group

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
)

// Member epochs with a meaning of their own.
const (
	epochJoin        = 0
	epochLeave       = -1
	epochStaticLeave = -2 // gone for now: the partitions wait for its return
)

// consumerGroup is a group under the consumer protocol. Every change raises its
// epoch and sets each member a target. Members then move to their targets one
// by one, with no barrier.
type consumerGroup struct {
	epoch    int32
	since    time.Time // of the epoch
	hash     int64     // of the subscribed topics at that epoch
	members  roster[*consumerMember]
	patterns map[string]*pattern

	owners    map[partition]*consumerMember // who holds or has yet to give up each partition
	revision  uint64                        // of the catalog that hash was last checked against
	disturbed time.Time                     // when a target or an assignment last changed
}

func newConsumerGroup() *consumerGroup {
	return &consumerGroup{
		members: roster[*consumerMember]{}, patterns: map[string]*pattern{}, owners: map[partition]*consumerMember{},
	}
}

type consumerMember struct {
	identity
	profile
	progress
	target assignment
	actBy  time.Time // when it must have given partitions up or, if classic, rejoined or synced
}

// profile is what a member has said about itself.
type profile struct {
	clientID, host   string
	rack             *string
	topics           []string // sorted
	pattern          string
	assignor         *string
	rebalanceTimeout time.Duration

	// Set only for a member that still speaks the classic protocol.
	protocols protocols
	session   time.Duration
}

func (p *profile) speaksClassic() bool { return len(p.protocols) > 0 }

// sameWishes reports that an assignor would treat the two alike.
func (p *profile) sameWishes(q *profile) bool {
	return slices.Equal(p.topics, q.topics) && p.pattern == q.pattern && equalNames(p.assignor, q.assignor)
}

func (p *profile) equal(q *profile) bool {
	return p.sameWishes(q) && p.clientID == q.clientID && p.host == q.host && equalNames(p.rack, q.rack) &&
		p.rebalanceTimeout == q.rebalanceTimeout && p.protocols.equal(q.protocols) && p.session == q.session
}

func (p *profile) size() int {
	size := p.protocols.size() + len(p.pattern) + len(deref(p.rack))
	for _, name := range p.topics {
		size += len(name) + 1
	}
	return size
}

func (c *consumerGroup) state() string {
	if len(c.members) == 0 {
		return "Empty"
	}
	for _, mem := range c.members {
		if mem.phase != phaseStable || mem.epoch != c.epoch {
			return "Reconciling"
		}
	}
	return "Stable"
}

// fits reports whether the group can hold a member with that profile, in place
// of old if that is not nil.
func (m *machine) fits(c *consumerGroup, old *consumerMember, p *profile) bool {
	if old == nil && len(c.members) >= min(m.config.ConsumerMaxSize, maxMembers) {
		return false
	}
	if old != nil && old.equal(p) {
		return true
	}
	size := p.size()
	for _, mem := range c.members {
		if mem != old {
			size += mem.size()
		}
	}
	return size <= maxGroupBytes
}

// seat records a member with its new profile and has the targets follow. Old is
// the same member, the static member whose place it takes, or nil.
func (m *machine) seat(g *group, old *consumerMember, who identity, p profile, client Client) *consumerMember {
	c, mem, why := g.consumer, old, ""
	switch {
	case old == nil:
		mem, why = &consumerMember{identity: who}, fmt.Sprintf("member %q joined", who.id)
	case !old.sameWishes(&p):
		why = fmt.Sprintf("member %q changed its subscription", who.id)
	}
	fresh := old == nil || old.id != who.id
	if old != nil && fresh {
		m.eraseMember(g, old)
		mem.id, mem.epoch, mem.previousEpoch, mem.actBy = who.id, epochJoin, epochJoin, time.Time{}
		m.storeTarget(g, mem)
		m.storeProgress(g, mem)
	}
	if fresh || !mem.equal(&p) {
		mem.profile, c.members[mem.id] = p, mem
		m.storeProfile(g, mem)
	}
	m.keepConsumer(g, mem)
	if m.resolvePattern(g, mem.pattern, client) || c.revision != m.topics.revision() {
		c.revision = m.topics.revision()
		if why == "" && hashTopics(m.subscribedTopics(c)) != c.hash {
			why = "its topics changed"
		}
	}
	if why != "" {
		m.retarget(g, why)
	}
	return mem
}

func (m *machine) keepConsumer(g *group, mem *consumerMember) {
	mem.expires = m.now.Add(m.sessionOf(mem))
	m.deadlines.Wake(g.id, mem.expires)
}

func (m *machine) sessionOf(mem *consumerMember) time.Duration {
	if mem.speaksClassic() {
		return mem.session
	}
	return m.config.ConsumerSessionTimeout
}

// expectAction starts the member's rebalance timeout, unless it is running.
func (m *machine) expectAction(g *group, mem *consumerMember) {
	if mem.actBy.IsZero() {
		mem.actBy = m.now.Add(max(mem.rebalanceTimeout, time.Millisecond))
		m.deadlines.Wake(g.id, mem.actBy)
	}
}

// removeConsumer frees a member's partitions. The caller regroups afterwards.
func (m *machine) removeConsumer(g *group, mem *consumerMember) {
	g.consumer.release(mem)
	m.eraseMember(g, mem)
}

// regroup shares the partitions out among the members that remain.
func (m *machine) regroup(g *group, why string) {
	if !m.downgrade(g) {
		m.retarget(g, why)
	}
}

func (m *machine) resumeConsumer(g *group) {
	g.classic = classicGroup{}
	for _, mem := range g.consumer.members {
		g.consumer.claim(mem)
		m.keepConsumer(g, mem)
		if mem.phase == phaseRevoking {
			m.expectAction(g, mem)
		}
	}
}

func (m *machine) tickConsumer(g *group) {
	var why string
	var next time.Time
	for mem := range g.consumer.members.sorted() {
		switch {
		case coordinator.Passed(mem.expires, m.now):
			why = fmt.Sprintf("member %q sent no heartbeat for %v", mem.id, m.sessionOf(mem))
		case coordinator.Passed(mem.actBy, m.now):
			why = fmt.Sprintf("member %q did not follow a rebalance within %v", mem.id, mem.rebalanceTimeout)
		default:
			next = coordinator.Earlier(next, coordinator.Earlier(mem.expires, mem.actBy))
			continue
		}
		m.removeConsumer(g, mem)
	}
	m.deadlines.Wake(g.id, next)
	if why != "" {
		m.regroup(g, why)
	}
}

func (m *machine) storeProfile(g *group, mem *consumerMember) {
	m.write(memberKey(keyMember, g.id, mem.id), encodeProfile(mem))
}

func (m *machine) storeTarget(g *group, mem *consumerMember) {
	m.write(memberKey(keyTarget, g.id, mem.id), encodeTarget(mem.target))
}

func (m *machine) storeProgress(g *group, mem *consumerMember) {
	m.write(memberKey(keyProgress, g.id, mem.id), encodeProgress(&mem.progress))
}

func (m *machine) storeEpoch(g *group) {
	c := g.consumer
	m.write(groupKey(keyConsumerGroup, g.id), encodeEpoch(c.epoch, c.hash))
	m.write(groupKey(keyTargetEpoch, g.id), encodeEpoch(c.epoch, c.since.UnixMilli()))
}

func (m *machine) eraseMember(g *group, mem *consumerMember) {
	delete(g.consumer.members, mem.id)
	for _, kind := range []int16{keyProgress, keyTarget, keyMember} {
		m.write(memberKey(kind, g.id, mem.id), nil)
	}
}

// eraseConsumer leaves an empty classic group with the same offsets.
func (m *machine) eraseConsumer(g *group) {
	for mem := range g.consumer.members.sorted() {
		m.eraseMember(g, mem)
	}
	for _, expr := range slices.Sorted(maps.Keys(g.consumer.patterns)) {
		m.write(memberKey(keyPattern, g.id, expr), nil)
	}
	m.write(groupKey(keyTargetEpoch, g.id), nil)
	m.write(groupKey(keyConsumerGroup, g.id), nil)
	g.consumer = nil
}
