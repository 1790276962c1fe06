package group

// expireOffsets deletes expired offsets, and then groups that have nothing left.
//
// An offset that only the default retention has outdated goes once its log starts
// beyond it: until then, losing it would make the group skip or repeat records.
// Given no starts, it lists the partitions for which it needs them in needLogStart.
func (m *machine) expireOffsets(starts map[partition]int64) {
	recordGone := func(name string, index int32, o *offset) bool {
		if m.config.OffsetsRetentionStated || o.expires >= 0 {
			return true
		}
		t, _ := m.topics.byName(name)
		start, known := starts[partition{t.id, index}]
		if starts == nil {
			if m.needLogStart == nil {
				m.needLogStart = map[partition]struct{}{}
			}
			m.needLogStart[partition{t.id, index}] = struct{}{}
		}
		return known && o.offset < start
	}
	for _, g := range m.groups {
		inUse, known := g.kind.subscribed()
		m.eraseOffsets(g, nil, func(topic string, index int32, o *offset) bool {
			return m.deletableWithTopic(g, topic, index, o) ||
				known && !inUse[topic] && m.expired(g, o) && !g.unstable(topic, index) && recordGone(topic, index, o)
		})
		if g.unused() && !g.kind.info().permanent {
			m.eraseGroup(g)
			m.env.note(g.id, "The group was removed because it has no members and no offsets left.")
		}
	}
}

// expired is for an offset that no member reads. Retention counts from its
// commit or from when the last member left, whichever is later (KIP-211).
func (m *machine) expired(g *group, o *offset) bool {
	if o.expires >= 0 {
		return m.now.UnixMilli() >= o.expires
	}
	from := o.committed
	if g.kind.empty() {
		from = max(from, g.kind.info().since.UnixMilli())
	}
	return m.now.UnixMilli()-from >= m.config.OffsetsRetention.Milliseconds()
}
