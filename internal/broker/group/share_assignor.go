package group

import (
	"cmp"
	"slices"
)

const shareAssignor = "simple"

// assignShared returns each subscriber's target. Within a topic, every partition has the same
// number of members: the fewest that leave no subscriber without one. The subscribers'
// counts differ by at most one, and each keeps what it had as far as that allows.
func assignShared(topics []topic, subscribers []subscriber) []assignment {
	targets, readers := make([]assignment, len(subscribers)), make([][]shareReader, len(topics))
	for i, sub := range subscribers {
		targets[i] = assignment{}
		previous := map[[16]byte][]int32{}
		for _, t := range sub.previous.byTopic() {
			previous[t.topic] = t.indexes
		}
		for _, t := range sub.topics {
			readers[t] = append(readers[t], shareReader{target: targets[i], previous: previous[topics[t].id]})
		}
	}
	for i, t := range topics {
		if len(readers[i]) > 0 {
			shareTopic(t, readers[i])
		}
	}
	return targets
}

// shareReader is one subscriber of the topic that is being assigned.
type shareReader struct {
	target   assignment // in all topics
	previous []int32
	count    int
}

func shareTopic(t topic, readers []shareReader) {
	partitions := int(t.partitions)
	sharing := (len(readers) + partitions - 1) / partitions
	quota, extra := partitions*sharing/len(readers), partitions*sharing%len(readers)
	holders := make([]int, partitions)
	// give refuses a partition that is full, or that the reader has.
	give := func(r *shareReader, index int32) bool {
		p := partition{t.id, index}
		if index >= t.partitions || holders[index] == sharing || r.target.has(p) {
			return false
		}
		if r.count == quota {
			extra--
		}
		r.target[p], r.count, holders[index] = 0, r.count+1, holders[index]+1
		return true
	}
	// Those with the least of other topics come first, and so get the extra partitions.
	slices.SortStableFunc(readers, func(a, b shareReader) int { return cmp.Compare(len(a.target), len(b.target)) })
	for i := range readers {
		r := &readers[i]
		for _, index := range r.previous {
			if r.count < quota || r.count == quota && extra > 0 {
				give(r, index)
			}
		}
	}
	next := int32(0)
	for i := range readers {
		// A reader below its quota has nothing that is shared, so only a full partition is refused.
		for r := &readers[i]; r.count < quota; {
			if !give(r, next) {
				next++
			}
		}
	}
	for ; next < t.partitions; next++ {
		for i := 0; i < len(readers) && holders[next] < sharing; i++ {
			if readers[i].count == quota {
				give(&readers[i], next)
			}
		}
	}
}
