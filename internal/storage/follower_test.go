package storage

import (
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
	"github.com/tidemark-log/tidemark/internal/storage/producer"
)

// producersBelow returns a leader's snapshot of one producer, which wrote offset 0.
func producersBelow(t *testing.T, offset int64) []byte {
	leader := newRig(t)
	leader.put(records(&batch.Producer{ID: 7}, now(), "a"))
	return leader.ProducersBelow(offset)
}

// A follower that begins at its leader's end joins the ISR with nothing to flush.
func TestResetOutlivesAPowerLoss(t *testing.T) {
	for producers, snapshot := range [][]byte{nil, producersBelow(t, 40)} {
		for seed := range uint64(8) {
			r := newRig(t)
			r.fill(int(seed % 2))
			r.ok(r.ResetWithProducers(40, snapshot))
			r.losePower(seed)
			expect(t, "start, end and producers", []int64{r.Start(), r.End(), int64(len(r.Producers()))}, []int64{40, 40, int64(producers)})
		}
	}
}

func TestResetThatAKillCutShortIsDurableOnceRecovered(t *testing.T) {
	r := newRig(t)
	var disks []*vfs.Mem
	r.mem.SetHook(func(vfs.Op) error {
		disks = append(disks, r.mem.Clone())
		return nil
	})
	r.ok(r.Reset(40))
	r.mem.SetHook(nil)
	for _, disk := range append(disks, r.mem.Clone()) {
		next := &rig{t: t, mem: disk, opts: r.opts, cfg: r.cfg}
		next.open()
		flushed := next.Flushed()
		next.losePower(0)
		next.store.Abandon()
		expect(t, "the end after a power loss", next.End(), flushed)
	}
}

func TestFollowerClaimsNoOffsetThatItFailedToStore(t *testing.T) {
	snapshot := producersBelow(t, 40)
	for name, change := range map[string]func(*rig) error{
		"reset":    func(r *rig) error { return r.ResetWithProducers(40, snapshot) },
		"truncate": func(r *rig) error { _, err := r.TruncateTo(10, false); return err },
	} {
		for n, failed := int64(1), true; failed && !t.Failed(); n++ {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				r.ok(r.Reset(20))
				var creations atomic.Int64
				r.mem.SetHook(func(op vfs.Op) error {
					if (op.Kind == vfs.OpMkdir || op.Kind == vfs.OpCreate) && creations.Add(1) == n {
						return syscall.ENOSPC
					}
					return nil
				})
				if failed = change(r) != nil; failed {
					expect(t, "the end after a failed "+name, r.End(), 0)
				}
				expect(t, "whether "+name+" failed", failed, creations.Load() >= n)
			})
		}
	}
}

func FuzzProducerSnapshot(f *testing.F) {
	builder := batch.Builder{Producer: &batch.Producer{ID: 7}}
	builder.Add(batch.Record{})
	var table producer.Table
	var body frame.Body
	table.Apply(builder.Build(), time.Now())
	table.Encode(&body)
	f.Add([]byte(body))
	f.Fuzz(func(t *testing.T, body []byte) {
		table, err := decodeProducers(frame.Body(body).AppendFrame(nil, producersKind))
		if below := table.Below(1); err == nil && below.Len() > table.Len() {
			t.Errorf("%d producers became %d", table.Len(), below.Len())
		}
	})
}
