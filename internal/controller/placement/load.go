package placement

import (
	"cmp"
	"math"
	"slices"
)

// Two brokers are even if they differ by no more than a share of the mean, or by an
// amount too small to matter. Traffic varies more than size does, so it is given more play.
const (
	bytesTolerance   = 0.1
	trafficTolerance = 0.2
	minBytesGap      = 1 << 20
	minTrafficGap    = 256 << 10 // per second
)

// maxPasses bounds the time of a plan. Few passes are needed, since one exchange takes a
// broker all the way to the mean.
const maxPasses = 24

// The measures of load.
const (
	byBytes = iota
	byTraffic
	measures
)

// weight is a load in each measure.
type weight [measures]float64

func (w weight) plus(v weight) weight  { return weight{w[0] + v[0], w[1] + v[1]} }
func (w weight) minus(v weight) weight { return weight{w[0] - v[0], w[1] - v[1]} }

// equalizer evens out the weight that brokers hold, in replicas or in leaderships. It
// swaps a heavy partition for a light one, so the counts stay as even as they are.
//
// Every swap lowers the sum of the squares of all brokers' loads. So swaps cannot go
// round in circles, within a plan or from one plan to the next.
type equalizer struct {
	weights []weight // by partition, in units of the tolerance
	loads   []weight // by broker
	mean    weight
	counts  []int
	held    [][]int
	sorted  [][measures][]int // held, lightest first; nil when out of date
	can     func(partition, from, to int) bool
	move    func(partition, from, to, measure int)
}

// newEqualizer takes over weights and held. The caller sets can and move.
func newEqualizer(weights []weight, held [][]int) *equalizer {
	n := len(held)
	e := &equalizer{weights: weights, held: held, loads: make([]weight, n), counts: make([]int, n), sorted: make([][measures][]int, n)}
	var total weight
	for _, partitions := range held {
		for _, p := range partitions {
			total = total.plus(weights[p])
		}
	}
	mean := weight{total[byBytes] / float64(max(n, 1)), total[byTraffic] / float64(max(n, 1))}
	unit := weight{max(mean[byBytes]*bytesTolerance, minBytesGap), max(mean[byTraffic]*trafficTolerance, minTrafficGap)}
	scale := func(w weight) weight { return weight{w[0] / unit[0], w[1] / unit[1]} }
	for p, w := range weights {
		weights[p] = scale(w)
	}
	for b, partitions := range held {
		for _, p := range partitions {
			e.loads[b] = e.loads[b].plus(weights[p])
		}
		e.counts[b] = len(partitions)
	}
	e.mean = scale(mean)
	return e
}

func (e *equalizer) run() {
	for range maxPasses {
		if bytes, traffic := e.pass(byBytes), e.pass(byTraffic); !bytes && !traffic {
			return
		}
	}
}

// pass has each broker, the heaviest first, give to those that are lighter by more than the tolerance.
func (e *equalizer) pass(m int) (progress bool) {
	order := make([]int, len(e.loads))
	for b := range order {
		order[b] = b
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(e.loads[a][m], e.loads[b][m]) })
	for i, from := range slices.Backward(order) {
		for _, to := range order[:i] {
			if e.loads[from][m]-e.loads[to][m] > 1 && e.exchange(from, to, m) {
				progress = true
			}
		}
	}
	return progress
}

// offers returns the partitions that can pass between two brokers, lightest first.
func (e *equalizer) offers(from, to, m int) (partitions []int) {
	if e.sorted[from][m] == nil {
		e.sorted[from][m] = slices.SortedFunc(slices.Values(e.held[from]), func(p, q int) int {
			if v, w := e.weights[p], e.weights[q]; v != w {
				return cmp.Or(cmp.Compare(v[m], w[m]), cmp.Compare(v[1-m], w[1-m]))
			}
			return cmp.Compare(scatter(p), scatter(q))
		})
	}
	for _, p := range e.sorted[from][m] {
		if e.can(p, from, to) {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// scatter orders partitions of equal weight so that moves are drawn from all topics.
func scatter(partition int) uint32 { return uint32(partition) * 2654435761 }

// exchange passes load from one broker to another, until either is near the mean.
func (e *equalizer) exchange(from, to, m int) bool {
	gives := e.offers(from, to, m)
	if len(gives) == 0 {
		return false
	}
	gap := e.loads[from].minus(e.loads[to])
	// Load that went past the mean would have to be copied again. Racks may keep both on one side of it.
	want := gap[m] / 2
	if toMean := min(e.loads[from][m]-e.mean[m], e.mean[m]-e.loads[to][m]); toMean > 0 {
		want = max(toMean, 0.5)
	}
	start := trade{weights: e.weights, measure: m, gap: gap, spare: e.counts[from] - e.counts[to]}
	takes := e.offers(to, from, m)
	t := start
	t.takes = slices.Clone(takes)
	for _, p := range slices.Backward(gives) {
		if t.passed < want-0.25 {
			t.offer(p, want+0.25-t.passed)
		}
	}
	if t.passed < minPassed { // The partitions are too large to fit, so take the smallest that helps.
		t = start
		t.takes = takes
		for i := 0; i < len(gives) && t.passed < minPassed; i++ {
			t.offer(gives[i], math.Inf(1))
		}
	}
	return t.passed >= minPassed && e.commit(t.swaps, from, to, m)
}

// commit makes the swaps, up to the first for which the earlier ones have left no room.
func (e *equalizer) commit(swaps []swap, from, to, m int) bool {
	gone := map[int]bool{}
	pass := func(p, from, to int) {
		e.move(p, from, to, m)
		e.loads[from], e.loads[to] = e.loads[from].minus(e.weights[p]), e.loads[to].plus(e.weights[p])
		e.counts[from]--
		e.counts[to]++
		gone[p] = true
	}
	var given, taken []int
	for _, s := range swaps {
		if !e.can(s.give, from, to) || s.take != nothing && !e.can(s.take, to, from) {
			break
		}
		pass(s.give, from, to)
		if given = append(given, s.give); s.take != nothing {
			pass(s.take, to, from)
			taken = append(taken, s.take)
		}
	}
	isGone := func(p int) bool { return gone[p] }
	e.held[from] = append(slices.DeleteFunc(e.held[from], isGone), taken...)
	e.held[to] = append(slices.DeleteFunc(e.held[to], isGone), given...)
	e.sorted[from], e.sorted[to] = [measures][]int{}, [measures][]int{}
	return len(given) > 0
}

// minPassed is the least, in tolerances, for which an exchange is worth making.
const minPassed = 0.1

// nothing is what a broker with a replica to spare takes in return.
const nothing = -1

type swap struct{ give, take int }

// trade collects the swaps between two brokers.
type trade struct {
	weights []weight
	measure int
	takes   []int  // what the lighter broker can give in return, lightest first
	gap     weight // between the brokers, after the swaps
	spare   int    // how many more partitions the heavier broker has
	passed  float64
	swaps   []swap
}

// offer adds a swap of p for the lightest partition with which it helps, unless p would pass on more than limit.
func (t *trade) offer(p int, limit float64) {
	m, w := t.measure, t.weights[p]
	if t.spare > 0 && w[m] <= limit && t.accept(swap{p, nothing}, w) {
		t.spare -= 2
		return
	}
	if len(t.takes) == 0 || w[m]-t.weights[t.takes[0]][m] > limit {
		return
	}
	// Growing steps keep the search logarithmic.
	for i := 0; i < len(t.takes); i += 1 + i/4 {
		q := t.takes[i]
		net := w.minus(t.weights[q])
		if net[m] <= (w[m]+t.weights[q][m])/4 {
			return // Most of what it copied would cancel out.
		}
		if t.accept(swap{p, q}, net) {
			copy(t.takes[1:], t.takes[:i])
			t.takes = t.takes[1:]
			return
		}
	}
}

// accept adds a swap if it clearly gains more in its measure than it loses in the other.
func (t *trade) accept(s swap, net weight) bool {
	m := t.measure
	gain := func(m int) float64 { return net[m] * (t.gap[m] - net[m]) }
	if net[m] <= 0 || gain(m) <= 0 || gain(m)+gain(1-m) < net[m]*t.gap[m]/10 {
		return false
	}
	t.gap, t.passed, t.swaps = t.gap.minus(net).minus(net), t.passed+net[m], append(t.swaps, s)
	return true
}
