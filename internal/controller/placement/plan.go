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
	// Bytes is the size of one replica. BytesIn and BytesOut are what clients write and read in a second.
	Bytes, BytesIn, BytesOut int64
}

// Goal says how much a plan may move.
type Goal int

const (
	// Fit makes only the moves that are needed: off brokers that are not
	// listed, and to reach each Factor. It spreads those evenly.
	Fit Goal = iota
	// Balance also mends partitions that crowd a rack, relieves disks that are nearly
	// full, evens out replicas and preferred leaders to within one wherever racks and
	// space allow, and evens out bytes and traffic.
	Balance
)

// Reason says why a plan changes a partition. Of several, the first in this list is given.
type Reason int

// The reasons.
const (
	Unchanged Reason = iota
	// Required is a replica on a broker that is not listed, or another Factor.
	Required
	Racks
	DiskSpace
	Bytes
	Traffic
	Counts
	Leaders
)

func (r Reason) String() string {
	return [...]string{"", "required", "racks", "disk-space", "bytes", "traffic", "counts", "leaders"}[r]
}

// Purpose completes "It is moved to ...".
func (r Reason) Purpose() string {
	return [...]string{
		"", "replace a replica", "spread it over the racks", "relieve a disk that is nearly full", "even out the bytes stored",
		"even out the traffic", "even out the numbers of replicas", "even out the leaders",
	}[r]
}

// Target is what a plan makes of a partition.
type Target struct {
	Replicas []int32
	Reason   Reason
}

// Plan returns a new assignment for each partition, in the same order, copying
// few bytes. Most come back unchanged, and some only reordered, which copies
// no data. To empty a broker, leave it out of brokers.
func Plan(brokers []Broker, partitions []Partition, goal Goal) ([][]int32, error) {
	targets, err := PlanWithReasons(brokers, partitions, goal)
	if err != nil {
		return nil, err
	}
	assignments := make([][]int32, len(targets))
	for i, target := range targets {
		assignments[i] = target.Replicas
	}
	return assignments, nil
}

// PlanWithReasons is Plan, and says why each partition changes.
func PlanWithReasons(brokers []Broker, partitions []Partition, goal Goal) ([]Target, error) {
	for _, partition := range partitions {
		if factor := partition.factor(); !partition.Pinned && (factor < 1 || factor > len(brokers)) {
			return nil, fmt.Errorf("a replication factor of %d cannot be reached with %d brokers", factor, len(brokers))
		}
	}
	p := newPlanner(brokers, partitions, goal)
	for _, step := range []func(partition int){p.trim, p.fill} {
		for i, partition := range partitions {
			if !partition.Pinned {
				step(i)
			}
		}
	}
	p.evenCounts(p.costsNothing)
	if goal == Balance {
		p.relieve()
		p.evenCounts(p.unpinned)
	}
	p.evenLoads(p.costsNothing)
	if goal == Balance {
		p.evenLoads(p.unpinned)
		p.evenCounts(p.unpinned) // A swap may have made room.
	}
	p.evenLeaders()
	return p.targets(), nil
}

func (p Partition) factor() int { return cmp.Or(p.Factor, len(p.Replicas)) }

type planner struct {
	layout
	partitions []Partition
	goal       Goal
	sets       [][]int
	reasons    []Reason

	// By broker:
	counts   []int   // of replicas
	space    []Space // once the moves are over
	arriving []int64 // bytes
}

func newPlanner(brokers []Broker, partitions []Partition, goal Goal) *planner {
	p := &planner{
		layout: newLayout(brokers), partitions: partitions, goal: goal, sets: make([][]int, len(partitions)), reasons: make([]Reason, len(partitions)),
		counts: make([]int, len(brokers)), arriving: make([]int64, len(brokers)),
	}
	for _, b := range p.brokers {
		p.space = append(p.space, b.Space)
	}
	for i, partition := range partitions {
		p.sets[i] = make([]int, 0, len(partition.Replicas))
		for _, id := range partition.Replicas {
			if b, ok := p.index[id]; ok {
				p.sets[i] = append(p.sets[i], b)
				p.counts[b]++
			}
		}
		if len(p.sets[i]) != len(partition.Replicas) || len(p.sets[i]) != partition.factor() {
			p.reasons[i] = Required
		}
	}
	return p
}

func (p *planner) targets() []Target {
	targets := make([]Target, len(p.sets))
	for i, replicas := range p.ids(p.sets) {
		old := p.partitions[i].Replicas
		switch {
		case p.partitions[i].Pinned || slices.Equal(replicas, old):
			targets[i] = Target{old, Unchanged}
		case len(replicas) == len(old) && !slices.ContainsFunc(p.sets[i], func(b int) bool { return !p.holds(i, b) }):
			targets[i] = Target{replicas, Leaders}
		default:
			targets[i] = Target{replicas, p.reasons[i]}
		}
	}
	return targets
}

func (p *planner) explain(i int, reason Reason) {
	if p.reasons[i] == Unchanged || reason < p.reasons[i] {
		p.reasons[i] = reason
	}
}

// account notes that b gains a replica of the partition, or with a sign of -1 loses it.
func (p *planner) account(i, b int, sign int64) {
	bytes := sign * p.partitions[i].Bytes
	if p.space[b] = p.space[b].With(bytes); !p.holds(i, b) {
		p.arriving[b] += bytes
	}
}

// replace gives from's place in the set to another broker.
func (p *planner) replace(i, from, to int, reason Reason) {
	p.sets[i][slices.Index(p.sets[i], from)] = to
	p.account(i, from, -1)
	p.account(i, to, 1)
	p.counts[from]--
	p.counts[to]++
	p.explain(i, reason)
}

// permit says whether a step of the plan may pass a partition between two brokers.
type permit func(partition, from, to int) bool

func (p *planner) unpinned(i, _, _ int) bool { return !p.partitions[i].Pinned }

// costsNothing permits what copies no more: a replica that has to be copied anyway can go
// anywhere, and a follower can be dropped in place of another that was to be.
func (p *planner) costsNothing(i, from, to int) bool {
	at := slices.Index(p.partitions[i].Replicas, p.brokers[from].ID)
	return at < 0 || at > 0 && p.holds(i, to)
}

// within adds the rules of racks and of space to a permit.
func (p *planner) within(may permit) permit {
	return func(i, from, to int) bool {
		return may(i, from, to) && p.canReplace(p.sets[i], from, to) && p.hasRoom(i, from, to)
	}
}

// evenCounts moves replicas until the counts differ by at most one, or racks and space allow no better.
func (p *planner) evenCounts(may permit) {
	if len(p.counts) == 0 || slices.Max(p.counts)-slices.Min(p.counts) < 2 {
		return
	}
	held := partitionsByBroker(len(p.brokers), p.sets, len(p.brokers))
	p.sortForGiving(held)
	evenOut(slices.Clone(p.counts), held, p.within(may), func(i, from, to int) { p.replace(i, from, to, Counts) })
}

// sortForGiving puts first the replicas with which a broker sheds its excess of bytes along
// with its excess of replicas, and no more. One with no bytes to spare gives its smallest.
func (p *planner) sortForGiving(held [][]int) {
	bytes := make([]int64, len(held))
	var allBytes, replicas int64
	for b, partitions := range held {
		for _, i := range partitions {
			bytes[b] += p.partitions[i].Bytes
		}
		allBytes, replicas = allBytes+bytes[b], replicas+int64(len(partitions))
	}
	n := int64(len(held))
	for b, partitions := range held {
		ideal := max(bytes[b]-allBytes/n, 0) / max(int64(len(partitions))-replicas/n, 1)
		rank := func(i int) int64 {
			if size := p.partitions[i].Bytes; size > ideal {
				return size
			}
			return ideal - p.partitions[i].Bytes
		}
		slices.SortStableFunc(partitions, func(i, j int) int { return cmp.Compare(rank(i), rank(j)) })
	}
}

// evenLoads swaps replicas until bytes and traffic are even. Every replica takes all of a
// partition's writes. Its reads are shared out, since who leads is decided later.
func (p *planner) evenLoads(may permit) {
	weights := make([]weight, len(p.sets))
	for i, partition := range p.partitions {
		weights[i] = weight{float64(partition.Bytes), float64(partition.BytesIn) + float64(partition.BytesOut)/float64(max(partition.factor(), 1))}
	}
	e := newEqualizer(weights, partitionsByBroker(len(p.brokers), p.sets, len(p.brokers)))
	e.can = p.within(may)
	e.move = func(i, from, to, measure int) { p.replace(i, from, to, [measures]Reason{Bytes, Traffic}[measure]) }
	e.run()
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
		p.account(i, worst, -1)
		p.explain(i, Racks)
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
		b := p.best(p.sets[i], func(a, b int) int { return cmp.Or(p.shortage(i, a)-p.shortage(i, b), p.counts[a]-p.counts[b]) })
		p.sets[i] = append(p.sets[i], b)
		p.account(i, b, 1)
		p.counts[b]++
	}
}

// evenLeaders reorders any partition under Balance, and under Fit only those
// that lost their preferred leader. It evens out the leaders' numbers, and then their traffic.
func (p *planner) evenLeaders() {
	leaders := make([]int, len(p.brokers))
	for _, set := range p.sets {
		if len(set) > 0 {
			leaders[set[0]]++
		}
	}
	may := func(i int) bool {
		old := p.partitions[i]
		if old.Pinned || p.goal == Balance || len(old.Replicas) == 0 {
			return !old.Pinned
		}
		b, listed := p.index[old.Replicas[0]]
		return !listed || !slices.Contains(p.sets[i], b)
	}
	balanceLeaders(p.sets, leaders, may)

	weights := make([]weight, len(p.sets))
	for i, partition := range p.partitions {
		weights[i][byTraffic] = float64(partition.BytesIn + partition.BytesOut)
	}
	e := newEqualizer(weights, partitionsByBroker(len(p.brokers), p.sets, 1))
	e.can = func(i, _, to int) bool { return slices.Contains(p.sets[i], to) && may(i) }
	e.move = func(i, from, to, _ int) { p.sets[i][slices.Index(p.sets[i], to)], p.sets[i][0] = from, to }
	e.run()
}
