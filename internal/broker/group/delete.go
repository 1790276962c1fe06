package group

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
)

func (m *machine) eraseOffset(g *group, topic string, index int32) {
	g.removeOffset(topic, index)
	m.changes = append(m.changes, coordinator.Record{Key: offsetKey(g.id, topic, index), Boundary: true})
}

// offsetFilter selects offsets.
type offsetFilter func(topic string, index int32, o *offset) bool

// eraseOffsets deletes the committed and pending offsets that are selected. It looks only
// at the given topics, or at all if that is nil.
func (m *machine) eraseOffsets(g *group, topics map[string]bool, selected offsetFilter) {
	tables := append([]offsetTable{g.offsets}, slices.Collect(maps.Values(g.pending))...)
	var o offset
	for _, table := range tables {
		for topic, partitions := range table {
			if topics != nil && !topics[topic] {
				continue
			}
			for index := range partitions {
				if o = partitions[index]; selected(topic, index, &o) {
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
	if g.is(typeShare) {
		return nil, g.kind.checkCommit(nil, false)
	}
	inUse, known := g.kind.subscribed()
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
	if !g.kind.empty() {
		return kerr.NonEmptyGroup
	}
	if g.is(typeShare) {
		return errHasShareState
	}
	m.eraseOffsets(g, nil, func(string, int32, *offset) bool { return true })
	m.eraseGroup(g)
	return nil
}

func (m *machine) eraseGroup(g *group) {
	g.kind.erase()
	m.forget(g)
}

// forgetTopics deletes the offsets of topics that have just been deleted.
func (m *machine) forgetTopics(names map[string]bool) {
	for _, g := range m.groups {
		m.eraseOffsets(g, names, func(topic string, index int32, o *offset) bool {
			return m.deletableWithTopic(g, topic, index, o)
		})
	}
}

// deletableWithTopic reports that an offset's topic is gone, and that its tombstone
// would not also delete an offset in a newer topic of that name.
func (m *machine) deletableWithTopic(g *group, topic string, index int32, o *offset) bool {
	if !m.topicDeleted(topic, o) {
		return false
	}
	for _, table := range append(slices.Collect(maps.Values(g.pending)), g.offsets) {
		if other, ok := table[topic][index]; ok && !m.topicDeleted(topic, &other) {
			return false
		}
	}
	return true
}
