package txn

import (
	"cmp"
	"iter"
)

// Partition names a partition as transactions do.
type Partition struct {
	Topic string
	Index int32
}

func comparePartitions(a, b Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}

// AppendPartitions appends some of a topic's partitions to a list.
func AppendPartitions(list []Partition, topic string, indexes []int32) []Partition {
	for _, index := range indexes {
		list = append(list, Partition{topic, index})
	}
	return list
}

// byTopic yields each run of partitions that share a topic.
func byTopic(partitions []Partition) iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		var indexes []int32
		for i, p := range partitions {
			indexes = append(indexes, p.Index)
			if i+1 < len(partitions) && partitions[i+1].Topic == p.Topic {
				continue
			}
			if !yield(p.Topic, indexes) {
				return
			}
			indexes = nil
		}
	}
}
