package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
	"github.com/tidemark-log/tidemark/internal/testkit/memnet"
	"github.com/tidemark-log/tidemark/test/checker"
)

const clientHost = "client"

// world is one run: the cluster, its clients, and the record of what happened.
type world struct {
	plan        plan
	net         *memnet.Net
	bucket      *bucket.Mem
	machines    []*machine
	history     *checker.History
	timeline    *timeline
	rng         *rand.Rand // Of the main goroutine of the run.
	stuck       bool       // The cluster has failed to recover.
	mayLoseData *machine   // The one that may lose data in this round.

	ctx       context.Context // Ends when the run does.
	processes sync.WaitGroup

	actors     sync.WaitGroup
	working    context.Context // Ends when actors should finish what they have begun.
	wakeUp     atomic.Pointer[chan struct{}]
	producers  atomic.Int32 // The last number given to one.
	heartbeats atomic.Int64
	logID      [16]byte // Of logTopic.
	queues     []string // The topics that share consumers must finish.
}

// result is what a run found, and what it took to find it.
type result struct {
	findings  []checker.Finding
	counts    map[string]int
	simulated time.Duration
}

func newWorld(p plan) *world {
	w := &world{
		plan: p, net: memnet.New(), bucket: bucket.NewMem(), history: new(checker.History), rng: rand.New(rand.NewPCG(p.seed, 1)),
		timeline: &timeline{start: time.Now(), counts: map[string]int{}},
	}
	w.wakeUp.Store(new(make(chan struct{})))
	return w
}

// run starts the cluster and its clients, runs script, and checks
// what is left.
func (w *world) run(script func(*world)) (result, error) {
	ctx, end := context.WithCancel(context.Background())
	working, finish := context.WithCancel(ctx)
	w.ctx, w.working = ctx, working
	defer w.shutDown()
	defer end()
	defer finish()
	if err := w.build(); err != nil {
		return result{}, err
	}
	var logs map[checker.Partition][]checker.Copy
	if w.recover() {
		script(w)
		recovered := !w.stuck && w.recover()
		finish()
		if w.awaitActors() {
			if logs = w.readBack(recovered); recovered {
				w.drainQueues()
			}
		}
	}
	r := result{findings: w.history.Check(logs), counts: w.timeline.totals(), simulated: time.Since(w.timeline.start)}
	totals := w.history.Totals()
	r.counts["acknowledged"], r.counts["read"], r.counts["transactions"] = totals.Acked, totals.Read, totals.Transactions
	return r, nil
}

func (w *world) build() error {
	ids := slices.Concat(w.plan.controllers, w.plan.brokers)
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		cfg, _, err := config.FromMap(w.plan.properties(id, slices.Contains(w.plan.brokers, id), slices.Contains(w.plan.controllers, id)))
		if err != nil {
			return err
		}
		m := &machine{world: w, id: id, host: hostOf(id), config: cfg, disk: vfs.NewMem()}
		m.disk.SetHook(m.beforeDiskOp)
		w.machines = append(w.machines, m)
	}
	return nil
}

func (w *world) shutDown() {
	for _, m := range w.machines {
		m.kill()
	}
	w.actors.Wait()
	w.processes.Wait()
}

func (w *world) machine(id int32) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.id == id })]
}

// image returns the newest metadata that any broker has.
func (w *world) image() *metadata.Image {
	newest := metadata.Empty()
	for _, m := range w.machines {
		if image := m.image(); image != nil && image.Position.Compare(newest.Position) > 0 {
			newest = image
		}
	}
	return newest
}

// healNetwork gives every link a healthy delay of its own.
func (w *world) healNetwork() {
	w.net.Heal()
	for _, from := range w.machines {
		for _, to := range w.machines {
			if from != to {
				w.net.SetDelay(from.host, to.host, upTo(w.rng, w.plan.latency))
			}
		}
	}
}

// recover ends all faults, and reports whether the cluster becomes whole.
func (w *world) recover() bool {
	w.timeline.note("", "no more faults")
	w.healNetwork()
	c := w.newClient()
	defer c.close()
	start, restored := time.Now(), false
	recovered := w.await("the cluster did not recover", func() error {
		if !restored && time.Since(start) > recoveryLimit/2 {
			restored = w.restoreBackups()
		}
		for _, m := range w.machines {
			m.start()
		}
		if time.Since(start) > recoveryLimit/8 {
			c.giveUpLostDisks()
		}
		if err := w.checkHealthy(); err != nil {
			return err
		}
		return c.checkVoters()
	})
	if w.stuck = !recovered; w.stuck {
		c.noteReplicas()
	}
	return recovered
}

// await reports whether check succeeds within the time that recovery may take.
func (w *world) await(failure string, check func() error) bool {
	for start := time.Now(); ; time.Sleep(250 * time.Millisecond) {
		err := check()
		if err == nil {
			return true
		}
		if time.Since(start) > recoveryLimit {
			w.history.Report(checker.Stuck, "%s within %v: %v", failure, recoveryLimit, err)
			return false
		}
	}
}

// checkHealthy returns an error unless all brokers agree that all copies are in sync.
func (w *world) checkHealthy() error {
	image := w.image()
	for _, id := range w.plan.brokers {
		if own := w.machine(id).image(); own == nil || own.Position != image.Position || !image.Broker(id).Active() {
			return fmt.Errorf("broker %d is not serving, or has old metadata", id)
		}
	}
	for topic := range image.Topics() {
		for index, p := range topic.Partitions() {
			if p.Leader == metadata.NoBroker || len(p.ISR) < len(p.Replicas) || p.Moving() {
				return fmt.Errorf("%s-%d is %+v", topic.Name, index, *p)
			}
		}
	}
	return nil
}

func (w *world) awaitActors() bool {
	done := make(chan struct{})
	w.processes.Go(func() { w.actors.Wait(); close(done) })
	select {
	case <-done:
		return true
	case <-time.After(recoveryLimit):
		w.history.Report(checker.Stuck, "clients could not finish within %v of the cluster being whole", recoveryLimit)
		return false
	}
}

// wakeClients makes every idle client act now. Faults call it just before they begin,
// so that requests are in flight when it matters, and are few when it does not.
func (w *world) wakeClients() { close(*w.wakeUp.Swap(new(make(chan struct{})))) }
