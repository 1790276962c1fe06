package group

import (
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

func (c *consumerGroup) dropUnusedPatterns() {
	unused := maps.Clone(c.patterns)
	for _, mem := range c.members.byID {
		delete(unused, mem.pattern)
	}
	for _, expr := range slices.Sorted(maps.Keys(unused)) {
		delete(c.patterns, expr)
		c.m.write(memberKey(keyPattern, c.id, expr), nil)
	}
}
