package group

import (
	"cmp"
	"container/heap"
	"maps"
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
	queue  []int           // the topics in held, in the order in which they are offered to others
	load   int
}

func (s *allocation) reads(topic int) bool {
	_, ok := slices.BinarySearch(s.topics, topic)
	return ok
}

func (s *allocation) take(topic int, index int32) {
	if len(s.held[topic]) == 0 {
		s.queue = append(s.queue, topic)
	}
	s.held[topic] = append(s.held[topic], index)
	s.load++
}

func byLoad(a, b *allocation) int { return cmp.Compare(a.load, b.load) }

// loadHeap orders a topic's readers, the lightest first. It never changes in size.
type loadHeap struct {
	allocations []*allocation
	readers     []int
}

func (h *loadHeap) Len() int      { return len(h.readers) }
func (h *loadHeap) Swap(i, j int) { h.readers[i], h.readers[j] = h.readers[j], h.readers[i] }
func (h *loadHeap) Push(any)      {}
func (h *loadHeap) Pop() any      { return nil }

func (h *loadHeap) Less(i, j int) bool {
	a, b := h.readers[i], h.readers[j]
	return cmp.Or(byLoad(h.allocations[a], h.allocations[b]), cmp.Compare(a, b)) < 0
}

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
		lightest := &loadHeap{allocations, readers[t]}
		heap.Init(lightest)
		for index, kept := range taken[t] {
			if !kept && len(readers[t]) > 0 {
				allocations[readers[t][0]].take(t, int32(index))
				heap.Fix(lightest, 0)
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
		s.queue = slices.Sorted(maps.Keys(s.held))
		allocations = append(allocations, s)
	}
	return allocations, taken
}

// balance moves partitions from the heaviest allocations to the lightest that can take
// them, and reports whether it moved any.
func balance(allocations []*allocation) (moved bool) {
	slices.SortStableFunc(allocations, byLoad)
	for len(allocations) > 1 {
		if moveOne(allocations) {
			moved = true
		} else {
			allocations = allocations[:len(allocations)-1]
		}
	}
	return moved
}

// moveOne moves one partition from the last of the ascending allocations to the first
// that can take it, and keeps them in order.
func moveOne(ascending []*allocation) bool {
	firstWith := func(load int) int {
		i, _ := slices.BinarySearchFunc(ascending, load, func(s *allocation, load int) int { return cmp.Compare(s.load, load) })
		return i
	}
	last := len(ascending) - 1
	from := ascending[last]
	for i, to := range ascending[:firstWith(from.load-1)] {
		// Each moves to the edge of its run of equal loads, where its new load is in order.
		toEdge, fromEdge := firstWith(to.load+1)-1, firstWith(from.load)
		if from.give(to) {
			ascending[i], ascending[toEdge] = ascending[toEdge], to
			ascending[last], ascending[fromEdge] = ascending[fromEdge], from
			return true
		}
	}
	return false
}

// give hands over one partition, if to reads any of them. Of the next few topics in the
// queue, it picks the one that the two split most unevenly.
func (s *allocation) give(to *allocation) bool {
	const maxCandidates = 16
	best, widest, seen := -1, 0, 0
	for candidates := 0; seen < len(s.queue) && candidates < maxCandidates; seen++ {
		if t := s.queue[seen]; to.reads(t) {
			candidates++
			if gap := len(s.held[t]) - len(to.held[t]); best < 0 || gap > widest || gap == widest && t < best {
				best, widest = t, gap
			}
		}
	}
	if best < 0 {
		return false
	}
	last := len(s.held[best]) - 1
	to.take(best, s.held[best][last])
	s.held[best] = s.held[best][:last]
	s.load--
	offered := slices.DeleteFunc(s.queue[:seen], func(t int) bool { return t == best && last == 0 })
	s.queue = append(s.queue[seen:], offered...)
	return true
}
