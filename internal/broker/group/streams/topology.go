// Package streams holds what a streams group (KIP-1071) computes from an
// application's topology: its tasks, its internal topics, and who runs what.
// It is pure. Package group keeps the members and takes them to their targets.
package streams

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Bounds on one topology, set far above real use.
const (
	MaxTasks   = 100_000
	maxIDBytes = 255 // of a subtopology, which every assignment repeats
)

// Subtopology is a part of a topology whose tasks each read one partition of its sources.
type Subtopology = kmsg.StreamsGroupHeartbeatRequestTopologySubtopology

// Topology is an application's topology that has been checked. It does not change.
type Topology struct {
	Epoch         int32
	Subtopologies []Subtopology // by id

	readers map[string]int // which subtopology reads each source or repartition topic
}

// NewTopology checks a topology for what is wrong whichever topics exist.
func NewTopology(sent *kmsg.StreamsGroupHeartbeatRequestTopology) (*Topology, error) {
	t := &Topology{Epoch: sent.Epoch, Subtopologies: slices.Clone(sent.Subtopologies), readers: map[string]int{}}
	slices.SortFunc(t.Subtopologies, func(a, b Subtopology) int { return cmp.Compare(a.SubtopologyID, b.SubtopologyID) })
	if t.Epoch < 0 {
		return nil, invalid("Topology epoch must be non-negative.")
	}
	for i := range t.Subtopologies {
		if err := t.add(i); err != nil {
			return nil, err
		}
	}
	for name := range t.Topics() {
		if err := metadata.CheckTopicName(name); err != nil {
			return nil, invalid("%v", err)
		}
		if (&metadata.Topic{Name: name}).Internal() {
			return nil, invalid("Use of Kafka internal topics %s in a Kafka Streams topology is prohibited.", name)
		}
	}
	if err := t.checkRepartitionTopics(); err != nil {
		return nil, err
	}
	return t, nil
}

// checkRepartitionTopics makes sure that each can be sized once the sources exist.
func (t *Topology) checkRepartitionTopics() error {
	c := &ConfiguredTopology{Topology: t, partitions: map[string]int32{}}
	c.findSources(func(string) int32 { return 1 })
	c.sizeRepartitionTopics()
	for _, s := range t.Subtopologies {
		for _, topic := range s.RepartitionSourceTopics {
			if c.partitions[topic.Topic] == 0 {
				return invalid("Failed to compute the number of partitions of repartition topic %s, because no source topic leads to it.", topic.Topic)
			}
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return errcode.New(kerr.StreamsInvalidTopology, format, args...)
}

func (t *Topology) add(i int) error {
	s := &t.Subtopologies[i]
	switch {
	case len(s.SubtopologyID) > maxIDBytes:
		return invalid("A subtopology id may have at most %d bytes.", maxIDBytes)
	case i > 0 && s.SubtopologyID == t.Subtopologies[i-1].SubtopologyID:
		return invalid("Subtopology %q is listed twice.", s.SubtopologyID)
	case len(s.SourceTopicRegex) > 0:
		return errcode.New(kerr.InvalidRequest, "Regular expressions for source topics are not supported yet.")
	case len(s.SourceTopics)+len(s.RepartitionSourceTopics) == 0:
		return invalid("No source topics found for subtopology %q.", s.SubtopologyID)
	}
	for name := range inputs(s) {
		if other, read := t.readers[name]; read && other != i {
			return invalid("Topic %.249q is read by two subtopologies.", name)
		}
		t.readers[name] = i
	}
	for _, topic := range s.StateChangelogTopics {
		if topic.NumPartitions != 0 {
			return invalid("Changelog topic %.249s must have an undefined partition count, but it is set to %d.", topic.Topic, topic.NumPartitions)
		}
	}
	for _, topic := range s.RepartitionSourceTopics {
		if topic.NumPartitions < 0 {
			return invalid("Repartition topic %.249q cannot have %d partitions.", topic.Topic, topic.NumPartitions)
		}
	}
	for _, g := range s.CopartitionGroups {
		if !indexes(g.SourceTopics, len(s.SourceTopics)) || !indexes(g.RepartitionSourceTopics, len(s.RepartitionSourceTopics)) || len(g.SourceTopicRegex) > 0 {
			return invalid("A copartition group of subtopology %q names a topic that it does not read.", s.SubtopologyID)
		}
	}
	return nil
}

// indexes reports that all are indexes of a list of that length.
func indexes(all []int16, length int) bool {
	return !slices.ContainsFunc(all, func(i int16) bool { return i < 0 || int(i) >= length })
}

// inputs yields the source and repartition topics that a subtopology reads.
func inputs(s *Subtopology) iter.Seq[string] {
	return slices.Values(slices.Concat(s.SourceTopics, names(s.RepartitionSourceTopics)))
}

func names(topics []kmsg.TopicInfo) []string {
	all := make([]string, len(topics))
	for i, t := range topics {
		all[i] = t.Topic
	}
	return all
}

// Topics yields every topic that the topology names, some of them more than once.
func (t *Topology) Topics() iter.Seq[string] {
	var all []string
	for i := range t.Subtopologies {
		s := &t.Subtopologies[i]
		all = slices.AppendSeq(all, inputs(s))
		all = append(append(all, s.RepartitionSinkTopics...), names(s.StateChangelogTopics)...)
	}
	return slices.Values(all)
}

// Inputs returns the source and repartition topics.
func (t *Topology) Inputs() map[string]bool {
	all := make(map[string]bool, len(t.readers))
	for name := range t.readers {
		all[name] = true
	}
	return all
}

// Reader returns the task that reads a partition.
func (t *Topology) Reader(topic string, partition int32) (Task, bool) {
	i, ok := t.readers[topic]
	if !ok {
		return Task{}, false
	}
	return Task{t.Subtopologies[i].SubtopologyID, partition}, true
}

// Index returns a subtopology's place in Subtopologies.
func (t *Topology) Index(id string) (int, bool) {
	return slices.BinarySearchFunc(t.Subtopologies, id, func(s Subtopology, id string) int { return cmp.Compare(s.SubtopologyID, id) })
}

// Task is one partition's worth of a subtopology.
type Task struct {
	Subtopology string
	Partition   int32
}

func (t Task) String() string { return fmt.Sprintf("%s_%d", t.Subtopology, t.Partition) }
