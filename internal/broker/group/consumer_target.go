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
	for _, mem := range c.members.byID {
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
	for _, mem := range c.members.byID {
		votes[deref(mem.assignor)]++
	}
	return slices.MaxFunc(c.m.config.ConsumerAssignors, func(a, b string) int { return cmp.Compare(votes[a], votes[b]) })
}

func (c *consumerGroup) rebalance(why string) { c.outdate(c.group, c, why) }

// trimTarget takes from a member's outdated target the topics that it no longer wants.
func (c *consumerGroup) trimTarget(mem *consumerMember) {
	if c.outdatedBy == "" {
		return
	}
	before := len(mem.target)
	maps.DeleteFunc(mem.target, func(p partition, _ int32) bool {
		t, _ := c.m.topics.byID(p.topic)
		_, named := slices.BinarySearch(mem.topics, t.name)
		_, matched := slices.BinarySearch(c.matched(mem), t.name)
		return !named && !matched
	})
	if len(mem.target) < before {
		c.storeTarget(mem)
	}
}

// bumpEpoch starts a new epoch, with a new target for every member.
func (c *consumerGroup) bumpEpoch() {
	c.dropUnusedPatterns()
	topics := c.subscribedTopics()
	// Instance ids come first, so that ranges stay put when static members restart.
	members := slices.SortedFunc(maps.Values(c.members.byID), func(a, b *consumerMember) int {
		return cmp.Or(cmp.Compare(deref(a.instance), deref(b.instance)), cmp.Compare(a.id, b.id))
	})
	assign := assignUniformly
	if c.assignor() == rangeAssignor {
		assign = assignRanges
	}
	subscribers := c.subscribers(topics, members)
	size := retarget(subscribers, assign(topics, subscribers), func(i int, target assignment) {
		members[i].target = target
		c.storeTarget(members[i])
	})
	c.startEpoch(c.group, hashTopics(topics), max(batchInterval(size), c.m.settings(c.id).Consumer.AssignmentInterval))
	c.storeEpoch()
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
