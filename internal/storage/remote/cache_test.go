package remote

import (
	"bytes"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

func TestBatchesOutliveTheirEvictionUntilReleased(t *testing.T) {
	run(t, func(b *broker) {
		const batches = 40
		b.node.CacheBytes = 8 << 20
		b.lead(0)
		for i := range batches {
			b.appendRecord(nil, batch.Record{Value: bytes.Repeat([]byte{byte(i)}, 512<<10)})
		}
		b.maintain()
		held := b.read(0, 1)
		want, memory := bytes.Clone(held.Batches), held.Chunk.buffer.Load()
		other := b.read(0, 1)
		other.Chunk.Release()
		other.Chunk.Release()
		for offset := range int64(batches) {
			got := b.read(offset, 1)
			b.want(batch.Batch(got.Batches).BaseOffset() == offset && batch.Batch(got.Batches).CheckCRC() == nil, "offset %d gave another batch", offset)
			got.Chunk.Release()
		}
		b.want(bytes.Equal(held.Batches, want), "the batches that were held have changed")
		b.want(memory.holders.Load() == 1, "they have %d holders after their eviction, want 1", memory.holders.Load())
	}, "internal.segment.bytes", "1000000000")
}

func TestSweepReadsEachPageOnceAndCachesNone(t *testing.T) {
	run(t, func(b *broker) {
		const segments = 4*pageEntries + 1
		b.fill(10 * segments)
		b.maintain()
		b.ok(bucket.Write(b.t.Context(), b.bucket, b.prefix+objectsFolder+objectName(700, 710, 0, segmentSuffix), nil))
		b.lead(1)
		b.ok(b.tryMaintain())
		time.Sleep(b.tier.sweepDelay())
		b.countRequests()
		b.ok(b.tryMaintain())
		requests, left := b.requests.Load(), len(b.objects(segmentSuffix))
		b.want(left == segments && b.tier.cache.used == 0, "it left %d segments, and %d bytes in the cache", left, b.tier.cache.used)
		b.want(requests <= 16, "it made %d requests", requests)
		b.wantRange(0, 10*segments)
	})
}
