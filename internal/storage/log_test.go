package storage

import (
	"bytes"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
)

func TestSegmentsHoldTheBatchesAndNothingElse(t *testing.T) {
	r := newRig(t)
	var want []byte
	for range 50 {
		b := records(nil, now(), "a=1", "b=2")
		r.put(b)
		want = append(want, b...)
	}
	for _, reopen := range []func(){func() {}, r.crash, r.restart, r.crash} {
		reopen()
		expect(t, "end", r.End(), 100)
		expect(t, "files", r.content(r.files(".log")...), want)
		expect(t, "read", r.bytes(), want)
	}
	expect(t, "second segment", r.files(".log")[1], "/data/orders-0/00000000000000000024.log")
}

func TestReadReturnsWholeBatchesWithinItsLimits(t *testing.T) {
	r := newRig(t)
	for i := range 30 {
		r.add(slices.Repeat([]string{"k=value"}, 1+i%3)...)
	}
	all := split(t, r.bytes())
	check := func() {
		for offset := range r.End() + 1 {
			for _, limit := range []int64{offset, offset + 1, offset + 4, offset + 17, math.MaxInt64} {
				for _, q := range []query{{maxBytes: 0}, {maxBytes: 10, atLeastOne: true}, {maxBytes: 100}, {maxBytes: 450}, {maxBytes: 5000}} {
					var want []byte
					next, segmentEnd := offset, r.segments[r.find(offset)].Next
					for _, b := range all {
						if b.NextOffset() <= offset {
							continue
						}
						if b.NextOffset() > min(limit, segmentEnd) || int64(len(want)+len(b)) > q.maxBytes && (want != nil || !q.atLeastOne) {
							break
						}
						want, next = append(want, b...), b.NextOffset()
					}
					s, err := r.Read(offset, limit, int(q.maxBytes), q.atLeastOne)
					r.ok(err)
					got, err := s.AppendTo(nil)
					s.Release()
					if err != nil || !bytes.Equal(got, want) || s.Next != next {
						t.Fatalf("Read(%d, %d, %+v) = %d bytes up to %d, %v; want %d up to %d", offset, limit, q, len(got), s.Next, err, len(want), next)
					}
				}
			}
		}
	}
	check()
	r.restart()
	check()
	for _, offset := range []int64{-1, r.End() + 1} {
		_, err := r.Read(offset, math.MaxInt64, 100, true)
		expectError(t, err, kerr.OffsetOutOfRange)
	}
}

// count tallies the disk operations that a function causes.
func (r *rig) count(do func()) map[vfs.OpKind]int {
	var mu sync.Mutex
	ops := map[vfs.OpKind]int{}
	r.mem.SetHook(func(op vfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		ops[op.Kind]++
		return nil
	})
	do()
	r.mem.SetHook(nil)
	mu.Lock()
	defer mu.Unlock()
	return ops
}

// On the fake clock, the offsets file's timer cannot add its operations to a count.
func TestFastPathTouchesTheDiskOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, follower := newRig(t), newRig(t)
		for _, r := range []*rig{leader, follower} {
			r.configure(func(c *config.Topic) { c.SegmentBytes = 1 << 30 })
			r.fill(1)
		}
		expect(t, "leader", leader.count(func() { leader.fill(20) }), map[vfs.OpKind]int{vfs.OpWrite: 20})
		var s Slice
		expect(t, "tail read", leader.count(func() { s, _ = leader.Read(1, 15, 1<<20, true) }), nil)
		chunk, err := s.AppendTo(nil)
		leader.ok(err)
		s.Release()
		expect(t, "follower", follower.count(func() { _, err = follower.AppendFollower(chunk, 0, 0) }), map[vfs.OpKind]int{vfs.OpWrite: 1})
		follower.ok(err)
		expect(t, "election", follower.count(func() {
			follower.BeginEpoch(3)
			follower.commit()
			_, err = follower.TruncateTo(15, false)
		}), nil)
		follower.ok(err)
	})
}

func TestEmptyLogsCostNoDiskOperation(t *testing.T) {
	r := newRig(t)
	expect(t, "operations", r.count(func() {
		for p := range int32(3000) {
			l, err := r.store.Create(Name{Topic: "wide", Partition: p}, r.cfg)
			r.ok(err)
			l.BeginEpoch(1)
			r.ok(l.Flush())
			r.ok(l.Retain(time.Now()))
		}
	}), nil)
}

func TestAppendsGoOnDuringAnFsyncAndFlushesShareOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.fill(1)
		r.ok(r.Flush())
		var syncs atomic.Int32
		r.mem.SetHook(func(op vfs.Op) error {
			if op.Kind == vfs.OpSync {
				syncs.Add(1)
				time.Sleep(100 * time.Millisecond)
			}
			return nil
		})
		var flushers sync.WaitGroup

		for range 8 {
			last := r.add("x").Last
			flushers.Go(func() {
				if err := r.Flush(); err != nil || r.Flushed() <= last {
					t.Errorf("Flush = %v with offset %d unflushed", err, last)
				}
			})
			synctest.Wait()
		}
		flushers.Wait()
		expect(t, "fsyncs", syncs.Load(), 2)
		began := time.Now()
		for range 10 {
			r.fill(10)
			synctest.Wait()
		}
		expect(t, "time taken to roll ten times", time.Since(began), 0)
	})
}

func TestRollsByRecordTime(t *testing.T) {
	r := newRig(t)
	r.configure(func(c *config.Topic) { c.SegmentAge = time.Second })
	for _, timestamp := range []int64{5000, 6000, 6001, 100, 7001, 7002} {
		r.put(records(nil, timestamp, "x"))
	}
	expect(t, "segments", r.files(".log"), []string{segmentPath("/data/orders-0", 0), segmentPath("/data/orders-0", 2), segmentPath("/data/orders-0", 5)})
}

func TestFollowerEndsUpWithTheSameFiles(t *testing.T) {
	leader, follower := newRig(t), newRig(t)
	leader.fill(25)
	leader.BeginEpoch(4)
	leader.fill(25)
	data := leader.bytes()

	n, err := follower.AppendFollower(data, 3, 0)
	follower.ok(err)
	expect(t, "end before the newer epoch", follower.End(), 25)
	m, err := follower.AppendFollower(data[n:len(data)-1], 4, 0)
	follower.ok(err)
	expect(t, "end before the partial batch", follower.End(), 49)
	_, err = follower.AppendFollower(data[n+m:], 4, 0)
	follower.ok(err)

	expect(t, "names", follower.files(".log"), leader.files(".log"))
	expect(t, "bytes", follower.bytes(), data)
	expect(t, "epochs", follower.Epochs(), []EpochStart{{Epoch: 0, Start: 0}, {Epoch: 4, Start: 25}})
}

func TestFollowerRefusesWhatDoesNotFollow(t *testing.T) {
	leader := newRig(t)
	leader.BeginEpoch(2)
	leader.fill(3)
	b := split(t, leader.bytes())
	flipped, older := slices.Clone(b[1]), slices.Clone(b[1])
	flipped[70] ^= 1
	older.SetLeaderEpoch(1)
	for name, second := range map[string][]byte{"repeat": b[0], "gap": b[2], "checksum": flipped, "older epoch": older, "zeros": make([]byte, 100)} {
		r := newRig(t)
		n, err := r.AppendFollower(slices.Concat([]byte(b[0]), second), 2, 0)
		expectError(t, err, kerr.CorruptMessage)
		want := []int64{int64(len(b[0])), 1}
		if name == "older epoch" {
			want = []int64{0, 0} // The first batch's may as well have been raised.
		}
		expect(t, name, []int64{int64(n), r.End()}, want)
	}
}

func TestGapsSurviveRecoveryAndReadsSkipThem(t *testing.T) {
	r := newRig(t)
	for _, offset := range []int64{5, 6, 1000, 1 << 40} {
		b := records(nil, now(), "k=v")
		b.SetBaseOffset(offset)
		b.SetLeaderEpoch(0)
		_, err := r.AppendFollower(b, 0, math.MaxInt64)
		r.ok(err)
	}
	for _, reopen := range []func(){func() {}, r.crash, r.restart} {
		reopen()
		r.expectRecords("5:k=v 6:k=v 1000:k=v 1099511627776:k=v")
		s, err := r.Read(7, math.MaxInt64, 1, true)
		r.ok(err)
		s.Release()
		expect(t, "read from inside a gap", []any{s.Next, r.GapsEnd()}, []any{1001, 1<<40 + 1})
	}
}

func TestFollowerTakesABatchThatTheLeadersStartIsInside(t *testing.T) {
	leader, follower := newRig(t), newRig(t)
	leader.add("a", "b")
	leader.add("c", "d", "e")
	leader.commit()
	leader.ok(leader.AdvanceStart(3))
	follower.ok(follower.Reset(3))
	_, err := follower.AppendFollower(leader.bytes(), 0, 0)
	follower.ok(err)
	expect(t, "bounds", []int64{follower.Start(), follower.End()}, []int64{3, 5})
}

func TestEpochHistory(t *testing.T) {
	r := newRig(t)
	end := func(epoch int32) []any { found, end := r.EndOfEpoch(epoch); return []any{found, end} }
	expect(t, "no history", end(3), []any{-1, 0})
	r.BeginEpoch(2)
	r.fill(15)
	r.BeginEpoch(3) // Never written to.
	r.BeginEpoch(5)
	r.fill(15)
	for _, reopen := range []func(){func() {}, r.crash, r.restart} {
		reopen()
		r.BeginEpoch(8)
		expect(t, "last batch's epoch", r.LastEpoch(), 5)
		expect(t, "ends", [][]any{end(1), end(2), end(4), end(5), end(7), end(8), end(9)},
			[][]any{{1, 0}, {2, 15}, {2, 15}, {5, 30}, {5, 30}, {8, 30}, {8, 30}})
	}
	_, err := r.AppendLeader(records(nil, now(), "late"), Write{Epoch: 4})
	expectError(t, err, kerr.NotLeaderForPartition)

	_, err = r.TruncateTo(30, false)
	r.ok(err)
	expect(t, "an empty epoch is cut too", end(8), []any{5, 30})
	_, err = r.TruncateTo(15, false)
	r.ok(err)
	expect(t, "after a cut", r.Epochs(), []EpochStart{{Epoch: 2, Start: 0}})
}

func TestTruncateKeepsTheTailAside(t *testing.T) {
	for _, offset := range []int64{0, 7, 10, 23, 34} {
		r := newRig(t)
		r.fill(35)
		r.commit()
		r.restart()
		before := r.bytes()
		aside, err := r.TruncateTo(offset, true)
		r.ok(err)
		r.losePower(0)
		expect(t, "offsets", []int64{r.End(), r.HighWatermark(), r.Flushed()}, []int64{offset, offset, offset})
		expect(t, "damage", r.Damage(), nil)
		expect(t, "log and tail together", slices.Concat(r.bytes(), r.content(r.filesIn(aside, ".log")...)), before)
	}
}

func TestTruncateInsideABatchDropsAllOfIt(t *testing.T) {
	r := newRig(t)
	r.add("a=1")
	r.add("b=1", "c=1", "d=1")
	_, err := r.TruncateTo(3, false)
	r.ok(err)
	r.add("e=1")
	r.expectRecords("0:a=1 1:e=1")
}

func TestTruncatingABusyLogRereadsLittle(t *testing.T) {
	r := newRig(t)
	r.configure(func(c *config.Topic) { c.SegmentBytes = 1 << 30 })
	big := string(bytes.Repeat([]byte("x"), 128<<10))
	for range 200 {
		r.add(big)
	}
	ops := r.count(func() {
		_, err := r.TruncateTo(199, false)
		r.ok(err)
	})
	if limit := 2 * snapshotBytes / scanWindow * 2; ops[vfs.OpRead] > limit {
		t.Errorf("%d reads, want at most %d", ops[vfs.OpRead], limit)
	}
	r.ok(r.Verify(t.Context(), 0, 199, nil))
}

func TestResetMovesTheLogEitherWay(t *testing.T) {
	r := newRig(t)
	r.fill(30)
	for _, start := range []int64{500, 10, 0} {
		r.ok(r.Reset(start))
		r.restart()
		expect(t, "offsets", []int64{r.Start(), r.End(), r.HighWatermark(), int64(r.LastEpoch())}, []int64{start, start, start, -1})
		expect(t, "next offset", r.add("x").Base, start)
		r.restart()
		expect(t, "clean epoch", r.store.CleanEpoch(), 7)
	}
}

func TestSpanOutlivesItsLog(t *testing.T) {
	r := newRig(t)
	r.fill(3)
	want := r.bytes()
	s, err := r.Read(0, 3, 1<<20, true)
	r.ok(err)
	defer s.Release()
	r.ok(r.store.Delete(r.Log))
	got, err := s.AppendTo(nil)
	r.ok(err)
	expect(t, "bytes", got, want)
	_, err = r.Read(0, 3, 1<<20, true)
	expectError(t, err, ErrClosed)
}

func TestReplicasAgreeWhereAnEpochStartsDespiteImportedGaps(t *testing.T) {
	leader, follower := newRig(t), newRig(t)
	for epoch, offset := range []int64{10, 30} {
		b := records(nil, now(), "x")
		b.SetBaseOffset(offset)
		leader.BeginEpoch(int32(epoch))
		leader.ok(leader.AppendImported(b, int32(epoch)))
	}
	_, err := follower.AppendFollower(leader.bytes(), 1, leader.GapsEnd())
	follower.ok(err)
	follower.crash()
	follower.expectRecords("10:=x 30:=x")
	expect(t, "epochs", follower.Epochs(), leader.Epochs())
}

func TestABrokenInvariantPanics(t *testing.T) {
	for name, breakIt := range map[string]func(*rig){
		"high watermark past the end":   func(r *rig) { r.offsets.HighWatermark = r.end() + 1 },
		"recovery point past the end":   func(r *rig) { r.offsets.Flushed = r.end() + 1 },
		"start past the high watermark": func(r *rig) { r.offsets.Start = 1 },
		"leader epoch past the end":     func(r *rig) { r.epochs.Assign(1, r.end()+1) },
		"tail behind the end":           func(r *rig) { r.tail = r.tail[:1] },
		"a segment missing":             func(r *rig) { r.replace(1, 2) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.fill(25)
			r.store.Abandon()
			defer func() { expect(t, "panicked", recover() != nil, true) }()
			breakIt(r)
			r.markDirty()
		})
	}
}
