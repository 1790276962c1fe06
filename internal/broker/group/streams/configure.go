package streams

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Status tells a member, in a successful reply, what keeps it from working.
type Status = kmsg.StreamsGroupHeartbeatResponseStatus

// The codes of a Status.
const (
	StaleTopology int8 = iota
	MissingSourceTopics
	IncorrectlyPartitionedTopics
	MissingInternalTopics
	ShutdownApplication
	AssignmentDelayed
	MissingClientTags
)

// NewStatus formats a status.
func NewStatus(code int8, format string, args ...any) *Status {
	return &Status{StatusCode: code, StatusDetail: fmt.Sprintf(format, args...)}
}

// ConfiguredTopology is a topology applied to the topics that exist.
type ConfiguredTopology struct {
	*Topology
	// Problem is nil once the tasks can run.
	Problem *Status
	// Missing lists the internal topics to create, with their partition counts.
	Missing []kmsg.TopicInfo

	partitions map[string]int32 // of every topic: as it is for a source, and otherwise as it must be
	tasks      []int32          // of each subtopology; nil if the topics cannot be sized
	sources    [][]string       // of each subtopology, those with the most partitions first
}

// Configure sizes the tasks and the internal topics. Existing returns a topic's
// partition count, or zero if there is no such topic.
func (t *Topology) Configure(existing func(topic string) int32) *ConfiguredTopology {
	c := &ConfiguredTopology{Topology: t, partitions: map[string]int32{}}
	if c.Problem = c.findSources(existing); c.Problem != nil {
		return c
	}
	c.sizeRepartitionTopics()
	for _, step := range []func() *Status{c.enforceCopartitioning, c.countTasks, func() *Status { return c.findInternalTopics(existing) }} {
		if c.Problem = step(); c.Problem != nil {
			break
		}
	}
	return c
}

// Sized reports that the tasks and the internal topics' partitions are known.
func (c *ConfiguredTopology) Sized() bool {
	return c.Problem == nil || c.Problem.StatusCode == MissingInternalTopics
}

// WithPartitions returns internal topics with their partition counts. The topology must be Sized.
func (c *ConfiguredTopology) WithPartitions(topics []kmsg.TopicInfo) []kmsg.TopicInfo {
	topics = slices.Clone(topics)
	for i := range topics {
		topics[i].NumPartitions = c.partitions[topics[i].Topic]
	}
	return topics
}

// EachInput calls visit with the partitions that the tasks read of each topic.
func (c *ConfiguredTopology) EachInput(tasks []kmsg.TaskIDs, visit func(topic string, partitions []int32)) {
	for _, ids := range tasks {
		i, ok := c.Index(ids.SubtopologyID)
		if !ok || !c.Sized() {
			continue
		}
		for _, name := range c.sources[i] {
			n, _ := slices.BinarySearch(ids.Partitions, c.partitions[name])
			if n == 0 {
				break
			}
			visit(name, ids.Partitions[:n])
		}
	}
}

func (c *ConfiguredTopology) findSources(existing func(string) int32) *Status {
	var missing []string
	for _, s := range c.Subtopologies {
		for _, name := range s.SourceTopics {
			if c.partitions[name] = existing(name); c.partitions[name] == 0 {
				missing = append(missing, name)
			}
		}
	}
	if len(missing) > 0 {
		return NewStatus(MissingSourceTopics, "Missing source topics: %s", summarize(missing))
	}
	return nil
}

// summarize names the first few, since every heartbeat carries the text.
func summarize(names []string) string {
	const shown = 10
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// sizeRepartitionTopics gives one whose size is not stated as many partitions as the
// largest input of those that write it. Sizes spread from the largest down, so each
// subtopology is visited once, even in a loop.
func (c *ConfiguredTopology) sizeRepartitionTopics() {
	for _, s := range c.Subtopologies {
		for _, topic := range s.RepartitionSourceTopics {
			c.partitions[topic.Topic] = max(c.partitions[topic.Topic], topic.NumPartitions)
		}
	}
	largestFirst := slices.SortedFunc(maps.Keys(c.partitions), func(a, b string) int { return cmp.Compare(c.partitions[b], c.partitions[a]) })
	visited := make([]bool, len(c.Subtopologies))
	for _, first := range largestFirst {
		size := c.partitions[first]
		for queue := []string{first}; size > 0 && len(queue) > 0; queue = queue[1:] {
			reader := c.readers[queue[0]]
			if visited[reader] {
				continue
			}
			visited[reader] = true
			for _, sink := range c.Subtopologies[reader].RepartitionSinkTopics {
				if known, read := c.partitions[sink]; read && known == 0 {
					c.partitions[sink], queue = size, append(queue, sink)
				}
			}
		}
	}
}

func (c *ConfiguredTopology) enforceCopartitioning() *Status {
	for _, s := range c.Subtopologies {
		for _, g := range s.CopartitionGroups {
			var fixed, flexible []string
			for _, i := range g.SourceTopics {
				fixed = append(fixed, s.SourceTopics[i])
			}
			for _, i := range g.RepartitionSourceTopics {
				if topic := s.RepartitionSourceTopics[i]; topic.NumPartitions > 0 {
					fixed = append(fixed, topic.Topic)
				} else {
					flexible = append(flexible, topic.Topic)
				}
			}
			if problem := c.copartition(fixed, flexible); problem != nil {
				return problem
			}
		}
	}
	return nil
}

// copartition gives the flexible topics the size of the fixed ones, or else of the largest.
func (c *ConfiguredTopology) copartition(fixed, flexible []string) *Status {
	size := c.largest(flexible)
	if len(fixed) > 0 {
		size = c.partitions[fixed[0]]
	}
	for _, name := range fixed {
		if c.partitions[name] != size {
			return NewStatus(IncorrectlyPartitionedTopics, "Following topics do not have the same number of partitions: [{%s=%d, %s=%d}]",
				fixed[0], size, name, c.partitions[name])
		}
	}
	for _, name := range flexible {
		c.partitions[name] = size
	}
	return nil
}

func (c *ConfiguredTopology) largest(topics []string) (size int32) {
	for _, name := range topics {
		size = max(size, c.partitions[name])
	}
	return size
}

// countTasks also sizes the changelogs, which have a partition for each task.
func (c *ConfiguredTopology) countTasks() *Status {
	total := 0
	for i := range c.Subtopologies {
		sources := slices.SortedFunc(inputs(&c.Subtopologies[i]), func(a, b string) int {
			return cmp.Or(cmp.Compare(c.partitions[b], c.partitions[a]), cmp.Compare(a, b))
		})
		c.sources, c.tasks = append(c.sources, slices.Compact(sources)), append(c.tasks, c.largest(sources))
		total += int(c.tasks[i])
	}
	if total > MaxTasks {
		return NewStatus(IncorrectlyPartitionedTopics, "The topology has %d tasks, above the limit of %d. Use fewer partitions.", total, MaxTasks)
	}
	for i, s := range c.Subtopologies {
		for _, topic := range s.StateChangelogTopics {
			if _, read := c.readers[topic.Topic]; !read { // A table's source can serve as its changelog.
				c.partitions[topic.Topic] = max(c.partitions[topic.Topic], c.tasks[i])
			}
		}
	}
	return nil
}

func (c *ConfiguredTopology) findInternalTopics(existing func(string) int32) *Status {
	var missing []kmsg.TopicInfo
	seen := map[string]bool{}
	for _, s := range c.Subtopologies {
		for _, topic := range c.WithPartitions(slices.Concat(s.RepartitionSourceTopics, s.StateChangelogTopics)) {
			switch found := existing(topic.Topic); {
			case found == 0 && !seen[topic.Topic]:
				missing, seen[topic.Topic] = append(missing, topic), true
			case found != 0 && found != topic.NumPartitions:
				return NewStatus(IncorrectlyPartitionedTopics, "Existing topic %s has different number of partitions: expected %d, found %d",
					topic.Topic, topic.NumPartitions, found)
			}
		}
	}
	if c.Missing = missing; len(missing) > 0 {
		return NewStatus(MissingInternalTopics, "Internal topics are missing: %s", summarize(names(missing)))
	}
	return nil
}
