package storage

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// inBubble runs a test on the fake clock.
func inBubble(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

func (r *rig) makeCompacted() {
	r.configure(func(c *config.Topic) {
		c.Compact, c.Delete, c.MinCleanableRatio, c.DeleteRetention = true, false, 0, time.Hour
	})
}

// seal ends the active segment, and commits everything.
func (r *rig) seal() {
	r.t.Helper()
	r.ok(r.rollIf(func(*logSegment) bool { return true }))
	r.commit()
}

func (r *rig) clean(purgeBelow int64) bool {
	r.t.Helper()
	done, err := r.Compact(context.Background(), Compaction{PurgeBelow: purgeBelow, BufferBytes: 1 << 20})
	r.ok(err)
	return done
}

func (r *rig) inTxn(id int64, sequence int32, texts ...string) {
	r.t.Helper()
	r.put(records(&batch.Producer{ID: id, Sequence: sequence, Transactional: true}, now(), texts...))
}

func (r *rig) endTxn(id int64, commit bool) {
	r.t.Helper()
	r.put(batch.Marker{ProducerID: id, Commit: commit}.Batch(now()))
}

func TestTombstoneWaitsForTimeAndForEveryReplica(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.makeCompacted()
		r.add("a=1", "b=1")
		r.add("a=")
		r.add("b=2")
		r.seal()
		r.add("b=3")
		r.clean(0)
		r.expectRecords("2:a= 3:b=2 4:b=3")
		expect(t, "a pass before the time", r.clean(4), false)
		time.Sleep(time.Hour)
		r.restart()
		expect(t, "a pass while a replica is behind", r.clean(2), false)
		expect(t, "a pass once both allow it", r.clean(4), true)
		r.expectRecords("3:b=2 4:b=3")
		r.losePower(0)
		expect(t, "compacted, purged", []int64{r.Compacted(), r.Purged()}, []int64{4, 4})
		expect(t, "another pass", r.clean(4), false)
	})
}

func TestCompactionKeepsToItsLagsAndRatio(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.makeCompacted()
		r.configure(func(c *config.Topic) { c.MinCompactionLag, c.MinCleanableRatio = time.Minute, 0.5 })
		r.add("a=1", "a=2", "b="+strings.Repeat("x", 500))
		r.seal()
		expect(t, "a pass over young records", r.clean(0), false)
		time.Sleep(time.Minute)
		expect(t, "a pass after the minimum lag", r.clean(0), true)

		r.add("a=3")
		r.seal()
		time.Sleep(time.Minute)
		expect(t, "a pass below the ratio", r.clean(0), false)
		done, err := r.Compact(t.Context(), Compaction{CatchUp: 4, BufferBytes: 1000})
		r.ok(err)
		expect(t, "a pass to catch up with another replica", done, true)

		r.configure(func(c *config.Topic) { c.MaxCompactionLag = time.Hour })
		r.add("b=2")
		r.commit()
		expect(t, "a pass before the maximum lag", r.clean(0), false)
		time.Sleep(time.Hour + time.Second)
		expect(t, "a pass after it, over the active segment", r.clean(0), true)
		r.expectRecords("3:a=3 4:b=2")
	})
}

// Most of each segment stays, so that its replacement is far larger than the headroom.
func TestCompactionFreesADiskThatItsLogHasFilled(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.mem.SetCapacity(200_000)
		r.makeCompacted()
		r.configure(func(c *config.Topic) { c.SegmentBytes, c.IndexIntervalBytes, c.MinCleanableRatio = 1<<30, 4096, 1 })
		padding, unique := strings.Repeat("x", 200), 0
		fillUp := func() (appended int) {
			for ; ; appended++ {
				key := "hot"
				if appended%4 > 0 {
					key, unique = fmt.Sprint(unique), unique+1
				}
				if _, err := r.AppendLeader(records(nil, now(), key+"="+padding), Write{}); err != nil {
					expectError(t, err, ErrFull)
					return appended
				}
			}
		}
		first := fillUp()
		r.commit()
		r.restart()
		expect(t, "a pass", r.clean(0), true)
		if second := fillUp(); second < first/5 {
			t.Fatalf("after %d records, compaction made room for only %d", first, second)
		}
	})
}

func TestCompactionStopsAtAnOpenTransactionAndDropsAbortedRecords(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.makeCompacted()
		r.add("a=1")
		r.inTxn(7, 0, "a=aborted")
		r.seal()
		expect(t, "a pass", r.clean(0), false)
		r.endTxn(7, false)
		r.inTxn(7, 1, "b=1")
		r.endTxn(7, true)
		r.seal()
		r.clean(0)
		r.expectRecords("0:a=1 2:abort 3:b=1 4:commit")
		time.Sleep(time.Hour)
		r.clean(5)
		r.expectRecords("0:a=1 3:b=1 4:commit")
	})
}

// The checkpoint of an earlier segment must not keep a transaction open whose
// marker is gone: a log that is rebuilt from it would never be readable again.
func TestPurgedMarkerLeavesNoTransactionOpen(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.makeCompacted()
		r.add("first=1")
		r.inTxn(7, 0, "a=aborted")
		r.add("b=1")
		r.seal()
		r.endTxn(7, false)
		r.put(records(&batch.Producer{ID: 7, Sequence: 1}, now(), "c=1"))
		r.seal()
		r.configure(func(c *config.Topic) { c.SegmentBytes = 1 })
		r.clean(0)
		time.Sleep(time.Hour)
		r.clean(5)
		r.expectRecords("0:first=1 2:b=1 4:c=1")
		r.kill()
		checkpoints := r.files(segment.CheckpointSuffix)
		r.ok(r.mem.Remove(checkpoints[len(checkpoints)-1]))
		r.open()
		r.commit()
		expect(t, "last stable offset", r.LastStable(), 5)
	})
}

func TestCompactionOfManyKeysStaysWithinItsBuffer(t *testing.T) {
	const keys, buffer = 30_000, 200_000
	r := newRig(t)
	r.makeCompacted()
	r.configure(func(c *config.Topic) { c.SegmentBytes = 256 << 10 })
	for i := 0; i < 2*keys; i += 100 {
		texts := make([]string, 100)
		for j := range texts {
			texts[j] = fmt.Sprintf("%d=%d", (i+j)%keys, i/keys)
		}
		r.add(texts...)
	}
	r.seal()
	passes, most := 0, int64(0)
	for r.Compacted() < r.End() {
		before := r.Compacted()
		_, err := r.Compact(t.Context(), Compaction{BufferBytes: buffer})
		r.ok(err)
		passes, most = passes+1, max(most, r.Compacted()-before)
	}
	expect(t, "passes, and keys in one", []int64{int64(passes), most}, []int64{8, buffer * 7 / 8 / 20 * 9 / 10})
	left := describe(t, r.bytes())
	expect(t, "records", []any{len(left), left[0]}, []any{keys, "30000:0=1"})
}

func TestCompactionYieldsToATruncation(t *testing.T) {
	r := newRig(t)
	r.makeCompacted()
	r.configure(func(c *config.Topic) { c.SegmentBytes = 1 << 20 })
	r.add("a=1")
	r.add("a=" + strings.Repeat("x", scanWindow))
	r.seal()
	done, err := r.Compact(t.Context(), Compaction{BufferBytes: 1000, Throttle: func(context.Context, int) error {
		_, err := r.TruncateTo(1, false)
		return err
	}})
	r.ok(err)
	expect(t, "done", done, false)
	r.expectRecords("0:a=1")
	expect(t, "leftovers", r.files(rewriteSuffix), nil)
}

// churn writes 1,500 records of 40 keys while the log is compacted, trimmed, verified, moved and
// read. Readers must never see an error, a torn batch or an offset twice.
func (r *rig) churn() {
	ctx, stop := context.WithCancel(r.t.Context())
	defer stop()
	var running sync.WaitGroup
	repeat := func(do func() error) {
		running.Go(func() {
			for ; ctx.Err() == nil; runtime.Gosched() {
				if err := do(); err != nil {
					r.t.Error(err)
					return
				}
			}
		})
	}
	repeat(func() error {
		_, err := r.Compact(r.t.Context(), Compaction{PurgeBelow: math.MaxInt64, BufferBytes: 1000})
		return err
	})
	repeat(func() error { return r.Retain(time.Now()) })
	repeat(r.verify)
	repeat(func() error {
		return r.store.Move(r.t.Context(), r.Log, map[string]string{"/a": "/b", "/b": "/a"}[r.Dir()], nil)
	})
	repeat(func() error {
		from := r.Start()
		data, err := readAll(r.Log, from, 300)
		if errors.Is(err, kerr.OffsetOutOfRange) && r.cfg.Delete && r.Start() > from {
			err = nil // Retention overtook the reader.
		}
		if good, _, bad := checkReplicated(data, segment.StepAt(0, 0), 0, math.MaxInt64); err == nil && good < len(data) {
			return fmt.Errorf("only %d of %d bytes are in order: %w", good, len(data), bad)
		}
		return err
	})
	for i := range 1500 {
		r.add(fmt.Sprintf("%d=%d", i%40, i))
		r.commit()
		runtime.Gosched()
	}
	stop()
	running.Wait()
}

func TestReadersDuringCompactionAndMoves(t *testing.T) {
	r := newRig(t, "/a", "/b")
	r.makeCompacted()
	r.churn()
	r.seal()
	r.clean(0)
	r.restart()
	expect(t, "records", len(describe(t, r.bytes())), 40)
}

func TestReadersDuringRetentionAndMoves(t *testing.T) {
	r := newRig(t, "/a", "/b")
	r.configure(func(c *config.Topic) { c.RetentionBytes = 3000 })
	r.churn()
	r.retain()
	r.restart()
	if left := describe(t, r.bytes()); r.Start() == 0 || r.Size() < 3000 || int64(len(left)) != 1500-r.Start() {
		t.Errorf("%d records in %d bytes are left, from offset %d", len(left), r.Size(), r.Start())
	}
}

func TestARoundDuringCompactionLeavesItsPurgedOffsetInTheOffsetsFile(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.makeCompacted()
		r.add("a=1", "a=")
		r.seal()
		var floors []int64
		r.mem.SetHook(func(op vfs.Op) error {
			if op.Kind == vfs.OpSync && strings.Contains(op.Path, offsetsFileName) {
				r.saveOffsets()
				floors = append(floors, r.dir.offsetsFile.Get(r.logID).Purged)
			}
			return nil
		})
		r.clean(2)
		r.mem.SetHook(nil)
		expect(t, "the floor during each commit", floors, []int64{2, 2})
	})
}
