package group

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
)

// The records of __consumer_offsets are Kafka's. A key starts with its kind and
// a value with its version, both int16. Strings in keys have an int16 length.
//
//	kind  rest of the key           value
//	1     group, topic, int32 part  kmsg.OffsetCommitValue
//	2     group                     kmsg.GroupMetadataValue: a classic group
//	3     group                     a consumer group's epoch
//	5     group, member             its member's metadata
//	6     group                     the epoch of its targets
//	7     group, member             a member's target
//	8     group, member             a member's current assignment
//	16    group, expression         the topics that a pattern matches
//
// The values of kinds 3 to 16 are drawn in records_consumer.go.
// Kinds 17 to 23 are a streams group's, in records_streams.go.
const (
	keyOffset        int16 = 1
	keyClassicGroup  int16 = 2
	keyConsumerGroup int16 = 3
	keyMember        int16 = 5
	keyTargetEpoch   int16 = 6
	keyTarget        int16 = 7
	keyCurrent       int16 = 8
	keyPattern       int16 = 16
)

// The value versions that are written. Newer ones are refused.
const (
	offsetVersion         = 4
	expiringOffsetVersion = 1 // the only one with an expiry time
	classicVersion        = 3
	consumerVersion       = 0
)

func groupKey(kind int16, group string) []byte {
	return kbin.AppendString(kbin.AppendInt16(make([]byte, 0, 64), kind), group)
}

func memberKey(kind int16, group, member string) []byte {
	return kbin.AppendString(groupKey(kind, group), member)
}

func offsetKey(group, topic string, partition int32) []byte {
	return kbin.AppendInt32(memberKey(keyOffset, group, topic), partition)
}

// Apply implements coordinator.Machine. Compaction drops old records of each
// key on its own, so no record may rely on another having come before it.
func (m *machine) Apply(producerID int64, r coordinator.Record) error {
	key := kbin.Reader{Src: r.Key}
	kind, id := key.Int16(), key.UnsafeString()
	if !key.Ok() {
		return fmt.Errorf("unreadable key %x", r.Key)
	}
	g := m.groups[id]
	if g == nil {
		if r.Value == nil {
			return nil
		}
		g = m.ensure(strings.Clone(id))
	}
	switch kind {
	case keyOffset:
		return m.applyOffset(g, producerID, &key, r.Value)
	case keyClassicGroup:
		if r.Value == nil && !g.is(typeClassic) {
			return nil
		}
		c := &classicGroup{group: g}
		g.kind = c
		return c.decode(r.Value)
	case keyConsumerGroup, keyMember, keyTargetEpoch, keyTarget, keyCurrent, keyPattern:
		c, ok := g.kind.(*consumerGroup)
		if !ok {
			if r.Value == nil {
				return nil
			}
			c = newConsumerGroup(g)
			g.kind = c
		}
		return c.apply(kind, &key, r.Value)
	case keyStreamsGroup, keyStreamsMember, keyStreamsTargetEpoch, keyStreamsTarget, keyStreamsCurrent, keyStreamsTopology:
		return g.applyStreams(kind, &key, r.Value)
	case keyShareMember, keyShareGroup, keyShareTargetEpoch, keyShareTarget, keyShareCurrent:
		return g.applyShare(kind, &key, r.Value)
	default:
		return unknownFormat("record kind", kind)
	}
}

func unknownFormat(what string, number int16) error {
	return fmt.Errorf("%s %d is unknown to this release; run the release that wrote it", what, number)
}

func (m *machine) applyOffset(g *group, producerID int64, key *kbin.Reader, value []byte) error {
	topic, index := key.UnsafeString(), key.Int32()
	if err := key.Complete(); err != nil {
		return err
	}
	if value == nil {
		g.removeOffset(topic, index)
		return nil
	}
	var v kmsg.OffsetCommitValue
	if err := v.ReadFrom(value); err != nil {
		return err
	}
	if v.Version > offsetVersion {
		return unknownFormat("offset version", v.Version)
	}
	m.applied++
	m.putOffset(g, producerID, topic, index, offset{
		offset: v.Offset, leaderEpoch: v.LeaderEpoch, metadata: v.Metadata, topicID: v.TopicID,
		committed: v.CommitTimestamp, expires: v.ExpireTimestamp, order: m.applied,
	})
	return nil
}

func encodeOffset(o *Offset, now time.Time, retention time.Duration) []byte {
	v := kmsg.OffsetCommitValue{
		Version: offsetVersion, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata,
		CommitTimestamp: now.UnixMilli(), TopicID: o.TopicID,
	}
	if retention > 0 {
		v.Version, v.ExpireTimestamp = expiringOffsetVersion, now.Add(retention).UnixMilli()
	}
	return v.AppendTo(make([]byte, 0, 48+len(o.Metadata)))
}

func encodeClassic(c *classicGroup) []byte {
	v := kmsg.GroupMetadataValue{
		Version: classicVersion, ProtocolType: c.protocolType, Generation: c.generation,
		Leader: nullIfEmpty(c.leader), CurrentStateTimestamp: c.since.UnixMilli(),
	}
	if c.members.len() > 0 {
		v.Protocol = &c.protocol
	}
	for mem := range c.members.sorted() {
		v.Members = append(v.Members, kmsg.GroupMetadataValueMember{
			MemberID: mem.id, InstanceID: mem.instance, ClientID: mem.client.ID, ClientHost: mem.client.Host,
			RebalanceTimeoutMillis: int32(mem.rebalanceTimeout.Milliseconds()),
			SessionTimeoutMillis:   int32(mem.session.Milliseconds()),
			Subscription:           mem.protocols.metadata(c.protocol), Assignment: mem.assignment,
		})
	}
	return v.AppendTo(nil)
}

func (c *classicGroup) decode(value []byte) error {
	if value == nil {
		return nil
	}
	var v kmsg.GroupMetadataValue
	if err := v.ReadFrom(bytes.Clone(value)); err != nil {
		return err
	}
	if v.Version > classicVersion {
		return unknownFormat("group version", v.Version)
	}
	*c = classicGroup{
		group: c.group, since: time.UnixMilli(v.CurrentStateTimestamp), generation: v.Generation, protocolType: v.ProtocolType,
		protocol: deref(v.Protocol), leader: deref(v.Leader), stored: true,
	}
	for _, mem := range v.Members {
		c.state = stateStable
		c.members.put(&classicMember{
			identity: identity{id: mem.MemberID, instance: mem.InstanceID},
			client:   Client{ID: mem.ClientID, Host: mem.ClientHost},
			session:  millis(mem.SessionTimeoutMillis), rebalanceTimeout: millis(mem.RebalanceTimeoutMillis),
			protocols: protocols{{c.protocol, mem.Subscription}}, assignment: mem.Assignment,
		})
	}
	return nil
}
