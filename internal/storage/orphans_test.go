package storage

import (
	"syscall"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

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
		c.store.halt() // Only TakeBack is to use the disk.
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
