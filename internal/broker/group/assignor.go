package group

import (
	"cmp"
	"slices"
)

// The assignors' names.
const (
	uniformAssignor = "uniform"
	rangeAssignor   = "range"
)

// subscriber is a member as an assignor sees it.
type subscriber struct {
	topics   []int // ascending indexes into the assignor's list of topics
	previous assignment
}

// assignRanges gives each subscriber a run of each topic's partitions. Topics
// with equal subscribers and sizes are split alike, as joins need.
func assignRanges(topics []topic, subscribers []subscriber) []assignment {
	result := make([]assignment, len(subscribers))
	for i := range result {
		result[i] = assignment{}
	}
	for t, readers := range readersOf(topics, subscribers) {
		next, left := int32(0), int32(len(readers))
		for _, reader := range readers {
			end := next + (topics[t].partitions-next+left-1)/left
			for ; next < end; next++ {
				result[reader][partition{topics[t].id, next}] = 0
			}
			left--
		}
	}
	return result
}

// readersOf lists each topic's subscribers.
func readersOf(topics []topic, subscribers []subscriber) [][]int {
	readers := make([][]int, len(topics))
	for i, s := range subscribers {
		for _, t := range s.topics {
			readers[t] = append(readers[t], i)
		}
	}
	return readers
}

// allocation is what the uniform assignor has given one subscriber so far.
type allocation struct {
	topics []int
	held   map[int][]int32 // by topic
	load   int
}

func (s *allocation) reads(topic int) bool {
	_, ok := slices.BinarySearch(s.topics, topic)
	return ok
}

func (s *allocation) take(topic int, index int32) {
	s.held[topic] = append(s.held[topic], index)
	s.load++
}

func byLoad(a, b *allocation) int { return cmp.Compare(a.load, b.load) }

// assignUniformly evens out the number of partitions per subscriber while
// moving as few as it can. It ends when no subscriber could hand a partition to
// one that has at least two fewer.
func assignUniformly(topics []topic, subscribers []subscriber) []assignment {
	allocations, taken := keepPrevious(topics, subscribers)
	readers := readersOf(topics, subscribers)
	order := make([]int, len(topics))
	for t := range order {
		order[t] = t
	}
	// Topics with few readers leave the least choice, so they go first.
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(len(readers[a]), len(readers[b])) })
	for _, t := range order {
		for index, kept := range taken[t] {
			if !kept && len(readers[t]) > 0 {
				lightest := slices.MinFunc(readers[t], func(a, b int) int { return byLoad(allocations[a], allocations[b]) })
				allocations[lightest].take(t, int32(index))
			}
		}
	}
	for moved := true; moved; {
		moved = balance(slices.Clone(allocations))
	}
	result := make([]assignment, len(allocations))
	for i, s := range allocations {
		result[i] = make(assignment, s.load)
		for t, indexes := range s.held {
			result[i].add(topics[t].id, indexes, 0)
		}
	}
	return result
}

// keepPrevious leaves subscribers those of their partitions that still exist
// and that they still want.
func keepPrevious(topics []topic, subscribers []subscriber) (allocations []*allocation, taken [][]bool) {
	position := make(map[[16]byte]int, len(topics))
	taken = make([][]bool, len(topics))
	for t, topic := range topics {
		position[topic.id], taken[t] = t, make([]bool, topic.partitions)
	}
	for _, sub := range subscribers {
		s := &allocation{topics: sub.topics, held: map[int][]int32{}}
		for p := range sub.previous {
			if t, ok := position[p.topic]; ok && s.reads(t) && uint(p.index) < uint(len(taken[t])) && !taken[t][p.index] {
				taken[t][p.index] = true
				s.take(t, p.index)
			}
		}
		for _, indexes := range s.held {
			slices.Sort(indexes)
		}
		allocations = append(allocations, s)
	}
	return allocations, taken
}

// balance moves partitions from the heaviest allocations to the lightest that can take
// them, and reports whether it moved any.
func balance(allocations []*allocation) (moved bool) {
	slices.SortStableFunc(allocations, byLoad)
	for len(allocations) > 1 {
		if moveOne(allocations[len(allocations)-1], allocations) {
			moved = true
			slices.SortStableFunc(allocations, byLoad)
		} else {
			allocations = allocations[:len(allocations)-1]
		}
	}
	return moved
}

// moveOne moves one partition to the first of the ascending allocations that can
// take it. It picks the topic that the two split most unevenly.
func moveOne(from *allocation, ascending []*allocation) bool {
	for _, to := range ascending {
		if from.load-to.load < 2 {
			break
		}
		best, widest := -1, 0
		for t, held := range from.held {
			gap := len(held) - len(to.held[t])
			if len(held) > 0 && to.reads(t) && (best < 0 || gap > widest || gap == widest && t < best) {
				best, widest = t, gap
			}
		}
		if best >= 0 {
			last := len(from.held[best]) - 1
			to.take(best, from.held[best][last])
			from.held[best] = from.held[best][:last]
			from.load--
			return true
		}
	}
	return false
}
