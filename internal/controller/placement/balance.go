package placement

import (
	"math/rand/v2"
	"slices"
)

// balanceReplicas moves the replicas that may move, until the counts differ by at
// most one or racks allow no better.
func (l *layout) balanceReplicas(sets [][]int, counts []int, may func(partition, from, to int) bool) {
	evenOut(counts, partitionsByBroker(len(counts), sets, len(counts)),
		func(partition, from, to int) bool {
			return l.canReplace(sets[partition], from, to) && may(partition, from, to)
		},
		func(partition, from, to int) { sets[partition][slices.Index(sets[partition], from)] = to })
}

// balanceLeaders reorders sets until the counts of first places are even.
func balanceLeaders(sets [][]int, counts []int, may func(partition int) bool) {
	evenOut(counts, partitionsByBroker(len(counts), sets, 1),
		func(partition, from, to int) bool {
			return sets[partition][0] == from && slices.Contains(sets[partition], to) && may(partition)
		},
		func(partition, from, to int) {
			set := sets[partition]
			set[slices.Index(set, to)], set[0] = from, to
		})
}

// partitionsByBroker lists for each broker the partitions that have it in one of their
// first places. The lists are shuffled, always alike, so that moves are drawn
// from all topics and not from the first.
func partitionsByBroker(brokers int, sets [][]int, places int) [][]int {
	held := make([][]int, brokers)
	for _, partition := range rand.New(rand.NewPCG(1, 1)).Perm(len(sets)) {
		for _, b := range sets[partition][:min(places, len(sets[partition]))] {
			held[b] = append(held[b], partition)
		}
	}
	return held
}

// balancer evens out counts by passing units from broker to broker. Where the
// fullest cannot give to an emptier one directly it looks for a chain, as in a
// maximum flow: it gives to a second, which gives to a third.
type balancer struct {
	counts []int
	held   [][]int // may list partitions that have moved on
	can    func(partition, from, to int) bool
	move   func(partition, from, to int)
	// tried[from][to] is how much of held[from] is known not to fit to. It
	// makes a pass linear in the size of held.
	tried [][]int
}

func evenOut(counts []int, held [][]int, can func(partition, from, to int) bool, move func(partition, from, to int)) {
	l := balancer{counts: counts, held: held, can: can, move: move, tried: make([][]int, len(counts))}
	// A move can make one possible that was tried before it, so go round again.
	for progress := len(counts) > 0; progress; {
		progress = l.pass()
	}
}

func (l *balancer) pass() (progress bool) {
	clear(l.tried)
	stuck := make([]bool, len(l.counts))
	for {
		fullest := -1
		for b, n := range l.counts {
			if !stuck[b] && (fullest < 0 || n > l.counts[fullest]) {
				fullest = b
			}
		}
		if fullest < 0 || l.counts[fullest]-slices.Min(l.counts) < 2 {
			return progress
		}
		if l.shed(fullest) {
			progress = true
		} else {
			stuck[fullest] = true
		}
	}
}

// shed passes one unit from source, along a shortest chain, to a broker that
// has at least two fewer.
func (l *balancer) shed(source int) bool {
	if to := l.emptiestTaker(source, l.counts[source]-2); to >= 0 {
		return l.give(source, to)
	}
	giver := map[int]int{source: source}
	for queue := []int{source}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		if to := l.emptiestTaker(from, l.counts[source]-2); to >= 0 {
			for l.give(from, to) {
				if from == source {
					return true
				}
				from, to = giver[from], from
			}
			return false
		}
		for to := range l.counts {
			if _, seen := giver[to]; !seen && l.find(from, to) >= 0 {
				giver[to] = from
				queue = append(queue, to)
			}
		}
	}
	return false
}

// emptiestTaker returns the emptiest broker, with at most limit, that from can give to, or -1.
func (l *balancer) emptiestTaker(from, limit int) int {
	taker := -1
	for to, n := range l.counts {
		if n <= limit && l.find(from, to) >= 0 {
			taker, limit = to, n-1
		}
	}
	return taker
}

// find returns a partition that can pass between the brokers, or -1.
func (l *balancer) find(from, to int) int {
	if l.tried[from] == nil {
		l.tried[from] = make([]int, len(l.counts))
	}
	for next := &l.tried[from][to]; *next < len(l.held[from]); *next++ {
		if partition := l.held[from][*next]; l.can(partition, from, to) {
			return partition
		}
	}
	return -1
}

func (l *balancer) give(from, to int) bool {
	partition := l.find(from, to)
	if partition < 0 {
		return false
	}
	l.move(partition, from, to)
	l.held[to] = append(l.held[to], partition)
	l.counts[from]--
	l.counts[to]++
	return true
}
