package storage

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

func (r *rig) retain() {
	r.t.Helper()
	r.ok(r.Retain(time.Now()))
}

func TestRetentionByTimeStopsAtTheHighWatermark(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.configure(func(c *config.Topic) { c.Retention = time.Hour })
		r.fill(35) // Ten to a segment.
		r.SetHighWatermark(25)
		r.retain()
		expect(t, "start", r.Start(), 0)
		time.Sleep(time.Hour + time.Second)
		r.retain()
		expect(t, "start", r.Start(), 20)
		r.commit()
		r.retain()
		r.losePower(0)
		r.retain()
		expect(t, "start, end, size", []int64{r.Start(), r.End(), r.Size()}, []int64{35, 35, 0})
		expect(t, "files", len(r.files(segment.LogSuffix))+len(r.files(segment.CheckpointSuffix)), 2)
	})
}

func TestSegmentAgeGoesByTimestampsOrElseByTheClock(t *testing.T) {
	for timestamp, want := range map[int64]int{1000: 1, batch.NoTimestamp: 2} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.configure(func(c *config.Topic) { c.SegmentAge, c.RetentionByArrival = time.Hour, false })
			for range 4 {
				r.put(records(nil, timestamp, "x"))
				time.Sleep(40 * time.Minute)
			}
			expect(t, "segments", len(r.files(segment.LogSuffix)), want)
		})
	}
}

func TestRetentionBySizeKeepsAtLeastThatMuch(t *testing.T) {
	r := newRig(t)
	r.configure(func(c *config.Topic) { c.RetentionBytes = 1600 })
	r.fill(45)
	r.commit()
	r.retain()
	expect(t, "start, size", []int64{r.Start(), r.Size()}, []int64{20, 2500})
}

func TestDeletedRecordsStayDeleted(t *testing.T) {
	r := newRig(t)
	r.fill(25)
	r.SetHighWatermark(15)
	r.ok(r.Flush())
	expectError(t, r.AdvanceStart(16), kerr.OffsetOutOfRange)
	r.ok(r.AdvanceStart(13))
	r.losePower(0)
	_, err := r.Read(12, 25, 1000, true)
	expectError(t, err, kerr.OffsetOutOfRange)
	r.retain()
	expect(t, "start, segments", []int{int(r.Start()), len(r.files(segment.LogSuffix))}, []int{13, 2})
}

func TestProducersOutliveTheirRecordsUntilTheyExpire(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.configure(func(c *config.Topic) { c.Retention = time.Minute })
		idempotent := func(sequence int32) batch.Batch {
			return records(&batch.Producer{ID: 1, Sequence: sequence}, now(), "x")
		}
		r.put(idempotent(0))
		r.inTxn(2, 0, "open")
		r.commit()
		time.Sleep(time.Hour)
		r.retain()
		r.crash()
		expect(t, "size", r.Size(), 0)
		expect(t, "a retry", r.put(idempotent(0)).Duplicate, true)
		_, err := r.AppendLeader(idempotent(5), Write{})
		expectError(t, err, kerr.OutOfOrderSequenceNumber)

		time.Sleep(24 * time.Hour)
		r.retain()
		expect(t, "producers", len(r.Producers()), 1)
		r.endTxn(2, false)
		aborted, err := r.Aborted(2, 3)
		r.ok(err)
		expect(t, "aborted", aborted, []Aborted{{ProducerID: 2, First: 1, Last: 2}})
	})
}

func TestRetryOfATruncatedBatchIsWrittenAgain(t *testing.T) {
	r := newRig(t)
	for range 2 {
		r.inTxn(1, 0, "a")
		r.inTxn(1, 1, "b")
		r.endTxn(1, false)
		r.fill(20)
		r.commit()
		_, err := r.TruncateTo(1, false)
		r.ok(err)
		aborted, err := r.Aborted(0, 100)
		r.ok(err)
		expect(t, "aborted", aborted, nil)
		expect(t, "last stable offset", r.LastStable(), 0)
	}
	r.inTxn(1, 1, "b")
	r.expectRecords("0:=a 1:=b")
}
