package cluster

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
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
