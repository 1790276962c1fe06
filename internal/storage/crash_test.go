package storage

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

var effort = flag.Uint64("effort", 1, "multiplies the seeds of the model, crash and failure tests")

// eachSeed runs a test with so many seeds, each in its own bubble.
func eachSeed(t *testing.T, seeds uint64, test func(t *testing.T, seed uint64)) {
	if testing.Short() {
		seeds = max(seeds/8, 1)
	}
	for seed := range seeds * *effort {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, seed) })
	}
}

// carryOn goes on from what a crash has left of the workload's own disk.
func (w *workload) carryOn(before model) {
	w.t.Helper()
	w.store.Abandon()
	r, m, err := w.reopen(w.mem, before)
	w.must(err)
	*w.rig, w.model = *r, m
	w.epoch++
}

func TestLogAgreesWithItsModel(t *testing.T) {
	eachSeed(t, 24, func(t *testing.T, seed uint64) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorkload(t, seed)
			for range 200 {
				w.must(w.step())
				switch w.rng.IntN(40) {
				case 0:
					w.tell("kill")
					w.mem.Crash()
					w.carryOn(w.model)
				case 1:
					w.tell("power loss")
					w.mem.PowerLoss(w.rng.Uint64N(20))
					w.carryOn(w.model)
				case 2, 3, 4, 5, 6, 7, 8, 9:
					w.must(w.model.check(w.Log, w.cfg.Compact))
				}
			}
		})
	})
}

// Before every operation that changes the disk, a copy of it is killed and others
// lose power. Each must recover to a state between those around the interrupted step.
func TestCrashAtEveryChangeToTheDisk(t *testing.T) {
	type point struct {
		vfs.Op
		disk *vfs.Mem
	}
	visited := map[vfs.OpKind]int{}
	eachSeed(t, 4, func(t *testing.T, seed uint64) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorkload(t, seed)
			var mu sync.Mutex
			var points []point
			w.mem.SetHook(func(op vfs.Op) error {
				if op.Kind.Mutates() {
					mu.Lock()
					defer mu.Unlock()
					points = append(points, point{op, w.mem.Clone()})
				}
				return nil
			})
			for range 120 {
				before := w.model
				w.must(w.step())
				mu.Lock() // The store's own goroutines write too.
				reached := points
				points = nil
				mu.Unlock()
				for i, p := range reached {
					visited[p.Kind]++
					for _, loss := range []int{-1, 0, 1 + i + len(w.story)} {
						disk := p.disk.Clone()
						if loss >= 0 {
							disk.PowerLoss(uint64(loss))
						}
						if err := w.recoverAndWrite(disk, before); err != nil {
							w.must(fmt.Errorf("crash before %v, power loss %d: %w", p.Op, loss, err))
						}
					}
				}
			}
		})
	})
	t.Log("crash points:", visited)
}

// recoverAndWrite also shows that the recovered log takes a write, and keeps it.
func (w *workload) recoverAndWrite(disk *vfs.Mem, before model) error {
	r, m, err := w.reopen(disk, before)
	if err != nil {
		return err
	}
	defer func() { r.store.Abandon() }()
	b := records(nil, now(), "after=crash")
	if _, err := r.AppendLeader(b, Write{Epoch: w.epoch + 1}); err != nil {
		return err
	}
	if err := r.Flush(); err != nil {
		return err
	}
	m.history = append(slices.Clip(m.history), b)
	m.safeEnd = m.end()
	disk.PowerLoss(0)
	r.store.Abandon()
	if err := r.tryOpen(); err != nil {
		return err
	}
	_, err = survivor(r.Log, m, m, w.cfg.Compact)
	return err
}

// The same workload runs again and again, each time with a later operation failing.
func TestEachDiskOperationFailsInTurn(t *testing.T) {
	causes := []error{syscall.EIO, syscall.ENOSPC, syscall.EMFILE}
	runs := 0
	eachSeed(t, 2, func(t *testing.T, seed uint64) {
		for n, reached := int64(1), true; reached && !t.Failed(); n++ {
			runs++
			synctest.Test(t, func(t *testing.T) { reached = failOnce(newWorkload(t, seed), n, causes[(uint64(n)+seed/4)%3]) })
		}
	})
	t.Log("failures:", runs)
}

// failOnce fails the n-th operation, and reports whether there were so many.
func failOnce(w *workload, n int64, cause error) bool {
	var count atomic.Int64
	var failed atomic.Pointer[vfs.Op]
	w.mem.SetHook(func(op vfs.Op) error {
		if count.Add(1) != n {
			return nil
		}
		failed.Store(&op)
		switch opens := slices.Contains([]vfs.OpKind{vfs.OpOpen, vfs.OpCreate, vfs.OpReadDir, vfs.OpSyncDir}, op.Kind); {
		case cause == syscall.EMFILE && !opens, cause == syscall.ENOSPC && !op.Kind.Mutates(): //nolint:errorlint // They are not wrapped.
			return syscall.EIO
		}
		return cause
	})
	for range 60 {
		before := w.model
		err := w.step()
		op := failed.Swap(nil)
		if op == nil {
			w.must(err)
			continue
		}
		w.tell("%v fails with %v, giving %v", *op, cause, err)
		offline := slices.ContainsFunc(w.store.dirs, func(d *dir) bool { return d.err() != nil })
		switch {
		case offline || w.Err() != nil:
			if n%2 == 0 {
				w.mem.PowerLoss(uint64(n))
			}
			w.carryOn(before)
		case op.Kind == vfs.OpSync && err == nil && cause != syscall.ENOSPC: //nolint:errorlint // It is not wrapped.
			w.must(fmt.Errorf("a failed fsync went unnoticed"))
		case err != nil:
			w.model, err = survivor(w.Log, before, w.model, w.cfg.Compact)
			w.must(err)
		}
	}
	w.mem.SetHook(nil)
	w.must(w.model.check(w.Log, w.cfg.Compact))
	w.mem.PowerLoss(uint64(n))
	w.carryOn(w.model)
	return count.Load() >= n
}
