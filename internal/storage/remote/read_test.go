package remote

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// Redpanda once took the records from the bucket and the aborts from the local log.
func TestObjectsKnowTheAbortsThatComeLater(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(5)
		for id := range int64(2) {
			b.appendRecord(&batch.Producer{ID: id, Transactional: true}, batch.Record{Value: []byte{'a' + byte(id)}})
		}
		b.fill(50)
		b.maintain()
		b.wantRange(0, 5) // An open transaction holds up the upload.
		b.append(batch.Marker{ProducerID: 0}.Batch(0))
		b.append(batch.Marker{ProducerID: 1, Commit: true}.Batch(0))
		b.maintain()
		got := b.read(5, 1).Aborted
		b.want(b.local.Start() == 59 && slices.Equal(got, []storage.Aborted{{ProducerID: 0, First: 5, Last: 57}}), "the aborts are %v", got)

		imported := newBroker(b.t, b.bucket, "new", 0, config.TieredKey, "false")
		b.ok(imported.Import(config.Restore{Cluster: b.cluster, TopicID: b.at.TopicID}, func(int64, int64) {}, func(batches []byte) error {
			return imported.local.AppendImported(batches, 0)
		}))
		imported.local.SetHighWatermark(59)
		b.want(imported.local.LastStable() == 59 && len(imported.local.Producers()) == 0, "the import has the producers %v", imported.local.Producers())
		imported.configure(config.BackupKey, "true")
		imported.maintain()
		values := imported.values()
		b.want(len(values) == 56 && values[5] == "" && values[6] == "b", "the import has %v", values)
	})
}

func TestSearchByTimeAgreesWithTheRecords(t *testing.T) {
	run(t, func(b *broker) {
		rng := rand.New(rand.NewPCG(3, 4))
		times := make([]int64, 600)
		for i := range times {
			times[i] = int64(i) + rng.Int64N(100) + 700*int64(len(times)-i)/int64(len(times))*int64(i%97/96)
			b.appendRecord(nil, batch.Record{Timestamp: times[i], Value: make([]byte, 30)})
		}
		b.maintain()
		for _, start := range []int64{0, 97, 305, 595} {
			b.ok(b.AdvanceStart(b.t.Context(), start))
			live := times[start:598]
			for timestamp := int64(0); timestamp < 850; timestamp += 7 {
				want := int64(slices.IndexFunc(live, func(at int64) bool { return at >= timestamp }))
				got, err := b.OffsetForTime(b.t.Context(), b.Manifest(), timestamp, 598)
				b.want(err == nil && (got == nil && want < 0 || got != nil && got.Offset == start+want), "time %d gave %v and %v, want offset %d", timestamp, got, err, start+want)
			}
			got, err := b.MaxTimestamp(b.t.Context(), b.Manifest(), nil, 598)
			b.want(err == nil && got.Offset == start+int64(slices.Index(live, slices.Max(live))), "from offset %d the greatest is %v: %v", start, got, err)
		}
	})
}

func TestColdReadIsReadAheadWithinTheCache(t *testing.T) {
	run(t, func(b *broker) {
		const batches, latency = 96, 30 * time.Millisecond
		for range batches {
			b.appendRecord(nil, batch.Record{Value: make([]byte, 512<<10)})
		}
		b.maintain()
		b.fail(bucket.OpGet, "", bucket.Fault{Delay: latency})
		began, cache := time.Now(), b.tier.cache
		for offset := int64(0); offset < batches; offset++ {
			got := b.read(offset, 1<<20)
			synctest.Wait()
			b.want(got.Next == offset+1 && cache.used <= cache.capacity, "offset %d gave up to %d, with %d bytes cached", offset, got.Next, cache.used)
		}
		// One request after another would take 29 round trips.
		b.want(time.Since(began) <= 11*latency && b.requests.Load() <= 29, "it took %v and %d requests", time.Since(began), b.requests.Load())
	}, "internal.segment.bytes", "1000000000")
}

func TestReadWithAWakerNeverWaits(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(10)
		b.maintain()
		b.fail(bucket.OpGet, "", bucket.Fault{Delay: time.Hour})
		woken, began := make(signal, 1), time.Now()
		q := Query{Limit: math.MaxInt64, MaxBytes: 250, Waker: woken}
		got, err := b.Read(b.t.Context(), b.Manifest(), q)
		b.want(err == nil && got.Loading && time.Since(began) == 0, "it gave %+v and %v after %v", got, err, time.Since(began))
		<-woken
		got, err = b.Read(b.t.Context(), b.Manifest(), q)
		b.want(err == nil && len(got.Batches) == 2*recordBytes && got.Next == 2, "it gave %+v and %v", got, err)
	})
}

func TestSearchThatTheStartOvertakesReportsNoMissingObject(t *testing.T) {
	for _, greatest := range []bool{false, true} {
		run(t, func(b *broker) {
			b.fill(30)
			b.maintain()
			stale := b.Manifest()
			b.ok(b.AdvanceStart(b.t.Context(), 20))
			b.maintain()
			search := func() (*storage.Found, error) { return b.OffsetForTime(b.t.Context(), stale, 0, 30) }
			if greatest {
				search = func() (*storage.Found, error) { return b.MaxTimestamp(b.t.Context(), stale, nil, 30) }
			}
			got, err := search()
			b.want(err == nil && got.Offset == 20 && b.ReadFailure() == nil, "it gave %v and %v", got, err)
		})
	}
}
