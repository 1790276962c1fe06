package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

// cluster is a Load that counts assignments.
type cluster struct {
	replicas, preferred map[int32]int
	successions         map[[2]int32]int
}

func count(assignments [][]int32) *cluster {
	c := &cluster{map[int32]int{}, map[int32]int{}, map[[2]int32]int{}}
	c.add(assignments)
	return c
}

func (c *cluster) add(assignments [][]int32) {
	for _, a := range assignments {
		c.preferred[a[0]]++
		for _, id := range a {
			c.replicas[id]++
		}
		if len(a) > 1 {
			c.successions[[2]int32{a[0], a[1]}]++
		}
	}
}

func (c *cluster) NumReplicas(b int32) int       { return c.replicas[b] }
func (c *cluster) NumPreferred(b int32) int      { return c.preferred[b] }
func (c *cluster) NumSuccessions(a, b int32) int { return c.successions[[2]int32{a, b}] }

func brokersIn(n, racks int) []Broker {
	brokers := make([]Broker, n)
	for i := range brokers {
		brokers[i] = Broker{ID: int32(i + 1), Rack: fmt.Sprint(i % racks)}
	}
	return brokers
}

func spread(brokers []Broker, counts map[int32]int) int {
	var all []int
	for _, b := range brokers {
		all = append(all, counts[b.ID])
	}
	return slices.Max(all) - slices.Min(all)
}

// checkSets fails unless each assignment has factor distinct brokers, in as many racks as can be.
func checkSets(t *testing.T, brokers []Broker, assignments [][]int32, factor int) {
	t.Helper()
	rackOf, allRacks := map[int32]string{}, map[string]bool{}
	for _, b := range brokers {
		rackOf[b.ID], allRacks[b.Rack] = b.Rack, true
	}
	for _, a := range assignments {
		racks := map[string]bool{}
		for _, id := range a {
			rack, known := rackOf[id]
			if !known {
				t.Fatalf("%v uses a broker that is not listed", a)
			}
			racks[rack] = true
		}
		if len(a) != factor || len(slices.Compact(slices.Sorted(slices.Values(a)))) != factor || len(racks) != min(factor, len(allRacks)) {
			t.Fatalf("%v is no assignment of factor %d on %v", a, factor, brokers)
		}
	}
}

func TestOneTopicIsEven(t *testing.T) {
	for n := 1; n <= 12; n++ {
		for racks := 1; racks <= min(n, 4); racks++ {
			for factor := 1; factor <= min(n, 5); factor++ {
				for _, partitions := range []int{1, 2, 6, 7, 24, 50} {
					brokers := brokersIn(n, racks)
					got := Place(brokers, count(nil), nil, partitions, factor)
					checkSets(t, brokers, got, factor)
					c := count(got)
					if spread(brokers, c.preferred) > 1 || n%racks == 0 && spread(brokers, c.replicas) > 1 {
						t.Errorf("%d brokers, %d racks, %d x %d: leaders %v, replicas %v", n, racks, partitions, factor, c.preferred, c.replicas)
					}
				}
			}
		}
	}
}

func TestManyTopicsAreEvenAndADeathSpreads(t *testing.T) {
	for _, tc := range []struct{ brokers, racks, factor, partitions int }{
		{3, 1, 3, 1}, {5, 1, 3, 1}, {6, 1, 3, 1}, {6, 3, 3, 1}, {6, 1, 2, 1}, {9, 3, 3, 1}, {4, 2, 3, 1},
		{6, 1, 3, 600}, {6, 3, 3, 600}, {6, 1, 2, 600}, {10, 1, 3, 6}, {6, 1, 3, 6},
	} {
		brokers, c := brokersIn(tc.brokers, tc.racks), count(nil)
		for range 600 / tc.partitions {
			c.add(Place(brokers, c, nil, tc.partitions, tc.factor))
		}
		if spread(brokers, c.preferred) > 1 || spread(brokers, c.replicas) > 2 {
			t.Errorf("%+v: leaders %v, replicas %v", tc, c.preferred, c.replicas)
		}
		heirs := tc.brokers - max(1, tc.brokers/tc.racks%tc.brokers)
		fair := 600 / tc.brokers / heirs
		for pair, n := range c.successions {
			if n > fair*3/2+1 {
				t.Errorf("%+v: broker %d inherits %d leaderships from %d; a fair share is %d", tc, pair[1], n, pair[0], fair)
			}
		}
	}
}

func TestDownBrokersAreTheLastResort(t *testing.T) {
	brokers := brokersIn(4, 1)
	brokers[1].Down = true
	if c := count(Place(brokers, count(nil), nil, 9, 3)); c.replicas[2] != 0 {
		t.Errorf("a down broker got replicas that others could hold: %v", c.replicas)
	}
	if c := count(Place(brokers, count(nil), nil, 9, 4)); c.replicas[2] != 9 || c.preferred[2] != 0 {
		t.Errorf("a down broker must follow, never lead: %v, %v", c.replicas, c.preferred)
	}
}

func TestAddedPartitionsEvenOutTheTopic(t *testing.T) {
	brokers, existing := brokersIn(4, 1), [][]int32{{1}, {2}}
	load := count([][]int32{{1}, {2}, {3}, {3}, {3}, {4}, {4}, {4}})
	if got := Place(brokers, load, existing, 2, 1); fmt.Sprint(got) != "[[3] [4]]" {
		t.Errorf("got %v", got)
	}
}

func partitionsOf(assignments [][]int32, factor int) []Partition {
	partitions := make([]Partition, len(assignments))
	for i, a := range assignments {
		partitions[i] = Partition{Replicas: a, Factor: factor}
	}
	return partitions
}

// plan also returns how many replicas would be copied.
func plan(t testing.TB, brokers []Broker, partitions []Partition, goal Goal) (assignments [][]int32, copies int) {
	t.Helper()
	assignments, err := Plan(brokers, partitions, goal)
	if err != nil {
		t.Fatal(err)
	}
	for i, a := range assignments {
		for _, id := range a {
			if !slices.Contains(partitions[i].Replicas, id) {
				copies++
			}
		}
	}
	return assignments, copies
}

func TestPlansCopyNoMoreThanTheyMust(t *testing.T) {
	old := Place(brokersIn(6, 3), count(nil), nil, 90, 3)
	for name, tc := range map[string]struct {
		brokers      []Broker
		factor       int
		goal         Goal
		copies, skew int
	}{
		"balanced already": {brokersIn(6, 3), 3, Balance, 0, 0},
		"three join":       {brokersIn(9, 3), 3, Balance, 90, 0},
		"three join, fit":  {brokersIn(9, 3), 3, Fit, 0, 45},
		"one leaves":       {brokersIn(5, 1), 3, Fit, 45, 0},
		"factor up":        {brokersIn(6, 3), 4, Fit, 90, 0},
		"factor down":      {brokersIn(6, 3), 2, Fit, 0, 4},
	} {
		got, copies := plan(t, tc.brokers, partitionsOf(old, tc.factor), tc.goal)
		checkSets(t, tc.brokers, got, tc.factor)
		if c := count(got); copies != tc.copies || spread(tc.brokers, c.replicas) > tc.skew {
			t.Errorf("%s: %d copies, want %d; replicas %v", name, copies, tc.copies, c.replicas)
		}
	}
}

func TestBalanceFromAnyStart(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		racks := 1 + r.IntN(4)
		brokers := brokersIn(racks*(1+r.IntN(4)), racks)
		factor := 1 + r.IntN(min(len(brokers), 4))
		used := factor + r.IntN(len(brokers)+2-factor) // perhaps one that has left
		old := make([][]int32, 1+r.IntN(80))
		for i := range old {
			for _, b := range r.Perm(used)[:factor] {
				old[i] = append(old[i], int32(b+1))
			}
		}
		got, _ := plan(t, brokers, partitionsOf(old, 0), Balance)
		checkSets(t, brokers, got, factor)
		if c := count(got); spread(brokers, c.replicas) > 1 || spread(brokers, c.preferred) > 1 {
			t.Errorf("seed %d: replicas %v, leaders %v", seed, c.replicas, c.preferred)
		}
		if again, _ := plan(t, brokers, partitionsOf(got, 0), Balance); !slices.EqualFunc(got, again, slices.Equal) {
			t.Errorf("seed %d: a second plan moves more", seed)
		}
	}
}

func TestPinnedPartitionsStayAndImpossibleFactorsFail(t *testing.T) {
	partitions := []Partition{{Replicas: []int32{9, 1, 8}, Pinned: true}, {Replicas: []int32{1}}}
	if got, _ := plan(t, brokersIn(2, 1), partitions, Balance); fmt.Sprint(got) != "[[9 1 8] [2]]" {
		t.Errorf("got %v", got)
	}
	if _, err := Plan(brokersIn(2, 1), []Partition{{Replicas: []int32{1, 2, 3}}}, Fit); err == nil {
		t.Error("three replicas were planned on two brokers")
	}
}

// BenchmarkPlan plans for 200,000 replicas as 80 brokers in three racks become 100.
func BenchmarkPlan(b *testing.B) { benchmarkPlan(b, 3) }

func BenchmarkRacklessPlan(b *testing.B) { benchmarkPlan(b, 1) }

func benchmarkPlan(b *testing.B, racks int) {
	partitions := partitionsOf(Place(brokersIn(80, racks), count(nil), nil, 66_667, 3), 0)
	testutil.Benchmark(b, func() { plan(b, brokersIn(100, racks), partitions, Balance) })
}

func TestDroppingAReplicaIsPartOfEveningOut(t *testing.T) {
	brokers := []Broker{{ID: 1, Rack: "a"}, {ID: 2, Rack: "b"}, {ID: 3, Rack: "a"}, {ID: 4, Rack: "b"}}
	if _, copies := plan(t, brokers, partitionsOf([][]int32{{1, 2}, {1, 2}, {1, 2}, {1, 3}}, 0), Balance); copies != 3 {
		t.Errorf("%d copies, where 3 will do", copies)
	}
	brokers = []Broker{{ID: 1}, {ID: 2}, {ID: 3}}
	shrunk, copies := plan(t, brokers, partitionsOf([][]int32{{1, 2, 3}, {2, 1, 3}, {3, 1, 2}}, 2), Fit)
	if counts := count(shrunk); copies > 0 || spread(brokers, counts.replicas) > 0 || spread(brokers, counts.preferred) > 0 {
		t.Errorf("a lower factor gave %v", shrunk)
	}
}
