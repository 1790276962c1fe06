package group

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// pattern is a regular expression that members subscribe to.
type pattern struct {
	topics   []string // sorted
	revision uint64   // of the catalog that they were found in
}

// compilePattern reads RE2, as Kafka does, to match whole names.
func compilePattern(expr string) (*regexp.Regexp, error) {
	re, err := regexp.Compile(expr)
	if err != nil {
		return nil, errcode.New(kerr.InvalidRegularExpression,
			"SubscribedTopicRegex `%s` is not a valid regular expression: %v.", expr, err)
	}
	re.Longest()
	return re, nil
}

// resolvePattern matches a pattern against the topics that client may see, if
// they have changed, and reports whether the result has.
func (c *consumerGroup) resolvePattern(expr string, client Client) bool {
	old := c.patterns[expr]
	if expr == "" || old != nil && old.revision == c.m.topics.revision() {
		return false
	}
	re, err := compilePattern(expr)
	if err != nil {
		return false // unreachable: it was checked when the member subscribed
	}
	p := &pattern{revision: c.m.topics.revision()}
	for t := range c.m.topics.all() {
		if re.FindString(t.name) == t.name && client.MayDescribe(t.name) {
			p.topics = append(p.topics, t.name)
		}
	}
	slices.Sort(p.topics)
	c.patterns[expr] = p
	if old != nil && slices.Equal(old.topics, p.topics) {
		return false
	}
	c.m.write(memberKey(keyPattern, c.id, expr), encodePattern(p, c.m.now))
	return true
}

// matched returns the topics that a member subscribes to through its pattern.
func (c *consumerGroup) matched(mem *consumerMember) []string {
	if p := c.patterns[mem.pattern]; p != nil {
		return p.topics
	}
	return nil
}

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

// retarget starts a new epoch, with a new target for every member.
func (c *consumerGroup) retarget(why string) {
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
	c.since, c.disturbed, c.hash = c.m.now, c.m.now, hashTopics(topics)
	c.storeEpoch()
	c.m.world.note(c.id, "The group is rebalancing because "+why+".")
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

func (c *consumerGroup) dropUnusedPatterns() {
	unused := maps.Clone(c.patterns)
	for _, mem := range c.members {
		delete(unused, mem.pattern)
	}
	for _, expr := range slices.Sorted(maps.Keys(unused)) {
		delete(c.patterns, expr)
		c.m.write(memberKey(keyPattern, c.id, expr), nil)
	}
}
