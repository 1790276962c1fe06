package sim

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed to run")
	seedCount = flag.Uint64("seeds", 0, "how many seeds to run, in place of the quick set")
	runFor    = flag.Duration("for", 0, "start no seed after this much real time")
	verbose   = flag.Bool("timeline", false, "print the timeline of runs that pass, too")
)

const (
	// hangLimit is far more real time than any run needs.
	hangLimit = 5 * time.Minute
	// progressEvery is the number of seeds between two lines of progress.
	progressEvery = 100
)

func TestMain(m *testing.M) {
	// Runs make much garbage and keep little, and their goroutines take turns.
	debug.SetGCPercent(800)
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	if err := os.Setenv("GODEBUG", "tracebacklabels=1,"+os.Getenv("GODEBUG")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// simulate runs a script, and fails with the timeline if it does.
func simulate(t *testing.T, p plan, script func(*testing.T, *world)) (r result) {
	var current atomic.Pointer[world]
	// Simulated time stops if a goroutine spins, or waits for a plain mutex.
	watchdog := time.AfterFunc(hangLimit, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("simulated time has stopped in %v\n%v", p, current.Load().timeline))
	})
	defer watchdog.Stop()
	t.Cleanup(func() {
		if t.Failed() || *verbose {
			// The test's own log would appear only at the end of a soak.
			fmt.Printf("--- timeline of %s, %v\n%v", t.Name(), p, current.Load().timeline)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		current.Store(newWorld(p))
		var err error
		if r, err = current.Load().run(func(w *world) { script(t, w) }); err != nil {
			t.Fatal(err)
		}
	})
	return r
}

func runSeed(t *testing.T, seed uint64) (r result) {
	// Goroutines inherit the label, so the trace of a node's panic names the seed.
	pprof.Do(t.Context(), pprof.Labels("seed", fmt.Sprint(seed)), func(context.Context) {
		r = simulate(t, newPlan(seed), func(_ *testing.T, w *world) { injectRandomFaults(w) })
	})
	return r
}

func seedsToRun() uint64 {
	switch {
	case *seedCount > 0:
		return *seedCount
	case testing.Short():
		return 2
	}
	return 16
}

// tally sums up the seeds that have run.
type tally struct {
	last      uint64
	failed    []uint64
	simulated time.Duration
	counts    map[string]int // Of the clean seeds.
}

func (t *tally) addClean(r result) {
	t.simulated += r.simulated
	t.counts["clean seeds"]++
	t.counts["clean seeds with transfers"] += min(r.counts["transactions"], 1)
	for kind, n := range r.counts {
		t.counts[kind] += n
	}
}

func (t *tally) printProgress() {
	c := t.counts
	fmt.Printf("Seeds %d to %d: %d clean, failed %v. %v simulated, %d records acknowledged, %d elections, %d truncations, %d repairs.\n",
		*firstSeed, t.last, c["clean seeds"], t.failed, t.simulated.Round(time.Second),
		c["acknowledged"], c[string(event.Election)], c[string(event.Truncation)], c[string(event.Repair)])
}

func (t *tally) printAll() {
	t.printProgress()
	for _, kind := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Printf("%9d %s\n", t.counts[kind], kind)
	}
}

func TestSeeds(t *testing.T) {
	totals, start := &tally{counts: map[string]int{}}, time.Now()
	defer totals.printAll()
	for done := uint64(0); done < seedsToRun() && (*runFor == 0 || time.Since(start) < *runFor); done++ {
		if done > 0 && done%progressEvery == 0 {
			totals.printProgress()
		}
		seed := *firstSeed + done
		if totals.last = seed; !t.Run(fmt.Sprint(seed), func(t *testing.T) { totals.addClean(wantClean(t, seed)) }) {
			totals.failed = append(totals.failed, seed)
		}
		// A sync.Pool keeps its node alive for two collections. Left to the pacer, those
		// dead nodes would delay the next collection, and the heap would grow without end.
		runtime.GC()
	}
}

func wantClean(t *testing.T, seed uint64) result {
	r := runSeed(t, seed)
	for _, f := range r.findings {
		fmt.Printf("seed %d FAILED: %v\n", seed, f)
	}
	if len(r.findings) > 0 {
		t.Fatalf("%v\nto run it again: go test ./test/sim -run TestSeeds -seed %d -seeds 1 -count 20 -failfast", r.findings[0], seed)
	}
	if r.counts["acknowledged"] == 0 || r.counts["read"] == 0 {
		t.Fatalf("seed %d did no work: %v", seed, r.counts)
	}
	return r
}
