// Package placement decides which brokers hold which partitions: Place for new
// partitions, and Plan for existing ones. Both are pure and deterministic, and
// the package holds no state.
//
// Racks come first: a partition's replicas spread over as many as they can.
// Within that, replicas and preferred leaders are as even as can be. Brokers
// without a rack count as one rack. Plan also keeps disks from filling up (space.go),
// and evens out bytes and traffic by swaps that leave the counts even (load.go).
package placement

import (
	"cmp"
	"slices"
)

// Broker is a broker that may be given replicas.
type Broker struct {
	ID   int32
	Rack string
	// Down brokers lead no new partition, and Place gives them a replica only
	// if the factor or the racks demand it.
	Down bool
	// Space is that of its disks together. Only Plan heeds it.
	Space Space
}

// Load tells what the cluster holds already. A metadata image is one.
type Load interface {
	NumReplicas(broker int32) int
	NumPreferred(broker int32) int
	// NumSuccessions counts the assignments that begin with first, then second.
	NumSuccessions(first, second int32) int
}

// Place assigns count more partitions to a topic that has the existing ones.
// The factor must be from 1 to the number of brokers.
//
// The topic itself is spread evenly, so that a new, empty broker does not get
// all of its traffic. What does not divide evenly goes to the brokers that hold
// least, which keeps a cluster of many small topics even too.
func Place(brokers []Broker, load Load, existing [][]int32, count, factor int) [][]int32 {
	p := placer{layout: newLayout(brokers), load: load, successions: map[int][]int{}}
	p.replicas, p.leaders = make([]tally, len(brokers)), make([]tally, len(brokers))
	for b, broker := range p.brokers {
		p.replicas[b].cluster, p.leaders[b].cluster = load.NumReplicas(broker.ID), load.NumPreferred(broker.ID)
	}
	for _, replicas := range existing {
		for i, id := range replicas {
			if b, ok := p.index[id]; ok {
				p.replicas[b].topic++
				if i == 0 {
					p.leaders[b].topic++
				}
			}
		}
	}
	// All leaders are chosen first, so that followers fill the gaps they leave.
	sets := make([][]int, count)
	for i := range sets {
		sets[i] = append(make([]int, 0, factor), p.takeLeader())
	}
	for i := range sets {
		for len(sets[i]) < factor {
			sets[i] = append(sets[i], p.takeFollower(sets[i]))
		}
		p.chooseSuccessor(sets[i])
	}
	p.balanceFollowers(sets)
	return p.ids(sets)
}

// tally counts a broker's share of the topic being placed, and of everything.
type tally struct{ topic, cluster int }

func (t tally) compare(u tally) int {
	if t.topic != u.topic {
		return t.topic - u.topic
	}
	return t.cluster - u.cluster
}

func (t *tally) add() { t.topic, t.cluster = t.topic+1, t.cluster+1 }

type placer struct {
	layout
	load              Load
	replicas, leaders []tally
	successions       map[int][]int // by leader, then successor; filled on demand
}

func (p *placer) takeLeader() int {
	leader := p.best(nil, func(a, b int) int {
		return cmp.Or(p.compareDown(a, b), p.leaders[a].compare(p.leaders[b]), p.replicas[a].compare(p.replicas[b]))
	})
	p.leaders[leader].add()
	p.replicas[leader].add()
	return leader
}

func (p *placer) takeFollower(set []int) int {
	inherits := p.successionsOf(set[0])
	follower := p.best(set, func(a, b int) int {
		// The last term sends equal choices round the ring from the leader, so
		// that low ids are not always the ones taken.
		return cmp.Or(p.compareDown(a, b), p.replicas[a].compare(p.replicas[b]), inherits[a]-inherits[b],
			p.distance(set[0], a)-p.distance(set[0], b))
	})
	p.replicas[follower].add()
	return follower
}

// chooseSuccessor puts second the follower that would inherit least from the
// leader so far, so that a dead broker's leaderships go to all the survivors.
func (p *placer) chooseSuccessor(set []int) {
	if len(set) < 2 {
		return
	}
	inherits := p.successionsOf(set[0])
	slices.SortStableFunc(set[1:], func(a, b int) int { return inherits[a] - inherits[b] })
	inherits[set[1]]++
}

func (p *placer) successionsOf(leader int) []int {
	if p.successions[leader] == nil {
		for _, b := range p.brokers {
			p.successions[leader] = append(p.successions[leader], p.load.NumSuccessions(p.brokers[leader].ID, b.ID))
		}
	}
	return p.successions[leader]
}

// balanceFollowers mends what greed leaves uneven: the broker that holds least
// cannot follow the last partitions if it leads them.
func (p *placer) balanceFollowers(sets [][]int) {
	counts := make([]int, len(p.brokers))
	for b := range counts {
		counts[b] = p.replicas[b].topic
	}
	p.balanceReplicas(sets, counts, func(partition, from, to int) bool {
		return sets[partition][0] != from && !p.brokers[to].Down
	})
}
