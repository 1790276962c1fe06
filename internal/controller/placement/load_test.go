package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// carryOut plans, applies the plan to the partitions and to the brokers' space, and returns the bytes copied.
func carryOut(t testing.TB, brokers []Broker, partitions []Partition, goal Goal) (copied int64, reasons map[Reason]int) {
	t.Helper()
	targets, err := PlanWithReasons(brokers, partitions, goal)
	if err != nil {
		t.Fatal(err)
	}
	reasons = map[Reason]int{}
	for i, target := range targets {
		p := &partitions[i]
		if (target.Reason == Unchanged) != slices.Equal(target.Replicas, p.Replicas) || p.Pinned && target.Reason != Unchanged {
			t.Fatalf("%+v becomes %v, for the reason %q", *p, target.Replicas, target.Reason)
		}
		for j := range brokers {
			b := &brokers[j]
			switch had, has := slices.Contains(p.Replicas, b.ID), slices.Contains(target.Replicas, b.ID); {
			case has && !had:
				copied, b.Space = copied+p.Bytes, b.Space.With(p.Bytes)
			case had && !has:
				b.Space = b.Space.With(-p.Bytes)
			}
		}
		if p.Replicas = target.Replicas; target.Reason != Unchanged {
			reasons[target.Reason]++
		}
	}
	return copied, reasons
}

// sums adds up a value over each broker's replicas in the first places of their partitions.
func sums(brokers []Broker, partitions []Partition, places int, value func(Partition) int64) []int64 {
	totals := make([]int64, len(brokers))
	for _, p := range partitions {
		for _, id := range p.Replicas[:min(places, len(p.Replicas))] {
			if b := slices.IndexFunc(brokers, func(b Broker) bool { return b.ID == id }); b >= 0 {
				totals[b] += value(p)
			}
		}
	}
	return totals
}

func size(p Partition) int64   { return p.Bytes }
func writes(p Partition) int64 { return p.BytesIn }
func reads(p Partition) int64  { return p.BytesOut }
func one(Partition) int64      { return 1 }

func wantWithin(t *testing.T, what string, totals []int64, share float64) {
	t.Helper()
	var sum int64
	for _, n := range totals {
		sum += n
	}
	if gap := slices.Max(totals) - slices.Min(totals); gap > 1 && float64(gap) > share*float64(sum)/float64(len(totals)) {
		t.Errorf("the brokers' %s are %v", what, totals)
	}
}

func wantSettled(t *testing.T, brokers []Broker, partitions []Partition) {
	t.Helper()
	if copied, reasons := carryOut(t, brokers, partitions, Balance); len(reasons) > 0 {
		t.Errorf("a second plan copies %d bytes: %v", copied, reasons)
	}
}

// on returns so many partitions like p on these brokers.
func on(count int, p Partition, brokers ...Broker) []Partition {
	for _, b := range brokers {
		p.Replicas = append(p.Replicas, b.ID)
	}
	return slices.Repeat([]Partition{p}, count)
}

func TestEvenCountsDoNotHideUnevenBytes(t *testing.T) {
	b := brokersIn(3, 1)
	partitions := slices.Concat(on(3, Partition{Bytes: 13 * mib}, b[0]), on(3, Partition{Bytes: 13 * mib}, b[1]), on(3, Partition{Bytes: 18 << 10}, b[2]))
	copied, reasons := carryOut(t, b, partitions, Balance)
	if copied != 2*(13*mib+18<<10) || reasons[Bytes] != 4 {
		t.Errorf("two swaps would do, and %d bytes were copied: %v", copied, reasons)
	}
	wantWithin(t, "bytes", sums(b, partitions, 1, size), 0.01)
	wantWithin(t, "replicas", sums(b, partitions, 1, one), 0)
	wantSettled(t, b, partitions)
}

func TestWhatIsNotWorthMovingStays(t *testing.T) {
	b := brokersIn(2, 1)
	for name, partitions := range map[string][]Partition{
		"little data":          slices.Concat(on(4, Partition{Bytes: 100 << 10}, b[0]), on(4, Partition{}, b[1])),
		"little traffic":       slices.Concat(on(4, Partition{BytesIn: 10 << 10}, b[0]), on(4, Partition{}, b[1])),
		"within the tolerance": slices.Concat(on(25, Partition{Bytes: gib}, b[0]), on(23, Partition{Bytes: gib}, b[1]), on(2, Partition{}, b[1])),
		"one large partition":  slices.Concat(on(1, Partition{Bytes: gib}, b[0]), on(3, Partition{Bytes: 9}, b[0]), on(4, Partition{}, b[1])),
		"swaps that cancel":    slices.Concat(on(9, Partition{Bytes: 6 * gib}, b[0]), on(9, Partition{Bytes: 5 * gib}, b[1])),
	} {
		t.Run(name, func(t *testing.T) { wantSettled(t, b, partitions) })
	}
}

func TestCountsAreEvenedOutWithTheSmallestReplicas(t *testing.T) {
	b := brokersIn(2, 1)
	partitions := slices.Concat(on(4, Partition{Bytes: gib}, b[0]), on(8, Partition{Bytes: 1}, b[0]), on(4, Partition{Bytes: gib}, b[1]))
	if copied, _ := carryOut(t, b, partitions, Balance); copied != 4 {
		t.Errorf("%d bytes were copied, where 4 would do", copied)
	}
}

func TestWritesAreSpreadByMovesAndReadsByLeaders(t *testing.T) {
	b := brokersIn(2, 1)
	partitions := slices.Concat(on(4, Partition{Bytes: gib, BytesIn: 10 * mib}, b[0]), on(4, Partition{Bytes: gib}, b[1]))
	if _, reasons := carryOut(t, b, partitions, Balance); reasons[Traffic] != 4 {
		t.Errorf("got %v", reasons)
	}
	wantWithin(t, "writes", sums(b, partitions, 1, writes), 0)

	partitions = slices.Concat(on(4, Partition{Bytes: gib, BytesOut: 10 * mib}, b[0], b[1]), on(4, Partition{Bytes: gib}, b[1], b[0]))
	if copied, reasons := carryOut(t, b, partitions, Balance); copied > 0 || reasons[Leaders] != 4 {
		t.Errorf("%d bytes were copied: %v", copied, reasons)
	}
	wantWithin(t, "reads", sums(b, partitions, 1, reads), 0)
	wantWithin(t, "leaders", sums(b, partitions, 1, one), 0)
}

func TestADiskIsRelievedAndNoneIsFilled(t *testing.T) {
	b := brokersIn(3, 1)
	b[0].Space, b[1].Space, b[2].Space = Space{100 * gib, 10 * gib}, Space{1000 * gib, 910 * gib}, Space{113 * gib, 23 * gib}
	var partitions []Partition
	for _, broker := range b {
		partitions = append(partitions, on(18, Partition{Bytes: 5 * gib}, broker)...)
	}
	copied, reasons := carryOut(t, b, partitions, Balance)
	if got := sums(b, partitions, 1, one); copied != 10*gib || reasons[DiskSpace] != 2 || !slices.Equal(got, []int64{16, 20, 18}) {
		t.Errorf("%d bytes were copied, for %v, and the brokers have %v replicas", copied, reasons, got)
	}
	wantSettled(t, b, partitions)

	if carryOut(t, b[1:], partitions, Fit); b[2].Space.Used() > fillUpTo {
		t.Errorf("emptying a broker left another with %+v", b[2].Space)
	}
}

func TestDisksThatAreAllNearlyFullStillEvenOut(t *testing.T) {
	b := brokersIn(2, 1)
	b[0].Space, b[1].Space = Space{100 * gib, 8 * gib}, Space{100 * gib, 8 * gib}
	partitions := on(4, Partition{Bytes: mib}, b[0])
	carryOut(t, b, partitions, Balance)
	wantWithin(t, "replicas", sums(b, partitions, 1, one), 0)
}

// skewed places partitions evenly by count, with sizes and traffic that differ a thousandfold.
func skewed(rng *rand.Rand, brokers []Broker, partitions, factor int) []Partition {
	all := partitionsOf(Place(brokers, count(nil), nil, partitions, factor), 0)
	for i := range all {
		p := &all[i]
		p.Bytes, p.BytesIn = rng.Int64N(gib>>rng.IntN(10)), rng.Int64N(mib>>rng.IntN(10))
		if p.BytesOut = p.BytesIn * rng.Int64N(4); p.Replicas[0] == brokers[0].ID {
			p.Bytes *= 3
		}
	}
	return all
}

func TestSkewedClustersSettleWithFewBytesCopied(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			racks, factor := 1+2*rng.IntN(2), 1+rng.IntN(3)
			brokers := brokersIn(6+3*rng.IntN(2), racks)
			partitions := skewed(rng, brokers[:len(brokers)-3*rng.IntN(2)], 600, factor)
			// To reach the mean, what lies above it must be copied.
			var total, excess int64
			before := sums(brokers, partitions, factor, size)
			for _, n := range before {
				total += n
			}
			for _, n := range before {
				excess += max(n-total/int64(len(brokers)), 0)
			}
			if copied, _ := carryOut(t, brokers, partitions, Balance); copied > excess+total/10 {
				t.Errorf("%d of %d MiB were copied, and the excess was %d", copied/mib, total/mib, excess/mib)
			}
			var assignments [][]int32
			for _, p := range partitions {
				assignments = append(assignments, p.Replicas)
			}
			checkSets(t, brokers, assignments, factor)
			wantWithin(t, "replicas", sums(brokers, partitions, factor, one), 0)
			wantWithin(t, "leaders", sums(brokers, partitions, 1, one), 0)
			wantWithin(t, "bytes", sums(brokers, partitions, factor, size), bytesTolerance)
			wantWithin(t, "traffic", sums(brokers, partitions, factor, func(p Partition) int64 { return p.BytesIn + p.BytesOut/int64(factor) }), trafficTolerance)
			wantSettled(t, brokers, partitions)
		})
	}
}

// Few partitions, uneven racks and small disks leave no even state. Plans must end all the same.
func TestAwkwardClustersComeToRest(t *testing.T) {
	for seed := range uint64(1000) {
		rng := rand.New(rand.NewPCG(seed, 1))
		brokers := brokersIn(3+rng.IntN(5), 1+rng.IntN(3))
		partitions := skewed(rng, brokers[:3+rng.IntN(len(brokers)-2)], 1+rng.IntN(40), 1+rng.IntN(3))
		for i := range partitions {
			partitions[i].Pinned = rng.IntN(10) == 0
		}
		for b, held := range sums(brokers, partitions, 3, size) {
			free := rng.Int64N(16*gib>>rng.IntN(8)) + 1
			brokers[b].Space = Space{held + free, free}
		}
		for plans := 1; ; plans++ {
			_, reasons := carryOut(t, brokers, partitions, Balance)
			if len(reasons) == 0 {
				break
			} else if plans > 5 {
				t.Fatalf("seed %d: plan %d still has %v", seed, plans, reasons)
			}
		}
	}
}

func TestDirectoriesAreBalancedLikeBrokers(t *testing.T) {
	logs := []Log{
		{Dir: "/a", Bytes: gib, Pinned: true}, {Dir: "/a", Bytes: gib}, {Dir: "/b"}, {Dir: "/b", Pinned: true},
		{Dir: "/cordoned", Bytes: gib},
	}
	if got, want := PlanDirs([]Dir{{Path: "/a"}, {Path: "/b"}}, logs), []LogMove{{1, "/b", Bytes}, {2, "/a", Bytes}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func BenchmarkPlanByLoad(b *testing.B) {
	for _, brokers := range []int{9, 99} {
		for _, partitions := range []int{10_000, 100_000} {
			b.Run(fmt.Sprintf("%d brokers, %d partitions", brokers, partitions), func(b *testing.B) {
				all := brokersIn(brokers, 3)
				held := skewed(rand.New(rand.NewPCG(1, 1)), all[:brokers-3], partitions, 3)
				for b.Loop() {
					if _, err := Plan(all, held, Balance); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
