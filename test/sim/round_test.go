package sim

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// round is a period of overlapping faults, after which the cluster must be whole.
//
// Three copies with min ISR 2 promise to survive any faults, as long as only one
// machine loses data before the cluster is whole again. So each round picks that one.
type round struct {
	*world
	ctx context.Context // Ends with the round.

	mu   sync.Mutex
	busy map[*machine]bool // Under a fault of its process or disk.
}

// injection is one fault in progress.
type injection struct {
	*round
	rng    *rand.Rand
	target *machine
}

// injectRandomFaults is the script of a seeded run.
func injectRandomFaults(w *world) {
	if !w.startWorkload() {
		return
	}
	for range rounds {
		w.runRound()
		if !w.recover() || !w.awaitScrub() {
			return
		}
	}
}

func (w *world) runRound() {
	ctx, end := context.WithTimeout(w.ctx, roundLength)
	defer end()
	w.mayLoseData = pick(w.rng, w.machines)
	r := &round{world: w, ctx: ctx, busy: map[*machine]bool{}}
	// Rounds differ in which faults they have, so that none always masks another.
	kinds := slices.DeleteFunc(faults(), func(fault) bool { return w.rng.IntN(2) == 0 })
	gap := pick(w.rng, []time.Duration{4 * time.Second, 8 * time.Second, 16 * time.Second})
	operator := w.newClient()
	defer operator.close()
	var wg sync.WaitGroup
	var pendingDeletes [][16]byte
	wg.Go(func() { pendingDeletes = operator.operate(ctx) })
	if w.plan.hasBucket() {
		c := w.newClient()
		wg.Go(func() { c.troubleBucket(ctx) })
	}
	for len(kinds) > 0 && r.wait(between(w.rng, 0, gap)>>(4*(w.rng.IntN(4)/3))) {
		s, kind := &injection{round: r, rng: rand.New(rand.NewPCG(w.rng.Uint64(), 0))}, pick(w.rng, kinds)
		wg.Go(func() { s.inject(kind) })
	}
	wg.Wait()
	operator.restoreTemp(pendingDeletes)
}

// awaitScrub gives damage the time to be found and repaired.
func (w *world) awaitScrub() bool {
	for _, m := range w.machines {
		if m.mayBeDamaged.Load() {
			time.Sleep(2*scrubInterval + 5*time.Second)
			defer func() { m.mayBeDamaged.Store(false); m.flips = nil }()
			return w.recover()
		}
	}
	return true
}

// wait reports whether d passed before the round ended.
func (r *round) wait(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-r.ctx.Done():
		return false
	}
}

func (s *injection) inject(f fault) {
	s.target = s.pickTarget()
	if f.destroys {
		s.target = s.mayLoseData
	}
	if !f.network {
		if !s.claim(s.target) {
			return
		}
		defer s.release(s.target)
	}
	s.awaitRequestsInFlight()
	f.inject(s)
}

// awaitRequestsInFlight returns when requests are likely to be in flight.
func (s *injection) awaitRequestsInFlight() {
	s.wakeClients()
	time.Sleep(upTo(s.rng, 4*s.plan.latency))
}

// pickTarget favours the controller and leaders.
func (s *injection) pickTarget() *machine {
	image, choice := s.image(), s.rng.IntN(4)
	topics := slices.Collect(image.Topics())
	if len(topics) == 0 || choice == 0 {
		return pick(s.rng, s.machines)
	}
	id := pick(s.rng, topics).Partition(0).Leader
	if choice == 1 || id == metadata.NoBroker {
		id = image.ControllerID
	}
	return s.machine(id)
}

func (r *round) claim(m *machine) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	free := !r.busy[m]
	r.busy[m] = true
	return free
}

func (r *round) release(m *machine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.busy, m)
}

// hold waits out a fault: often briefly, and sometimes past every timeout.
func (s *injection) hold() {
	s.wait(pick(s.rng, []time.Duration{upTo(s.rng, time.Second), between(s.rng, time.Second, 6*time.Second), between(s.rng, 4*time.Second, 20*time.Second)}))
	s.awaitRequestsInFlight()
}

func (s *injection) other() *machine {
	return pick(s.rng, slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool { return m == s.target }))
}
