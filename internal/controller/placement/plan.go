package placement

import (
	"cmp"
	"fmt"
	"slices"
)

// Partition is an existing partition, and what is wanted of it.
type Partition struct {
	Replicas []int32
	// Factor is the number of replicas wanted, or 0 for as many as now.
	Factor int
	// Pinned partitions stay exactly as they are, but count as load.
	Pinned bool
}

// Goal says how much a plan may move.
type Goal int

const (
	// Fit makes only the moves that are needed: off brokers that are not
	// listed, and to reach each Factor. It spreads those evenly.
	Fit Goal = iota
	// Balance also mends partitions that crowd a rack, and evens out replicas
	// and preferred leaders to within one wherever racks allow.
	Balance
)

// Plan returns a new assignment for each partition, in the same order, moving
// few replicas. Most come back unchanged, and some only reordered, which copies
// no data. To empty a broker, leave it out of brokers.
func Plan(brokers []Broker, partitions []Partition, goal Goal) ([][]int32, error) {
	p := planner{layout: newLayout(brokers), partitions: partitions, goal: goal, counts: make([]int, len(brokers))}
	p.sets = make([][]int, len(partitions))
	for i, partition := range partitions {
		if factor := partition.factor(); !partition.Pinned && (factor < 1 || factor > len(brokers)) {
			return nil, fmt.Errorf("a replication factor of %d cannot be reached with %d brokers", factor, len(brokers))
		}
		p.sets[i] = make([]int, 0, len(partition.Replicas))
		for _, id := range partition.Replicas {
			if b, ok := p.index[id]; ok {
				p.sets[i] = append(p.sets[i], b)
				p.counts[b]++
			}
		}
	}
	for _, step := range []func(partition int){p.trim, p.fill} {
		for i, partition := range partitions {
			if !partition.Pinned {
				step(i)
			}
		}
	}
	// At no cost, a replica that has to be copied anyway can go anywhere, and
	// a follower can be dropped in place of another that was to be.
	p.balanceReplicas(p.sets, p.counts, func(i, from, to int) bool {
		old := partitions[i].Replicas
		at := slices.Index(old, p.brokers[from].ID)
		return at < 0 || at > 0 && slices.Contains(old, p.brokers[to].ID)
	})
	if goal == Balance {
		p.balanceReplicas(p.sets, p.counts, func(i, _, _ int) bool { return !partitions[i].Pinned })
	}
	p.evenLeaders()

	assignments := p.ids(p.sets)
	for i, partition := range partitions {
		if partition.Pinned {
			assignments[i] = partition.Replicas
		}
	}
	return assignments, nil
}

func (p Partition) factor() int { return cmp.Or(p.Factor, len(p.Replicas)) }

type planner struct {
	layout
	partitions []Partition
	goal       Goal
	sets       [][]int
	counts     []int // replicas by broker
}

// trim drops the replicas that are too many, for the factor or for their rack.
func (p *planner) trim(i int) {
	for len(p.sets[i]) > 0 {
		set := p.sets[i]
		// The preferred leader is the last of its rack to go, unless leaders are chosen anew.
		worst := set[0]
		for _, b := range set[1:] {
			crowding := p.rackmates(set, b) - p.rackmates(set, worst)
			if crowding > 0 || crowding == 0 && (worst == set[0] && p.goal != Balance || cmp.Or(p.compareDown(b, worst), p.counts[b]-p.counts[worst]) > 0) {
				worst = b
			}
		}
		if len(set) <= p.partitions[i].factor() && (p.goal != Balance || !p.crowds(set, worst)) {
			return
		}
		p.sets[i] = slices.DeleteFunc(set, func(b int) bool { return b == worst })
		p.counts[worst]--
	}
}

// crowds reports whether b's replica would be better off in another rack.
func (p *planner) crowds(set []int, b int) bool {
	if p.rackmates(set, b) < 2 || len(p.inRack) < 2 {
		return false
	}
	other := p.best(set, func(int, int) int { return 0 })
	return other >= 0 && p.rackmates(set, other) < p.rackmates(set, b)-1
}

// fill adds the replicas that are missing.
func (p *planner) fill(i int) {
	for len(p.sets[i]) < p.partitions[i].factor() {
		b := p.best(p.sets[i], func(a, b int) int { return p.counts[a] - p.counts[b] })
		p.sets[i] = append(p.sets[i], b)
		p.counts[b]++
	}
}

// evenLeaders reorders any partition under Balance, and under Fit only those
// that lost their preferred leader.
func (p *planner) evenLeaders() {
	leaders := make([]int, len(p.brokers))
	for _, set := range p.sets {
		if len(set) > 0 {
			leaders[set[0]]++
		}
	}
	balanceLeaders(p.sets, leaders, func(i int) bool {
		old := p.partitions[i]
		if old.Pinned || p.goal == Balance || len(old.Replicas) == 0 {
			return !old.Pinned
		}
		b, listed := p.index[old.Replicas[0]]
		return !listed || !slices.Contains(p.sets[i], b)
	})
}
