package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/frame"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// unchecksummedBytes are those of a header's offset and leader epoch.
func unchecksummedBytes() []int64 { return []int64{0, 1, 2, 3, 4, 5, 6, 7, 12, 13, 14, 15} }

// threeEpochs writes 14 batches in two segments. The last is the only one of its epoch.
func threeEpochs(t *testing.T) *rig {
	r := newRig(t)
	r.store.SetLevel(epochsFormat)
	r.store.RecordRun(7, nil)
	for i, n := range []int{4, 9, 1} {
		r.BeginEpoch(int32(2 * i))
		r.fill(n)
	}
	return r
}

// flipIn flips a bit of a byte in one of the batches that fill wrote.
func (r *rig) flipIn(offset, at, bit int64) {
	r.t.Helper()
	r.ok(r.mem.FlipBit(segmentPath("/data/orders-0", offset/10*10), 8*(offset%10*filled+at)+bit))
}

// expectRefused reads the log, which must give the bytes written up to some damage, and no others.
func (r *rig) expectRefused(whole []byte, what string) {
	r.t.Helper()
	data, err := readAll(r.Log, 0, 1<<20)
	if _, refused := errors.AsType[*Damage](err); !refused && r.Damage() == nil || !bytes.HasPrefix(whole, data) || len(data) == len(whole) {
		r.t.Fatalf("%s: a reader got %v, and error %v", what, len(data), err)
	}
}

func (r *rig) expectRepaired(done Repaired, err error, whole []byte, what string) {
	r.t.Helper()
	r.ok(err)
	if done.Batches == 0 || r.Damage() != nil || !bytes.Equal(r.bytes(), whole) {
		r.t.Fatalf("%s: %d batches were repaired, leaving %v", what, done.Batches, r.Damage())
	}
}

func TestAFlippedOffsetOrEpochIsNeverBelievedAndIsRepaired(t *testing.T) {
	for name, stop := range map[string]func(*rig){"clean stop": func(r *rig) { r.ok(r.store.Close(7)) }, "crash": (*rig).kill} {
		r := threeEpochs(t)
		whole, epochs := r.bytes(), r.Epochs()
		stop(r)
		for _, offset := range []int64{0, 3, 4, 9, 10, 12, 13} {
			for _, at := range unchecksummedBytes() {
				for bit := range int64(3) {
					what := fmt.Sprintf("%s, batch %d, byte %d, bit %d", name, offset, at, bit)
					r.onCopy(func(c *rig) { c.flipIn(offset, at, bit) }, func(c *rig) {
						expect(t, what+": history", c.Epochs(), epochs[:len(c.Epochs())])
						c.expectRefused(whole, what)
						done, err := c.RepairHeader()
						c.expectRepaired(done, err, whole, what)
					})
				}
			}
		}
	}
}

func TestAnyByteThatFlipsUnderARunningLogIsRefusedAndRepaired(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.fill(14)
		whole := r.bytes()
		time.Sleep(justWritten)
		for _, offset := range []int64{0, 5, 9, 13} {
			for at := range int64(filled) {
				what := fmt.Sprintf("batch %d, byte %d", offset, at)
				r.flipIn(offset, at, at%8)
				r.expectRefused(whole, what)
				expect(t, what+": damaged offset", r.Damage().Offset, offset)
				done, err := r.Repair(whole[offset*filled:])
				r.expectRepaired(done, err, whole, what)
			}
		}
	})
}

func TestWhatWasJustWrittenIsSentUnread(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.store.SetLevel(epochsFormat)
		r.fill(1)
		var ops []vfs.OpKind
		r.mem.SetHook(func(op vfs.Op) error {
			ops = append(ops, op.Kind)
			return nil
		})
		r.fill(1)
		s, err := r.Read(0, 2, 1<<20, true)
		s.Release()
		r.mem.SetHook(nil)
		expect(t, "result, and operations", []any{s.Next, s.Epoch, err, ops}, []any{2, 0, nil, []vfs.OpKind{vfs.OpWrite}})
	})
}

func TestAnOffsetThatMovesWithinAGapIsRefusedAndRepaired(t *testing.T) {
	for name, stop := range map[string]func(*rig){
		"crash":      (*rig).kill,
		"power loss": func(r *rig) { r.mem.PowerLoss(0); r.store.Abandon() },
	} {
		r, offsets, batches := compactedCopy(t)
		whole, path := r.bytes(), r.files(segment.LogSuffix)[0]
		stop(r)
		for i := range int64(4) { // The last to follow a gap is the fourth.
			for _, at := range unchecksummedBytes() {
				for bit := range int64(8) {
					what := fmt.Sprintf("%s, batch %d, byte %d, bit %d", name, offsets[i], at, bit)
					r.onCopy(func(c *rig) { c.ok(c.mem.FlipBit(path, 8*(i*int64(len(batches[0]))+at)+bit)) }, func(c *rig) {
						kept := whole[:c.Size()]
						c.expectRefused(kept, what)
						done, err := c.RepairHeader()
						c.expectRepaired(done, err, kept, what)
					})
				}
			}
		}
	}
}

func TestAGapIsCheckedWithACheckpointOfTheFirstFormat(t *testing.T) {
	r, _, batches := compactedCopy(t)
	whole, path := r.bytes(), r.files(segment.LogSuffix)[0]
	r.ok(r.store.Close(7))
	r.asFormatOne()
	r.onCopy(func(*rig) {}, func(c *rig) { expect(t, "bytes", c.bytes(), whole) })
	r.onCopy(func(c *rig) { c.ok(c.mem.FlipBit(path, 8*int64(2*len(batches[0])+7))) }, func(c *rig) {
		c.expectRefused(whole, "9 becomes 8")
		done, err := c.Repair(whole)
		c.expectRepaired(done, err, whole, "9 becomes 8")
	})
}

// A truncation works out the index anew, from the bytes that remain.
func TestATruncationDoesNotAdoptAFlippedOffsetOrEpoch(t *testing.T) {
	r := threeEpochs(t)
	r.flipIn(12, 15, 0) // Epoch 2 becomes 3.
	_, err := r.TruncateTo(13, false)
	expectError(t, err, r.Damage())

	r, _, batches := compactedCopy(t)
	r.ok(r.mem.FlipBit(r.files(segment.LogSuffix)[0], 8*int64(2*len(batches[0])+7))) // 9 becomes 8.
	if _, err = r.TruncateTo(70, false); err == nil || r.Damage() == nil {
		t.Errorf("the log now ends at %d", r.End())
	}
}

func TestRepairTakesNoOtherBatchThanWasWritten(t *testing.T) {
	r := newRig(t)
	r.fill(5)
	r.restart()
	whole := r.bytes()
	r.flipIn(2, 80, 0)
	_ = r.verify()
	other := func(offset int64, epoch int32, text string) batch.Batch {
		b := records(nil, now(), text)
		b.SetBaseOffset(offset)
		b.SetLeaderEpoch(epoch)
		return b
	}
	sameSize := fmt.Sprintf("%32s", "other")
	for name, b := range map[string][]byte{
		"another epoch": other(2, 1, sameSize), "another offset": whole[3*filled:], "another size": other(2, 0, "short"),
		"a damaged batch": r.content(r.files(segment.LogSuffix)...)[2*filled:], "no batch": []byte(sameSize + sameSize),
	} {
		done, err := r.Repair(b)
		expect(t, name, []any{done, err, r.Damage() != nil}, []any{Repaired{}, nil, true})
	}
}

func TestABatchIsRepairedFromACopyThatIsLessCompacted(t *testing.T) {
	r, _, batches := compactedCopy(t)
	whole, dropped := r.bytes(), records(nil, now(), "k=an older value")
	dropped.SetBaseOffset(7)
	dropped.SetLeaderEpoch(0)
	r.ok(r.mem.FlipBit(r.files(segment.LogSuffix)[0], 8*int64(3*len(batches[0])-2)))
	r.expectRefused(whole, "batch 9")
	done, err := r.Repair(slices.Concat(dropped, batches[2]))
	r.expectRepaired(done, err, whole, "batch 9")
}

func TestABlankSectorIsRepairedWhateverInterruptsThat(t *testing.T) {
	r := newRig(t)
	r.fill(10)
	r.restart()
	whole, path := r.bytes(), r.files(segment.LogSuffix)[0]
	r.ok(r.store.Close(7))
	r.ok(vfs.WriteAtomic(r.mem, path, slices.Concat(whole[:150], make([]byte, 512), whole[662:])))
	r.open()
	runRepair := func(c *rig) {
		if _ = c.verify(); c.Damage() != nil {
			_, err := c.Repair(whole[c.Damage().Offset*filled:])
			c.ok(err)
		}
		expect(t, "bytes", c.bytes(), whole)
	}
	r.crashEverywhere(func() { runRepair(r) }, runRepair)
}

// A power loss can keep a new epoch's batches, and lose the file's news of them.
func TestALeaderEpochFileThatIsBehindCostsNoFlushedRecord(t *testing.T) {
	for written, end := range map[int]int64{1: 3, 2: 5} {
		r := newRig(t)
		r.store.SetLevel(epochsFormat)
		r.fill(3)
		r.ok(r.Flush())
		path := r.files(epochsFile)[0]
		old := r.content(path)
		r.BeginEpoch(1)
		r.fill(written)
		r.kill()
		r.ok(vfs.WriteAtomic(r.mem, path, old))
		r.open()
		expect(t, "end, and damage", []any{r.End(), r.verify()}, []any{end, nil})
	}
}

func TestTheLeaderEpochFileWaitsForTheClusterLevel(t *testing.T) {
	r := newRig(t)
	for level := range 2 {
		r.store.SetLevel(int16(1 + level))
		r.fill(1)
		expect(t, "files", len(r.files(epochsFile)), level)
	}
}

func FuzzLeaderEpochFile(f *testing.F) {
	stopped := stoppedLog(f)
	path := stopped.files(epochsFile)[0]
	body, _, err := frame.Decode(stopped.content(path), epochsKind)
	stopped.ok(err)
	stopped.ok(stopped.mem.Remove(stopped.files(segment.CheckpointSuffix)[1]))
	f.Add([]byte(body.Rest()))
	f.Fuzz(func(t *testing.T, body []byte) {
		r := &rig{t: t, mem: stopped.mem, opts: stopped.opts, cfg: stopped.cfg}
		r.onCopy(func(c *rig) { c.ok(vfs.WriteAtomic(c.mem, path, frame.Body(body).AppendFrame(nil, epochsKind))) }, func(c *rig) {
			if err := c.Verify(t.Context(), 0, math.MaxInt64, nil); c.End() != 18 && c.Damage() == nil {
				t.Fatalf("the log ends at %d, with error %v", c.End(), err)
			}
		})
	})
}

func TestWorkThatReadABatchBeforeItWasRepairedDoesNotBringTheDamageBack(t *testing.T) {
	for name, work := range map[string]func(*rig, Throttle) error{
		"a move":  func(r *rig, throttle Throttle) error { return r.store.Move(t.Context(), r.Log, "/b", throttle) },
		"a scrub": func(r *rig, throttle Throttle) error { return r.Verify(t.Context(), 0, r.End(), throttle) },
	} {
		inBubble(t, func(_ *testing.T, r *rig) {
			r.opts.Dirs = append(r.opts.Dirs, "/b")
			r.restart()
			r.configure(func(c *config.Topic) { c.SegmentBytes = 1 << 20 })
			r.fill(scanWindow/filled + 5)
			whole, damaged := r.bytes(), r.End()-2
			time.Sleep(justWritten)
			r.ok(r.mem.FlipBit(r.files(segment.LogSuffix)[0], 8*(damaged*filled+90)))
			r.ok(work(r, func(_ context.Context, n int) error {
				// The scrub has the batch in its window by now, and the move copies it before the last call.
				if name == "a move" && n >= scanWindow {
					return nil
				}
				if _, err := readAll(r.Log, 0, 1<<20); err != nil {
					done, err := r.Repair(whole[damaged*filled:])
					r.expectRepaired(done, err, whole, name)
				}
				return nil
			}))
			expect(t, "damage after "+name, r.verify(), nil)
		})
	}
}
