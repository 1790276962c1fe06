package group

import (
	"strings"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
)

type offset struct {
	offset      int64
	leaderEpoch int32
	metadata    string
	topicID     [16]byte // zero if not recorded
	committed   int64    // in ms
	expires     int64    // in ms; -1 unless an old client chose it
	order       uint64   // its place in the log
}

// offsetTable holds offsets by topic and partition. It has no empty topic.
type offsetTable map[string]map[int32]offset

// put may be given a topic name that aliases a buffer.
func (t offsetTable) put(topic string, index int32, o offset) {
	partitions := t[topic]
	if partitions == nil {
		partitions = map[int32]offset{}
		t[strings.Clone(topic)] = partitions
	}
	partitions[index] = o
}

func (t offsetTable) has(topic string, index int32) bool {
	_, ok := t[topic][index]
	return ok
}

func (t offsetTable) remove(topic string, index int32) {
	if delete(t[topic], index); len(t[topic]) == 0 {
		delete(t, topic)
	}
}

func (m *machine) putOffset(g *group, producerID int64, topic string, index int32, o offset) {
	if producerID == coordinator.NoProducer {
		if g.offsets == nil {
			g.offsets = offsetTable{}
		}
		g.offsets.put(topic, index, o)
		return
	}
	if g.pending == nil {
		g.pending = map[int64]offsetTable{}
	}
	if g.pending[producerID] == nil {
		g.pending[producerID] = offsetTable{}
	}
	if m.open[producerID] == nil {
		m.open[producerID] = map[string]struct{}{}
	}
	g.pending[producerID].put(topic, index, o)
	m.open[producerID][g.id] = struct{}{}
}

// removeOffset drops pending offsets too, because compaction will: their
// records come before the tombstone.
func (g *group) removeOffset(topic string, index int32) {
	g.offsets.remove(topic, index)
	for producerID, table := range g.pending {
		if table.remove(topic, index); len(table) == 0 {
			delete(g.pending, producerID)
		}
	}
}

// EndTransaction implements coordinator.Machine. Of two offsets the one whose
// record is later in the log wins, whenever its marker came, as in compaction.
func (m *machine) EndTransaction(producerID int64, commit bool) {
	for id := range m.open[producerID] {
		g := m.groups[id]
		if g == nil {
			continue
		}
		for topic, partitions := range g.pending[producerID] {
			for index, o := range partitions {
				if commit && o.order > g.offsets[topic][index].order {
					m.putOffset(g, coordinator.NoProducer, topic, index, o)
				}
			}
		}
		delete(g.pending, producerID)
	}
	delete(m.open, producerID)
}

func (g *group) unstable(topic string, index int32) bool {
	for _, table := range g.pending {
		if table.has(topic, index) {
			return true
		}
	}
	return false
}

// topicDeleted reports that the offset's topic is gone, though another may have its name.
func (m *machine) topicDeleted(name string, o *offset) bool {
	t, ok := m.topics.byName(name)
	return !ok || o.topicID != [16]byte{} && o.topicID != t.id
}
