package replica

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// BenchmarkCommit writes one small batch at a time to three replicas in memory.
func BenchmarkCommit(b *testing.B) {
	for name, idle := range map[string]int32{"alone": 1, "among 30000": 30_000} {
		b.Run(name, func(b *testing.B) {
			c := newCluster(b, 3, nil, metadata.MaxLevel)
			for n := int32(0); n < idle; n += 5000 {
				c.create("idle"+string('a'+n/5000), min(idle, 5000), nil, 1, 2, 3)
			}
			leader, records := c.orders(nil).leader(), batchOf(nil, padded("x", 100))
			var failed atomic.Bool
			committed := make(chan struct{}, 1)
			done := func(err error) { failed.CompareAndSwap(false, err != nil); committed <- struct{}{} }
			b.ReportAllocs()
			for b.Loop() {
				batch.Batch(records).SetBaseOffset(0) // The leader stamps it in place.
				w, err := leader.Append(Write{Records: records, Acks: AcksAll})
				c.check(err)
				leader.AwaitCommit(w, time.Now().Add(time.Minute), done)
				<-committed
			}
			if failed.Load() {
				b.Error("a write failed")
			}
		})
	}
}
