package remote

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// KAFKA-20732: a new leader counted what was uploaded twice, and deleted live records.
func TestNewLeaderCountsEachByteOnce(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(100)
		b.maintain()
		next := b.successor(1, 100, "local.retention.bytes", "-2", "retention.bytes", fmt.Sprint(60*recordBytes), "internal.segment.bytes", "700")
		next.ok(next.local.Retain(time.Now()))
		next.want(next.local.Start() == 0, "it deleted up to %d before it knew what was uploaded", next.local.Start())
		next.maintain()
		next.wantRange(40, 100)
	}, "local.retention.bytes", "-2")
}

// KAFKA-17062: failed uploads counted towards the size.
func TestFailedUploadsCountForNothingAndAreCleanedUp(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(50)
		b.maintain()
		b.fill(50)
		for _, text := range []string{segmentSuffix, manifestsFolder, segmentSuffix, manifestsFolder} {
			b.fail(bucket.OpPut, text, bucket.Fault{LoseReply: true})
			b.want(errors.Is(b.tryMaintain(), bucket.ErrInjected), "the failure is not reported")
			b.want(b.local.Start() == 50, "the local log starts at %d", b.local.Start())
		}
		b.bucket.SetFaults(nil)
		b.maintain()
		b.wantRange(0, 100)
		b.want(len(b.objects(segmentSuffix)) == 10 && len(b.objects(manifestsFolder)) == 1, "the bucket has %q", b.objects(""))
	}, "retention.bytes", fmt.Sprint(100*recordBytes))
}

// KAFKA-16511: objects that overlapped stopped deletion for good.
func TestOverlappingObjectsAreDeleted(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(30)
		b.maintain()
		b.fill(40)
		next := b.successor(1, 70, "internal.segment.bytes", "700", "retention.ms", "600000")
		next.maintain()
		time.Sleep(time.Minute)
		b.want(errors.Is(b.tryMaintain(), ErrFenced), "the old leader is not fenced")
		b.want(b.local.Start() == 30, "the old leader deleted up to offset %d, on the strength of a manifest that does not count", b.local.Start())
		next.wantRange(0, 70)
		time.Sleep(10 * time.Minute)
		next.maintain()
		next.wantRange(70, 70)
		b.want(len(b.objects(objectsFolder)) == 0, "the bucket still has %q", b.objects(objectsFolder))
	})
}

// KAFKA-15388: a log that was once compacted has gaps, also between its segments.
func TestGapsOfAFormerlyCompactedLogAreReadAcross(t *testing.T) {
	run(t, func(b *broker) {
		for i := range 100 {
			b.appendRecord(nil, batch.Record{Key: []byte{byte(min(i, 5) + i/90*i)}, Value: make([]byte, 30)})
		}
		_, err := b.local.Compact(b.t.Context(), storage.Compaction{BufferBytes: 1 << 20})
		b.ok(err)
		b.configure("cleanup.policy", "delete", config.TieredKey, "true")
		b.maintain()
		values := b.values()
		b.want(len(values) == 16 && b.local.Start() == 100, "the bucket has %d records, and the local log starts at %d", len(values), b.local.Start())
		for offset := int64(5); offset < 89; offset++ {
			got := b.read(offset, 1)
			b.want(len(got.Batches) > 0 && got.Next > offset && got.Next <= 90, "a read from offset %d gave %d bytes up to %d", offset, len(got.Batches), got.Next)
		}
	}, "cleanup.policy", "compact", config.TieredKey, "false")
}

// KAFKA-20609: timestamps in the future kept uploaded segments on the disk.
func TestFutureTimestampsKeepNoLocalSegment(t *testing.T) {
	run(t, func(b *broker) {
		b.appendRecord(nil, batch.Record{Timestamp: time.Now().Add(20 * time.Hour).UnixMilli()})
		b.maintain()
		b.want(b.local.Start() == 1 && len(b.values()) == 1, "the local log starts at %d", b.local.Start())
	}, "local.retention.bytes", "-2", "local.retention.ms", "1000", "retention.ms", "2000")
}

// KAFKA-20977: off by one, for a segment of one record.
func TestSegmentsOfOneRecord(t *testing.T) {
	run(t, func(b *broker) {
		for end := int64(1); end <= 3; end++ {
			b.fill(1)
			b.ok(b.local.Retain(time.Now()))
			b.want(b.local.Start() == end-1, "offset %d left the disk before it was uploaded", end-1)
			b.maintain()
			b.wantRange(0, end)
		}
		b.ok(b.AdvanceStart(b.t.Context(), 2))
		b.maintain()
		b.wantRange(2, 3)
		b.want(len(b.objects(segmentSuffix)) == 1, "the bucket has %q", b.objects(segmentSuffix))
	})
}

func TestUploadsWaitForTheIntervalOrTheCopyLag(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(5)
		b.maintain()
		b.fill(20)
		b.ok(b.tryMaintain())
		b.wantRange(0, 15) // The sealed segment goes at once.
		b.maintain()
		b.wantRange(0, 25)
	})
	run(t, func(b *broker) {
		b.fill(45)
		b.maintain()
		b.wantRange(0, 20)
		time.Sleep(time.Hour)
		b.maintain()
		b.wantRange(0, 40)
	}, "remote.copy.lag.ms", "3600000", "remote.copy.lag.bytes", fmt.Sprint(20*recordBytes))
}

func TestRetentionGoesOnLocallyWhileUploadsAreDisabled(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(20)
		b.maintain()
		b.configure("remote.log.copy.disable", "true", "local.retention.bytes", "-2", "retention.bytes", fmt.Sprint(30*recordBytes))
		b.fill(20)
		b.maintain()
		b.wantRange(10, 20)
		b.fill(30)
		b.maintain()
		b.maintain()
		b.wantRange(40, 40)
	})
}

func TestCopyOfACompactedLogStaysWithinTwiceItsSize(t *testing.T) {
	run(t, func(b *broker) {
		for range 12 {
			for i := range 8 {
				b.appendRecord(nil, batch.Record{Key: []byte{byte(i % 2)}, Value: make([]byte, 64<<10)})
			}
			_, err := b.local.Compact(b.t.Context(), storage.Compaction{BufferBytes: 1 << 20})
			b.ok(err)
			b.maintain()
		}
		b.maintain()
		var size int64
		for _, key := range b.objects(segmentSuffix) {
			o, err := b.bucket.Stat(b.t.Context(), key)
			b.ok(err)
			size += o.Size
		}
		b.want(len(b.values()[95]) == 64<<10 && size <= 2*b.local.Size()+rewriteSlack, "the bucket has %d bytes, for a log of %d", size, b.local.Size())
	}, "cleanup.policy", "compact", config.TieredKey, "false", config.BackupKey, "true")
}

func TestAdoptedRecordsAgeFromTheirRestoreAndOutliveTheirSource(t *testing.T) {
	run(t, func(b *broker) {
		b.fill(400)
		b.maintain()
		time.Sleep(30 * 24 * time.Hour)
		source := b.objects("")
		from := config.Restore{Stage: config.RestoreAdopting, Cluster: b.cluster, TopicID: b.at.TopicID}
		restored := newBroker(b.t, b.bucket, "new", 0, config.RestoreKey, from.String())
		m, err := restored.Stored(b.t.Context())
		b.ok(err)
		b.ok(restored.local.Reset(m.Next))
		restored.maintain()
		b.ok(restored.CopyAdopted())
		b.want(slices.Equal(b.objects("cluster/"), source), "the source was changed")
		for _, key := range source {
			b.ok(b.bucket.Delete(b.t.Context(), key))
		}
		restored.lead(1)
		restored.maintain()
		restored.maintain()
		b.want(len(restored.values()) == 400, "%d records are left", len(restored.values()))
		time.Sleep(7 * 24 * time.Hour)
		restored.maintain()
		b.want(len(b.objects(objectsFolder)) == 0, "retention left %q", b.objects(objectsFolder))
	})
}

func TestTwoClustersShareAPrefix(t *testing.T) {
	run(t, func(b *broker) {
		other := newBroker(b.t, b.bucket, "other", 7, "retention.bytes", "1000") // Even its topic id is the same.
		for range 3 {
			for _, each := range []*broker{b, other} {
				each.fill(20)
				each.maintain()
			}
		}
		other.wantRange(50, 60)
		gone := Topics{
			Cluster: "other", Exists: func([16]byte) bool { return false }, WasDeleted: func([16]byte) bool { return false },
			RestoredFrom: func([16]byte) ([]Location, bool) { return nil, false },
		}
		for _, deleted := range []bool{false, true} {
			gone.WasDeleted = func([16]byte) bool { return deleted }
			for range 2 {
				b.want(len(b.objects("other/topics")) > 0, "the topic was deleted too early")
				b.ok(other.tier.CleanDeleted(b.t.Context(), gone))
				time.Sleep(time.Hour)
			}
		}
		b.want(len(b.objects("other/")) == 0, "the deleted topic left %q", b.objects("other/"))
		b.lead(1)
		b.maintain()
		b.wantRange(0, 60)
	})
}
