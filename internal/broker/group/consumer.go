package group

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// consumerGroup is a group under the consumer protocol (KIP-848). A change raises
// its epoch and gives each member a target assignment. Members then reconcile with
// their targets one by one, with no barrier. In a large group, changes that come
// close together share an epoch.
type consumerGroup struct {
	*group
	epochs
	members  memberSet[*consumerMember]
	patterns map[string]*pattern

	owners   map[partition]*consumerMember // who holds or has yet to give up each partition
	revision uint64                        // of the catalog that hash was last checked against
}

func newConsumerGroup(g *group) *consumerGroup {
	return &consumerGroup{group: g, patterns: map[string]*pattern{}, owners: map[partition]*consumerMember{}}
}

type consumerMember struct {
	identity
	memberMetadata
	currentAssignment
	target            assignment
	rebalanceDeadline time.Time // when it must have given partitions up or, if classic, rejoined or synced
}

// memberMetadata is what a member has said about itself.
type memberMetadata struct {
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

func (p *memberMetadata) usesClassicProtocol() bool { return len(p.protocols) > 0 }

func (p *memberMetadata) offered() protocols { return p.protocols }

// sameSubscription reports that an assignor would treat the two alike.
func (p *memberMetadata) sameSubscription(q *memberMetadata) bool {
	return slices.Equal(p.topics, q.topics) && p.pattern == q.pattern && equalNames(p.assignor, q.assignor)
}

func (p *memberMetadata) equal(q *memberMetadata) bool {
	return p.sameSubscription(q) && p.clientID == q.clientID && p.host == q.host && equalNames(p.rack, q.rack) &&
		p.rebalanceTimeout == q.rebalanceTimeout && p.protocols.equal(q.protocols) && p.session == q.session
}

func (p *memberMetadata) size() int {
	size := p.protocols.size() + len(p.pattern) + len(deref(p.rack))
	for _, name := range p.topics {
		size += len(name) + 1
	}
	return size
}

func (c *consumerGroup) stateName() string {
	if c.members.len() == 0 {
		return "Empty"
	}
	if c.outdatedBy != "" {
		return "Assigning"
	}
	for _, mem := range c.members.byID {
		if mem.state != memberStable || mem.epoch != c.epoch {
			return "Reconciling"
		}
	}
	return "Stable"
}

// fits reports whether the group can hold a member with that metadata, in place
// of old if that is not nil.
func (c *consumerGroup) fits(old *consumerMember, p *memberMetadata) bool {
	if old == nil && c.members.len() >= min(c.m.config.ConsumerMaxSize, maxMembers) {
		return false
	}
	if old != nil && old.equal(p) {
		return true
	}
	size := c.members.bytes + p.size()
	if old != nil {
		size -= old.size()
	}
	return size <= maxGroupBytes
}

// addOrUpdateMember stores a member with its new metadata, and raises the epoch if the
// targets must change. Old is the same member, the static member that it replaces, or nil.
func (c *consumerGroup) addOrUpdateMember(old *consumerMember, who identity, p memberMetadata, client Client) *consumerMember {
	mem, why := old, ""
	switch {
	case old == nil:
		mem, why = &consumerMember{identity: who}, fmt.Sprintf("member %q joined", who.id)
	case !old.sameSubscription(&p):
		why = fmt.Sprintf("member %q changed its subscription", who.id)
	}
	fresh := old == nil || old.id != who.id
	if old != nil && fresh {
		c.eraseMember(old)
		mem.id, mem.epoch, mem.previousEpoch, mem.rebalanceDeadline = who.id, epochJoin, epochJoin, time.Time{}
		c.storeTarget(mem)
		c.storeCurrent(mem)
	}
	if fresh || !mem.equal(&p) {
		c.members.remove(mem.id)
		mem.memberMetadata = p
		c.members.put(mem)
		c.storeMetadata(mem)
	}
	c.renewSession(mem)
	if c.resolvePattern(mem.pattern, client) || c.revision != c.m.topics.revision() {
		c.revision = c.m.topics.revision()
		if why == "" && hashTopics(c.subscribedTopics()) != c.hash {
			why = "its topics changed"
		}
	}
	if why != "" {
		c.rebalance(why)
		c.trimTarget(mem)
	}
	return mem
}

func (c *consumerGroup) renewSession(mem *consumerMember) {
	mem.expires = c.m.now.Add(c.sessionOf(mem))
	c.m.deadlines.Schedule(c.id, mem.expires)
}

func (c *consumerGroup) sessionOf(mem *consumerMember) time.Duration {
	if mem.usesClassicProtocol() {
		return mem.session
	}
	return c.m.settings(c.id).Consumer.SessionTimeout
}

// startRebalanceTimeout starts the member's rebalance timeout, unless it is running.
func (c *consumerGroup) startRebalanceTimeout(mem *consumerMember) {
	if mem.rebalanceDeadline.IsZero() {
		mem.rebalanceDeadline = c.m.now.Add(max(mem.rebalanceTimeout, time.Millisecond))
		c.m.deadlines.Schedule(c.id, mem.rebalanceDeadline)
	}
}

// removeMember frees a member's partitions. The caller calls afterLeave.
func (c *consumerGroup) removeMember(mem *consumerMember) {
	c.release(mem)
	c.eraseMember(mem)
}

func (c *consumerGroup) afterLeave(why string) {
	if why != "" && !c.downgrade() {
		c.rebalance(why)
	}
}

func (c *consumerGroup) resume() {
	if c.epoch == 0 { // Only the tombstones of its records are left.
		c.kind = &classicGroup{group: c.group}
		return
	}
	for _, mem := range c.members.byID {
		c.claim(mem)
		c.renewSession(mem)
		if mem.state == memberUnrevoked {
			c.startRebalanceTimeout(mem)
		}
	}
	if c.hash == outdatedHash {
		c.rebalance("it changed under its last coordinator")
	}
}

func (c *consumerGroup) tick() {
	why := c.members.removeOverdue(c.group, func(mem *consumerMember) timeouts {
		return timeouts{c.sessionOf(mem), mem.rebalanceTimeout, mem.rebalanceDeadline}
	}, c.removeMember)
	if why != "" {
		c.afterLeave(why)
	} else if c.outdatedBy != "" {
		c.rebalance(c.outdatedBy)
	}
}

func (c *consumerGroup) storeMetadata(mem *consumerMember) {
	c.m.write(memberKey(keyMember, c.id, mem.id), encodeMetadata(mem))
}

func (c *consumerGroup) storeTarget(mem *consumerMember) {
	c.m.write(memberKey(keyTarget, c.id, mem.id), encodeTarget(mem.target))
}

func (c *consumerGroup) storeCurrent(mem *consumerMember) {
	c.m.write(memberKey(keyCurrent, c.id, mem.id), encodeCurrent(&mem.currentAssignment))
}

func (c *consumerGroup) storeEpoch() {
	c.m.write(groupKey(keyConsumerGroup, c.id), encodeEpoch(c.epoch, c.hash))
	c.m.write(groupKey(keyTargetEpoch, c.id), encodeEpoch(c.epoch, c.since.UnixMilli()))
}

func (c *consumerGroup) eraseMember(mem *consumerMember) {
	c.members.erase(c.group, mem.id, keyCurrent, keyTarget, keyMember)
}

func (c *consumerGroup) erase() {
	for mem := range c.members.sorted() {
		c.eraseMember(mem)
	}
	for _, expr := range slices.Sorted(maps.Keys(c.patterns)) {
		c.m.write(memberKey(keyPattern, c.id, expr), nil)
	}
	c.m.write(groupKey(keyTargetEpoch, c.id), nil)
	c.m.write(groupKey(keyConsumerGroup, c.id), nil)
}

func (c *consumerGroup) empty() bool { return c.members.len() == 0 }

func (c *consumerGroup) info() groupInfo {
	return groupInfo{typeName: typeConsumer, protocolType: consumerProtocolType, since: c.since, stored: true}
}
