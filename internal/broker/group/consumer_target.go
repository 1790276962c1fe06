package group

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"
)

func (c *consumerGroup) subscribed() (map[string]bool, bool) {
	names := map[string]bool{}
	for _, mem := range c.members {
		for _, name := range slices.Concat(mem.topics, c.matched(mem)) {
			names[name] = true
		}
	}
	return names, true
}

// subscribedTopics returns the subscribed topics that exist, by name.
func (c *consumerGroup) subscribedTopics() []topic {
	var topics []topic
	names, _ := c.subscribed()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if t, ok := c.m.topics.byName(name); ok {
			topics = append(topics, t)
		}
	}
	return topics
}

// hashTopics is stored with the epoch, so that a new coordinator can tell
// whether the targets still fit the topics.
func hashTopics(topics []topic) int64 {
	h := fnv.New64a()
	for _, t := range topics {
		h.Write(binary.BigEndian.AppendUint32(t.id[:], uint32(t.partitions)))
	}
	return int64(h.Sum64())
}

// assignor returns the one that most members ask for, or else the default.
func (c *consumerGroup) assignor() string {
	votes := map[string]int{}
	for _, mem := range c.members {
		votes[deref(mem.assignor)]++
	}
	return slices.MaxFunc(c.m.config.ConsumerAssignors, func(a, b string) int { return cmp.Compare(votes[a], votes[b]) })
}

// bumpEpoch starts a new epoch, with a new target for every member.
func (c *consumerGroup) bumpEpoch(why string) {
	c.dropUnusedPatterns()
	topics := c.subscribedTopics()
	// Instance ids come first, so that ranges stay put when static members restart.
	members := slices.SortedFunc(maps.Values(c.members), func(a, b *consumerMember) int {
		return cmp.Or(cmp.Compare(deref(a.instance), deref(b.instance)), cmp.Compare(a.id, b.id))
	})
	assign := assignUniformly
	if c.assignor() == rangeAssignor {
		assign = assignRanges
	}
	for i, target := range assign(topics, c.subscribers(topics, members)) {
		if mem := members[i]; !target.same(mem.target) {
			mem.target = target
			c.storeTarget(mem)
		}
	}
	c.epoch = max(c.epoch, 1) + 1 // Kafka counts the empty group as epoch 1
	c.since, c.lastChange, c.hash = c.m.now, c.m.now, hashTopics(topics)
	c.storeEpoch()
	c.m.env.note(c.id, "The group is rebalancing because "+why+".")
}

func (c *consumerGroup) subscribers(topics []topic, members []*consumerMember) []subscriber {
	position := make(map[string]int, len(topics))
	for i, t := range topics {
		position[t.name] = i
	}
	subscribers := make([]subscriber, len(members))
	for i, mem := range members {
		var wanted []int
		for _, name := range slices.Concat(mem.topics, c.matched(mem)) {
			if t, ok := position[name]; ok {
				wanted = append(wanted, t)
			}
		}
		slices.Sort(wanted)
		subscribers[i] = subscriber{topics: slices.Compact(wanted), previous: mem.target}
	}
	return subscribers
}
