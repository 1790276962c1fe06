package cluster

import (
	"maps"
	"slices"
)

// PartitionsOfGroup returns the partitions that a group's lag covers, in order, given those that it
// has committed in or is assigned. They are all the partitions of those topics: records also wait
// in one where the group has never committed.
func (v *View) PartitionsOfGroup(used []PartitionID) []PartitionID {
	all, topics := map[PartitionID]bool{}, map[string]bool{}
	for _, id := range used {
		all[id], topics[id.Topic] = true, true
	}
	for name := range topics {
		if t := v.Topic(name); t != nil {
			for _, p := range t.Partitions {
				all[p.PartitionID] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(all), PartitionID.Compare)
}
