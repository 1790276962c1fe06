package ops

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
)

// IDs prints as "1,2,3", and is never null in JSON.
type IDs []int32

func (ids IDs) String() string {
	parts := make([]string, len(ids))
	for i, id := range ids {
		parts[i] = strconv.Itoa(int(id))
	}
	return strings.Join(parts, ",")
}

// MarshalJSON implements json.Marshaler.
func (ids IDs) MarshalJSON() ([]byte, error) { return []byte("[" + ids.String() + "]"), nil }

// Has reports whether id is among them.
func (ids IDs) Has(id int32) bool { return slices.Contains(ids, id) }

// Without returns a copy that lacks the others.
func (ids IDs) Without(others ...int32) IDs {
	return slices.DeleteFunc(slices.Clone(ids), IDs(others).Has)
}

// PartitionID names a partition, and prints as "orders-3".
type PartitionID struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func (p PartitionID) String() string { return p.Topic + "-" + strconv.Itoa(int(p.Partition)) }

// Compare orders by topic, then number.
func (p PartitionID) Compare(q PartitionID) int {
	return cmp.Or(strings.Compare(p.Topic, q.Topic), cmp.Compare(p.Partition, q.Partition))
}

// ByTopic returns the partitions as the client library takes them.
func ByTopic(ids []PartitionID) kadm.TopicsSet {
	set := make(kadm.TopicsSet)
	for _, id := range ids {
		set.Add(id.Topic, id.Partition)
	}
	return set
}

func sortedPartitions(set kadm.TopicsSet) []PartitionID {
	ids := []PartitionID{}
	set.Each(func(topic string, partition int32) {
		ids = append(ids, PartitionID{Topic: topic, Partition: partition})
	})
	slices.SortFunc(ids, PartitionID.Compare)
	return ids
}
