package placement

import (
	"cmp"
	"slices"
)

// layout numbers brokers and racks from zero, so that slices can stand in for
// maps. A "set" is a partition's replicas by those numbers, leader first.
type layout struct {
	brokers []Broker // by id
	index   map[int32]int
	rack    []int
	inRack  []int // scratch for best
}

func newLayout(brokers []Broker) layout {
	l := layout{brokers: slices.Clone(brokers), index: map[int32]int{}}
	slices.SortFunc(l.brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	racks := map[string]int{}
	for b, broker := range l.brokers {
		if _, ok := racks[broker.Rack]; !ok {
			racks[broker.Rack] = len(racks)
		}
		l.index[broker.ID] = b
		l.rack = append(l.rack, racks[broker.Rack])
	}
	l.inRack = make([]int, len(racks))
	return l
}

// best returns a broker outside the set: from a rack that the set uses least,
// and among those the lowest by compare. It returns -1 if there is none.
func (l *layout) best(set []int, compare func(a, b int) int) int {
	clear(l.inRack)
	for _, b := range set {
		l.inRack[l.rack[b]]++
	}
	best := -1
	for b := range l.brokers {
		if slices.Contains(set, b) {
			continue
		}
		if best < 0 {
			best = b
		} else if more := l.inRack[l.rack[b]] - l.inRack[l.rack[best]]; more < 0 || more == 0 && compare(b, best) < 0 {
			best = b
		}
	}
	return best
}

// rackmates counts the members of the set that are in b's rack.
func (l *layout) rackmates(set []int, b int) int {
	n := 0
	for _, member := range set {
		if l.rack[member] == l.rack[b] {
			n++
		}
	}
	return n
}

// canReplace reports whether to can take from's place without crowding a rack.
func (l *layout) canReplace(set []int, from, to int) bool {
	return (l.rack[from] == l.rack[to] || l.rackmates(set, to) < l.rackmates(set, from)) &&
		slices.Contains(set, from) && !slices.Contains(set, to)
}

func (l *layout) compareDown(a, b int) int {
	switch {
	case l.brokers[a].Down == l.brokers[b].Down:
		return 0
	case l.brokers[a].Down:
		return 1
	}
	return -1
}

// distance counts the steps from a to b round the ring of brokers.
func (l *layout) distance(a, b int) int {
	if b < a {
		b += len(l.brokers)
	}
	return b - a
}

func (l *layout) ids(sets [][]int) [][]int32 {
	assignments := make([][]int32, len(sets))
	for i, set := range sets {
		assignments[i] = make([]int32, len(set))
		for j, b := range set {
			assignments[i][j] = l.brokers[b].ID
		}
	}
	return assignments
}
