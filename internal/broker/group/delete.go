package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
)

// subscribed returns the topics that the group's members read. It returns false
// if they speak a protocol that does not tell.
func (g *group) subscribed() (map[string]bool, bool) {
	if g.consumer != nil {
		return g.consumer.subscribed(), true
	}
	names := map[string]bool{}
	for _, mem := range g.classic.members {
		if g.classic.protocolType != consumerProtocolType {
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

func (m *machine) eraseOffset(g *group, topic string, index int32) {
	g.removeOffset(topic, index)
	m.changes = append(m.changes, coordinator.Record{Key: offsetKey(g.id, topic, index), Boundary: true})
}

// eraseOffsets deletes the committed and pending offsets that doomed picks.
func (m *machine) eraseOffsets(g *group, doomed func(topic string, index int32, o *offset) bool) {
	tables := append([]offsetTable{g.offsets}, slices.Collect(maps.Values(g.pending))...)
	var o offset
	for _, table := range tables {
		for topic, partitions := range table {
			for index := range partitions {
				if o = partitions[index]; doomed(topic, index, &o) {
					m.eraseOffset(g, topic, index)
				}
			}
		}
	}
}

// deleteOffsets handles OffsetDelete, and returns the topics that it refused
// because members read them.
func (m *machine) deleteOffsets(id string, topics []kmsg.OffsetDeleteRequestTopic) (map[string]bool, error) {
	g := m.groups[id]
	if g == nil {
		return nil, groupNotFound(id)
	}
	inUse, known := g.subscribed()
	if !known {
		return nil, kerr.NonEmptyGroup
	}
	for _, t := range topics {
		for _, p := range t.Partitions {
			if !inUse[t.Topic] && (g.offsets.has(t.Topic, p.Partition) || g.unstable(t.Topic, p.Partition)) {
				m.eraseOffset(g, t.Topic, p.Partition)
			}
		}
	}
	return inUse, nil
}

// deleteGroup handles one group of DeleteGroups.
func (m *machine) deleteGroup(id string) error {
	g := m.groups[id]
	if g == nil {
		return groupNotFound(id)
	}
	if !g.empty() {
		return kerr.NonEmptyGroup
	}
	m.eraseOffsets(g, func(string, int32, *offset) bool { return true })
	m.eraseGroup(g)
	return nil
}

func (m *machine) eraseGroup(g *group) {
	if g.consumer != nil {
		m.eraseConsumer(g)
	} else if g.classic.stored {
		m.write(groupKey(keyClassicGroup, g.id), nil)
	}
	m.forget(g)
}

// forgetTopics deletes the offsets of topics that have just been deleted.
func (m *machine) forgetTopics(names map[string]bool) {
	for _, g := range m.groups {
		m.eraseOffsets(g, func(topic string, index int32, o *offset) bool {
			return names[topic] && m.orphanedAlone(g, topic, index, o)
		})
	}
}

// orphanedAlone reports that an offset's topic is gone, and that its tombstone
// would not also delete an offset in a newer topic of that name.
func (m *machine) orphanedAlone(g *group, topic string, index int32, o *offset) bool {
	if !m.orphaned(topic, o) {
		return false
	}
	for _, table := range append(slices.Collect(maps.Values(g.pending)), g.offsets) {
		if other, ok := table[topic][index]; ok && !m.orphaned(topic, &other) {
			return false
		}
	}
	return true
}

// sweep deletes expired offsets, and then groups that have nothing left.
//
// An offset that only the default retention has outdated goes once its log starts
// beyond it: until then, losing it would make the group skip or repeat records.
// Given no starts, sweep lists in lapsed the partitions for which it needs them.
func (m *machine) sweep(starts map[partition]int64) {
	passed := func(name string, index int32, o *offset) bool {
		if m.config.OffsetsRetentionStated || o.expires >= 0 {
			return true
		}
		t, _ := m.topics.byName(name)
		start, known := starts[partition{t.id, index}]
		if starts == nil {
			if m.lapsed == nil {
				m.lapsed = map[partition]struct{}{}
			}
			m.lapsed[partition{t.id, index}] = struct{}{}
		}
		return known && o.offset < start
	}
	for _, g := range m.groups {
		inUse, known := g.subscribed()
		m.eraseOffsets(g, func(topic string, index int32, o *offset) bool {
			return m.orphanedAlone(g, topic, index, o) ||
				known && !inUse[topic] && m.expired(g, o) && !g.unstable(topic, index) && passed(topic, index, o)
		})
		if g.idle() && !g.hasOffsets() {
			m.eraseGroup(g)
			m.world.note(g.id, "The group was removed because it has no members and no offsets left.")
		}
	}
}

// expired is for an offset that no member reads. Retention counts from its
// commit or from when the last member left, whichever is later.
func (m *machine) expired(g *group, o *offset) bool {
	if o.expires >= 0 {
		return m.now.UnixMilli() >= o.expires
	}
	from := o.committed
	if g.empty() && g.consumer != nil {
		from = max(from, g.consumer.since.UnixMilli())
	} else if g.empty() {
		from = max(from, g.classic.since.UnixMilli())
	}
	return m.now.UnixMilli()-from >= m.config.OffsetsRetention.Milliseconds()
}
