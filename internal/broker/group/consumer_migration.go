package group

import (
	"encoding/binary"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// consumerProtocolType is the one protocol type whose subscriptions and
// assignments the coordinator can read.
const consumerProtocolType = "consumer"

const newestEmbeddedVersion = 3

func (m *machine) migrates(direction string) bool {
	return m.config.ConsumerMigrationPolicy == direction || m.config.ConsumerMigrationPolicy == "bidirectional"
}

// upgrade turns a classic group into a consumer group. Its members keep their
// partitions and go on speaking the classic protocol.
func (c *classicGroup) upgrade() error {
	refuse := func(why string) error {
		return errcode.New(kerr.GroupIDNotFound, "Cannot upgrade classic group %s to consumer group because %s.", c.id, why)
	}
	switch {
	case c.empty():
	case !c.m.migrates("upgrade"):
		return refuse("group.consumer.migration.policy forbids it")
	case c.protocolType != consumerProtocolType:
		return refuse("the group does not use the consumer embedded protocol")
	case c.members.len() > c.m.config.ConsumerMaxSize:
		return refuse("the group is larger than group.consumer.max.size")
	}
	next := newConsumerGroup(c.group)
	next.epoch, next.since = 1, c.m.now
	if !c.empty() {
		next.epoch = max(c.generation, 1)
	}
	for _, mem := range c.members.byID {
		converted, ok := c.m.convert(mem, c.generation)
		if !ok {
			return refuse("a custom assignor is in use, whose data the coordinator cannot carry over")
		}
		next.members.put(converted)
	}
	for _, mem := range c.members.byID {
		c.refuse(mem, kerr.RebalanceInProgress)
	}
	c.convertTo(next)
	next.resume()
	for mem := range next.members.sorted() {
		next.storeMetadata(mem)
		next.storeTarget(mem)
		next.storeCurrent(mem)
	}
	next.storeEpoch()
	return nil
}

func (m *machine) convert(mem *classicMember, generation int32) (*consumerMember, bool) {
	sub, ok := parseSubscription(mem.protocols[0].metadata)
	var given kmsg.ConsumerMemberAssignment
	if !ok || len(mem.assignment) > 0 && given.ReadFrom(mem.assignment) != nil || len(given.UserData) > 0 {
		return nil, false
	}
	assigned := assignment{}
	for _, t := range given.Topics {
		m.addByName(assigned, t.Topic, t.Partitions, generation)
	}
	converted := &consumerMember{
		identity:          mem.identity,
		memberMetadata:    classicMetadata(mem.client, sub, mem.protocols, mem.session, mem.rebalanceTimeout),
		currentAssignment: currentAssignment{epoch: generation, previousEpoch: generation, assigned: assigned},
		target:            maps.Clone(assigned),
	}
	return converted, true
}

// downgrade turns a consumer group that has only classic members left into a
// classic group, and reports whether it did.
func (c *consumerGroup) downgrade() bool {
	if n := c.members.len(); n == 0 || n > c.members.classic || n > c.m.config.MaxSize || !c.m.migrates("downgrade") {
		return false
	}
	classic := &classicGroup{
		group: c.group, state: stateStable, since: c.m.now, generation: c.epoch,
		protocolType: consumerProtocolType,
	}
	for mem := range c.members.sorted() {
		held := maps.Clone(mem.assigned)
		maps.Copy(held, mem.revoking)
		classic.leader = mem.id
		classic.members.put(&classicMember{
			identity: mem.identity, client: Client{ID: mem.clientID, Host: mem.host},
			session: mem.session, rebalanceTimeout: mem.rebalanceTimeout,
			protocols: mem.protocols, assignment: c.m.classicAssignment(mem, held),
		})
	}
	// Stored without a leader, the group rebalances under a new coordinator too.
	classic.protocol, classic.leader = classic.chooseProtocol(), ""
	c.convertTo(classic)
	classic.store()
	classic.resume()
	return true
}

func parseSubscription(metadata []byte) (*kmsg.ConsumerMemberMetadata, bool) {
	var sub kmsg.ConsumerMemberMetadata
	if sub.ReadFrom(metadata) == nil {
		return &sub, true
	}
	// Some clients claim a version whose later fields they leave out.
	if len(metadata) < 2 {
		return nil, false
	}
	return &sub, sub.ReadFrom(append([]byte{0, 0}, metadata[2:]...)) == nil
}

func classicMetadata(client Client, sub *kmsg.ConsumerMemberMetadata, offered protocols, session, rebalance time.Duration) memberMetadata {
	return memberMetadata{
		clientID: client.ID, host: client.Host, rack: nullIfEmpty(deref(sub.Rack)), topics: sortedSet(sub.Topics),
		rebalanceTimeout: rebalance, protocols: offered, session: session,
	}
}

func (m *machine) addByName(a assignment, name string, indexes []int32, epoch int32) {
	if t, ok := m.topics.byName(name); ok {
		a.add(t.id, indexes, epoch)
	}
}

// classicAssignment encodes partitions in the version of the member's subscription.
func (m *machine) classicAssignment(mem *consumerMember, a assignment) []byte {
	version := min(binary.BigEndian.Uint16(mem.protocols[0].metadata), newestEmbeddedVersion)
	encoded := kmsg.ConsumerMemberAssignment{Version: int16(version)}
	for _, held := range a.byTopic() {
		if t, ok := m.topics.byID(held.topic); ok {
			encoded.Topics = append(encoded.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.name, Partitions: held.indexes})
		}
	}
	return encoded.AppendTo(nil)
}
