package storage

import (
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

func TestUncommittedRecordsAreKeptWithinABound(t *testing.T) {
	r := newRig(t)
	r.fill(35)
	committed, err := r.TruncateTo(30, true)
	r.ok(err)
	var cuts []string
	for _, offset := range []int64{23, 10, 7} {
		before := r.bytes()
		aside, err := r.TruncateUncommitted(offset)
		r.ok(err)
		expect(t, "log and tail together", slices.Concat(r.bytes(), r.content(r.filesIn(aside, ".log")...)), before)
		cuts = append(cuts, aside)
	}
	prune := func(limit int64) []string {
		deleted, err := r.Log.store.PruneUncommitted(limit)
		r.ok(err)
		return deleted
	}
	expect(t, "deleted while there is room", len(prune(1<<30)), 0)
	expect(t, "deleted for room", prune(3*asideOverhead), cuts[:1])
	expect(t, "deleted without any room", prune(0), cuts[1:2])
	for _, kept := range []string{committed, cuts[2]} {
		expect(t, "records in "+kept, len(r.content(r.filesIn(kept, ".log")...)) > 0, true)
	}
}

func TestPruningWaitsForATruncationThatIsFillingItsFolder(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.fill(35)
		r.ok(r.Flush())
		r.ok(r.mem.MkdirAll("/data/set-aside/other-0/29990101T000000Z-uncommitted"))
		var pruner sync.WaitGroup
		var once sync.Once
		r.mem.SetHook(func(op vfs.Op) error {
			if op.Kind == vfs.OpRename {
				once.Do(func() {
					pruner.Go(func() { _, _ = r.store.PruneUncommitted(0) })
					synctest.Wait()
				})
			}
			return nil
		})
		_, err := r.TruncateUncommitted(10)
		pruner.Wait()
		r.ok(err)
		expect(t, "left after pruning", r.filesIn("/data/set-aside/orders-0", ""), nil)
	})
}

// An empty log in the orphan's place would be offered to an election as this replica.
func TestAFailedTakeBackNeverLeavesAnEmptyLog(t *testing.T) {
	r := newRig(t)
	r.fill(12)
	r.ok(r.store.SetOrphanAside(r.Log))
	r.ok(r.store.Close(7))
	for n, count := 1, 1; count >= n-1; n++ {
		c := &rig{t: t, mem: r.mem.Clone(), opts: r.opts, cfg: r.cfg}
		c.opts.FS = c.mem.Mount()
		var err error
		c.store, err = Open(c.opts)
		c.ok(err)
		c.store.stopWorkers() // Only TakeBack is to use the disk.
		c.store.closed, count = false, 0
		c.mem.SetHook(func(vfs.Op) error {
			if count++; count == n || count == n+1 { // The file cache tries twice.
				return syscall.EMFILE
			}
			return nil
		})
		_ = c.store.TakeBack(orders())
		c.mem.SetHook(nil)
		if c.store.TakeBack(orders()) == nil && c.create() == nil && c.End() != 12 {
			t.Errorf("after operation %d failed, the log ends at %d", n, c.End())
		}
		c.store.release()
	}
}

func TestTakeBackFailsWhileTheOrphansDirectoryIsOffline(t *testing.T) {
	r := newRig(t, "/a", "/b")
	r.fill(12)
	r.ok(r.store.SetOrphanAside(r.Log))
	offline := r.dir.fail(syscall.EIO)
	expectError(t, r.store.TakeBack(orders()), offline)
}
