package group

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
)

type partition struct {
	topic [16]byte
	index int32
}

func comparePartitions(a, b partition) int {
	return cmp.Or(bytes.Compare(a.topic[:], b.topic[:]), cmp.Compare(a.index, b.index))
}

// assignment is a set of partitions. Where a member holds them, the value is
// the member epoch at which it got each; elsewhere it is zero.
type assignment map[partition]int32

func (a assignment) has(p partition) bool {
	_, ok := a[p]
	return ok
}

func (a assignment) within(other assignment) bool {
	for p := range a {
		if !other.has(p) {
			return false
		}
	}
	return true
}

func (a assignment) overlaps(other assignment) bool {
	for p := range a {
		if other.has(p) {
			return true
		}
	}
	return false
}

func (a assignment) same(other assignment) bool { return len(a) == len(other) && a.within(other) }

// add puts partitions of a topic in the set.
func (a assignment) add(topic [16]byte, indexes []int32, epoch int32) {
	for _, index := range indexes {
		a[partition{topic, index}] = epoch
	}
}

type topicPartitions struct {
	topic   [16]byte
	indexes []int32
}

// byTopic returns the set in order.
func (a assignment) byTopic() []topicPartitions {
	var topics []topicPartitions
	for _, p := range slices.SortedFunc(maps.Keys(a), comparePartitions) {
		if len(topics) == 0 || topics[len(topics)-1].topic != p.topic {
			topics = append(topics, topicPartitions{topic: p.topic})
		}
		last := &topics[len(topics)-1]
		last.indexes = append(last.indexes, p.index)
	}
	return topics
}
