package storage

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// filled is the size of a batch that fill writes.
const filled = 100

func (r *rig) shortenFile(path string, size int64) {
	r.t.Helper()
	f, err := r.mem.OpenFile(path, os.O_WRONLY)
	r.ok(err)
	r.ok(errors.Join(f.Truncate(size), f.Close()))
}

// onCopy runs a test on a copy of a stopped store's disk, after a change to it.
func (r *rig) onCopy(change func(*rig), test func(*rig)) {
	r.t.Helper()
	c := &rig{t: r.t, mem: r.mem.Clone(), opts: r.opts, cfg: r.cfg}
	change(c)
	c.open()
	defer func() { c.store.Abandon() }()
	test(c)
}

// expectKept runs an operation, which must set those bytes aside.
func (r *rig) expectKept(operation func() (string, error), want []byte) {
	r.t.Helper()
	aside, err := operation()
	r.ok(err)
	expect(r.t, "files kept aside", r.content(r.filesIn(aside, "")...), want)
}

func (r *rig) verify() error { return r.Verify(r.t.Context(), 0, math.MaxInt64, nil) }

func TestTornTailIsCutWhereverItEnds(t *testing.T) {
	r := newRig(t)
	r.fill(12)
	r.ok(r.Flush())
	r.fill(2)
	r.kill()
	last := r.files(segment.LogSuffix)[1]
	for size := int64(2 * filled); size < 4*filled; size++ {
		r.onCopy(func(c *rig) { c.shortenFile(last, size) }, func(c *rig) {
			c.ok(c.verify())
			c.fill(1)
			expect(t, "end", c.End(), 11+size/filled)
			expect(t, "file", len(c.content(last)), int(size/filled+1)*filled)
		})
	}
}

// A flipped bit anywhere in a cleanly stopped log is found, and costs no byte of its files.
// Salvage then loses one batch at most.
func TestEveryFlippedByteIsFound(t *testing.T) {
	r := newRig(t)
	r.fill(11)
	r.BeginEpoch(1)
	r.fill(2)
	r.ok(r.store.Close(7))
	files := r.files(segment.LogSuffix)
	for i, path := range files {
		for at := range int64(len(r.content(path))) {
			if i == 0 && at >= filled && at < 9*filled {
				continue
			}
			var before []byte
			r.onCopy(func(c *rig) {
				c.ok(c.mem.FlipBit(path, at*8+at%8))
				before = c.content(files...)
			}, func(c *rig) {
				d, found := errors.AsType[*Damage](c.verify())
				if !found || d.File != path || d.Position > at || !bytes.Equal(c.content(files...), before) {
					t.Fatalf("byte %d of %s: found %v", at, path, d)
				}
				_, err := c.Salvage()
				c.ok(errors.Join(err, c.verify()))
				if left := describe(t, c.bytes()); len(left) < 12 || c.End() != 13 {
					t.Fatalf("byte %d of %s: salvage left %v and the end %d", at, path, left, c.End())
				}
			})
		}
	}
}

// Wherever a read starts in a damaged log, it is refused or gets what was written there.
func TestReadsBeyondDamageAreRightOrRefused(t *testing.T) {
	for _, sparse := range []bool{false, true} {
		r := newRig(t)
		r.fill(10)
		if sparse {
			r.ok(r.raiseGapsEnd(10))
		}
		whole, path := r.bytes(), r.files(segment.LogSuffix)[0]
		r.ok(r.store.Close(7))
		for bit := int64(8 * 2 * filled); bit < 8*(2*filled+batch.HeaderSize+1); bit++ {
			r.onCopy(func(c *rig) { c.ok(c.mem.FlipBit(path, bit)) }, func(c *rig) {
				d, _ := errors.AsType[*Damage](c.verify())
				for from := d.Offset + 1; from < 10; from++ {
					data, err := readAll(c.Log, from, 1<<20)
					if err == nil && !bytes.Equal(data, whole[from*filled:]) || err != nil && from >= 4 && !d.anywhere {
						t.Fatalf("sparse %v, bit %d: a read from offset %d got %d bytes and error %v", sparse, bit, from, len(data), err)
					}
				}
			})
		}
	}
}

// Nothing says that these records were flushed, but no crash leaves intact batches after a bad one.
func TestDamageInTheMiddleIsNotTakenForATornTail(t *testing.T) {
	r := newRig(t)
	r.fill(5)
	r.kill()
	path := r.files(segment.LogSuffix)[0]
	for at := int64(filled); at < 2*filled; at++ {
		r.onCopy(func(c *rig) { c.ok(c.mem.FlipBit(path, at*8+at%8)) }, func(c *rig) {
			if d := c.Damage(); d == nil || !d.Blocking || d.Offset > 2 || len(c.content(path)) != 5*filled {
				t.Fatalf("byte %d: found %v, and the log ends at %d", at, d, c.End())
			}
		})
	}
}

// The next batch gives a raised epoch away, and must not be taken for the bad one, or for a torn tail.
func TestARaisedEpochIsNotBelieved(t *testing.T) {
	r := newRig(t)
	r.fill(5)
	r.kill()
	path := r.files(segment.LogSuffix)[0]
	const epochAt, epochSize = 12, 4
	for offset := range int64(4) {
		for bit := range int64(8 * epochSize) {
			r.onCopy(func(c *rig) { c.ok(c.mem.FlipBit(path, 8*(offset*filled+epochAt)+bit)) }, func(c *rig) {
				if d := c.Damage(); d == nil || d.Offset != offset || c.LastEpoch() > 0 || len(c.content(path)) != 5*filled {
					t.Fatalf("bit %d of batch %d: found %v, and the log ends at %d in epoch %d", bit, offset, d, c.End(), c.LastEpoch())
				}
			})
		}
	}
}

func TestARaisedEpochAtTheEndOfASegmentIsNotBelieved(t *testing.T) {
	r := newRig(t)
	r.flushLock.Lock() // No checkpoint is written.
	r.fill(15)
	r.mem.Crash()
	r.flushLock.Unlock()
	r.store.Abandon()
	r.ok(r.mem.FlipBit(r.files(segment.LogSuffix)[0], 8*(9*filled+15)))
	r.open()
	if d := r.Damage(); d == nil || d.Offset != 9 || r.LastEpoch() > 0 {
		t.Fatalf("found %v, and the log ends at %d in epoch %d", d, r.End(), r.LastEpoch())
	}
}

// compactedCopy is a follower that has copied batches with gaps, and then three without.
func compactedCopy(t *testing.T) (r *rig, offsets []int64, batches []batch.Batch) {
	r, offsets = newRig(t), []int64{4, 5, 9, 70, 71, 72, 73}
	for _, offset := range offsets {
		b := records(nil, now(), "k=v")
		b.SetBaseOffset(offset)
		b.SetLeaderEpoch(0)
		batches = append(batches, b)
		_, err := r.AppendFollower(b, 0, 71)
		r.ok(err)
	}
	return r, offsets, batches
}

// killBare kills the store, and leaves recovery nothing but the batches to go by.
func (r *rig) killBare() {
	r.kill()
	for _, path := range append(r.files(segment.CheckpointSuffix), r.files(epochsFile)...) {
		r.ok(r.mem.Remove(path))
	}
}

// raisedOffsets calls test for each flip that raises a batch's offset into or beyond the next batch's.
func raisedOffsets(offsets []int64, test func(i int, bit int64)) {
	for i, offset := range offsets {
		for bit := range int64(63) {
			if raised := offset ^ 1<<bit; raised > offset && (i+1 == len(offsets) || raised >= offsets[i+1]) {
				test(i, bit)
			}
		}
	}
}

// A log that believed it would seem the longest, be elected, and lack all that came after.
func TestARaisedOffsetIsNotTakenForAGap(t *testing.T) {
	r, offsets, batches := compactedCopy(t)
	r.killBare()
	path, size := r.files(segment.LogSuffix)[0], int64(len(batches[0]))
	raisedOffsets(offsets, func(i int, bit int64) {
		r.onCopy(func(c *rig) { c.ok(c.mem.FlipBit(path, 8*(int64(i)*size+7-bit/8)+bit%8)) }, func(c *rig) {
			if last := i+1 == len(offsets); c.End() > offsets[i] || !last && c.Damage() == nil {
				t.Fatalf("bit %d of offset %d: found %v, and the log ends at %d", bit, offsets[i], c.Damage(), c.End())
			}
			_, err := c.Salvage()
			c.ok(err)
			if kept := len(split(t, c.bytes())); kept != len(offsets)-1 || c.End() > 74 {
				t.Fatalf("bit %d of offset %d: salvage kept %d batches, up to offset %d", bit, offsets[i], kept, c.End())
			}
		})
	})
}

func TestGapsThatWereCutExcuseNoRaisedOffset(t *testing.T) {
	r, _, batches := compactedCopy(t)
	_, err := r.TruncateTo(6, false)
	r.ok(err)
	r.killBare()
	r.ok(r.mem.FlipBit(r.files(segment.LogSuffix)[0], 8*int64(len(batches[0])+7)+6)) // 5 becomes 69.
	r.open()
	expect(t, "end, that of the gaps, and damage", []any{r.End(), r.GapsEnd(), r.Damage() != nil}, []any{5, 6, true})
}

func TestARaisedOffsetIsNotCopied(t *testing.T) {
	leader, offsets, batches := compactedCopy(t)
	raisedOffsets(offsets, func(i int, bit int64) {
		for n := i + 1; n <= len(batches); n++ {
			data := slices.Concat(batches[:n]...)
			data[i*len(batches[0]):].SetBaseOffset(offsets[i] ^ 1<<bit)
			_, _, err := checkReplicated(data, segment.StepAt(0, 0), 0, min(leader.GapsEnd(), offsets[n-1]+1))
			expectError(t, err, kerr.CorruptMessage)
		}
		follower, data := newRig(t), slices.Concat(batches...)
		data[i*len(batches[0]):].SetBaseOffset(offsets[i] ^ 1<<bit)
		if _, err := follower.AppendFollower(data, 0, leader.GapsEnd()); err == nil || follower.End() > offsets[i] {
			t.Fatalf("bit %d of offset %d: got error %v, and the log ends at %d", bit, offsets[i], err, follower.End())
		}
	})
}

// A follower that doubts a batch asks the leader to verify just that one.
func TestVerifyFindsARaisedOffsetAmongGaps(t *testing.T) {
	r, _, _ := compactedCopy(t)
	r.ok(r.mem.FlipBit(r.files(segment.LogSuffix)[0], 8*7+3)) // 4 becomes 12.
	if _, ok := errors.AsType[*Damage](r.Verify(t.Context(), 0, 1, nil)); !ok {
		t.Error("no damage was found")
	}
}

// Only the digest knows, and a rewritten segment would have a new one.
func TestCompactionDoesNotHideAnOffsetThatMovedWithinAGap(t *testing.T) {
	r, _, batches := compactedCopy(t)
	r.makeCompacted()
	r.seal()
	r.ok(r.mem.FlipBit(r.files(segment.LogSuffix)[0], 8*int64(2*len(batches[0])+7))) // 9 becomes 8.
	if done, _ := r.Compact(t.Context(), Compaction{BufferBytes: 1 << 20}); done || r.Damage() == nil {
		t.Errorf("compacted: %v, and found %v", done, r.Damage())
	}
}

func TestMissingFlushedRecordsAreDamage(t *testing.T) {
	r := newRig(t)
	r.fill(35)
	r.ok(r.store.Close(7))
	files := r.files(segment.LogSuffix)
	for name, change := range map[string]func(*rig){
		"the end of the last file": func(c *rig) { c.shortenFile(files[3], 2*filled) },
		"the last file":            func(c *rig) { c.ok(c.mem.Remove(files[3])) },
		"a file in the middle":     func(c *rig) { c.ok(c.mem.Remove(files[1])) },
		"the end of that file":     func(c *rig) { c.shortenFile(files[1], 150) },
	} {
		r.onCopy(change, func(c *rig) {
			expect(t, "clean epoch without "+name, c.store.CleanEpoch(), -1)
			for range 2 {
				_, err := c.AppendLeader(records(nil, now(), "x"), Write{})
				if _, refused := errors.AsType[*Damage](err); !refused {
					t.Fatalf("without %s, an append gives %v", name, err)
				}
				c.restart()
			}
			_, err := c.Salvage()
			c.ok(err)
			expect(t, "the next offset after salvaging "+name, c.add("x").Base, 35)
		})
	}
}

func TestOnlyCopyKeepsItsDamageUntilItIsSalvaged(t *testing.T) {
	r := newRig(t)
	r.fill(35)
	r.commit()
	whole := describe(t, r.bytes())
	path := r.files(segment.LogSuffix)[1]
	r.ok(r.mem.FlipBit(path, 8*(3*filled+80)))
	damaged := r.content(path)
	d, _ := errors.AsType[*Damage](r.verify())
	expect(t, "damaged offset", d.Offset, 13)

	data, err := readAll(r.Log, 0, 1<<20)
	expectError(t, err, d)
	expect(t, "records before the damage", describe(t, data), whole[:13])
	data, err = readAll(r.Log, 14, 1<<20)
	r.ok(err)
	expect(t, "records after it", describe(t, data), whole[14:])
	r.cfg.RetentionBytes = 0
	r.retain()
	expect(t, "start", r.Start(), 10)

	r.crashEverywhere(func() { r.expectKept(r.Salvage, damaged) }, func(c *rig) {
		_ = c.verify()
		_, err := c.Salvage()
		c.ok(errors.Join(err, c.verify()))
		expect(t, "records", describe(t, c.bytes()), slices.Concat(whole[10:13], whole[14:]))
	})
}

func TestDamagedReplicaSetsFilesAsideAndCopiesThemAgain(t *testing.T) {
	r := newRig(t)
	r.fill(35)
	r.commit()
	r.restart()
	whole := r.bytes()
	r.ok(r.mem.FlipBit(r.files(segment.LogSuffix)[1], 8*(3*filled+80)))
	damaged := r.content(r.files(segment.LogSuffix)[1:]...)
	_ = r.verify()
	r.crashEverywhere(func() { r.expectKept(r.SetAside, damaged) }, func(c *rig) {
		_ = c.verify()
		_, err := c.SetAside()
		c.ok(err)
		_, err = c.AppendFollower(whole[c.End()*filled:], 0, 0)
		c.ok(errors.Join(err, c.verify()))
		expect(t, "bytes", c.bytes(), whole)
	})
}

// crashEverywhere runs an operation, and then a test on what a crash or a power loss
// before each of its changes would have left, and on its outcome.
func (r *rig) crashEverywhere(do func(), test func(*rig)) {
	r.t.Helper()
	r.ok(r.Flush())
	disks := make(chan *vfs.Mem, 1000)
	r.mem.SetHook(func(op vfs.Op) error {
		if op.Kind.Mutates() {
			disks <- r.mem.Clone()
		}
		return nil
	})
	do()
	r.mem.SetHook(nil)
	for i := range len(disks) {
		stopped := &rig{t: r.t, mem: <-disks, opts: r.opts, cfg: r.cfg}
		stopped.onCopy(func(*rig) {}, test)
		stopped.onCopy(func(c *rig) { c.mem.PowerLoss(uint64(i)) }, test)
	}
	test(r)
}

func TestDamagedCheckpointsAndOffsetsCostNoRecord(t *testing.T) {
	r := newRig(t)
	for i := range int32(12) {
		r.inTxn(1, i, fmt.Sprint(i))
		r.endTxn(1, i%2 == 0)
	}
	state := func(r *rig) []any {
		aborted, err := r.Aborted(0, r.End())
		r.ok(errors.Join(err, r.verify()))
		return []any{aborted, r.Producers(), r.Epochs(), r.bytes()}
	}
	want := state(r)
	r.ok(r.store.Close(7))
	for _, path := range append(r.files(segment.CheckpointSuffix), "/data/"+offsetsFileName, "/data/"+cleanStopFile) {
		size := int64(len(r.content(path)))
		for _, change := range []func(*rig){
			func(c *rig) { c.ok(c.mem.Remove(path)) },
			func(c *rig) { c.shortenFile(path, size/2) },
			func(c *rig) { c.ok(c.mem.FlipBit(path, 8*10)) },
			func(c *rig) { c.ok(c.mem.FlipBit(path, 8*(size-6))) },
		} {
			r.onCopy(change, func(c *rig) { expect(t, "state after harm to "+path, state(c), want) })
		}
	}
}

// The follower copied the batch before it was damaged, and the leader's search now stops there.
func TestARaisedOffsetIsNotCopiedASecondTime(t *testing.T) {
	leader, _, batches := compactedCopy(t)
	follower := newRig(t)
	_, err := follower.AppendFollower(slices.Concat(batches[:2]...), 0, leader.GapsEnd())
	follower.ok(err)
	batches[0].SetBaseOffset(4 ^ 64)
	_, err = follower.AppendFollower(slices.Concat(batches...), 0, leader.GapsEnd())
	expectError(t, err, kerr.CorruptMessage)
	expect(t, "end, and that of the gaps", []int64{follower.End(), follower.GapsEnd()}, []int64{6, 5})
}

// A follower that is sent one batch has no next one to doubt it by.
func TestARaisedOffsetIsNotReadAlone(t *testing.T) {
	r, _, _ := compactedCopy(t)
	r.restart()
	r.ok(r.mem.FlipBit(r.files(segment.LogSuffix)[0], 8*7+6)) // 4 becomes 68.
	s, err := r.Read(0, math.MaxInt64, 1, true)
	s.Release()
	if d, ok := errors.AsType[*Damage](err); !ok || d.Offset != 0 {
		t.Errorf("read up to offset %d, with error %v", s.Next, err)
	}
}

func TestGapsOutlastACrashAndThenAPowerLoss(t *testing.T) {
	_, _, batches := compactedCopy(t)
	for seed := range uint64(64) {
		r := newRig(t)
		r.fill(1)
		r.restart()
		// The crash comes after raiseGapsEnd made the file, and before it synced the name.
		r.ok(vfs.WriteFile(r.opts.FS, gapsPath(r.folder(), 71), nil, false))
		r.crash()
		_, err := r.AppendFollower(slices.Concat(batches...), 0, 71)
		r.ok(err)
		if r.losePower(seed); r.Damage() != nil {
			t.Fatalf("seed %d: %v", seed, r.Damage())
		}
	}
}

// A power loss can blank the high bytes of an offset, which then contradicts the gap before it.
func TestATornOffsetAfterAGapCostsNoFlushedBytes(t *testing.T) {
	r, b := newRig(t), records(nil, now(), "k=v")
	b.SetBaseOffset(300)
	b.SetLeaderEpoch(0)
	_, err := r.AppendFollower(b, 0, 301)
	r.ok(err)
	r.ok(r.Flush())
	r.fill(1)
	r.kill()
	path := r.files(segment.LogSuffix)[0]
	r.ok(r.mem.FlipBit(path, 8*int64(len(b)+6))) // 301 becomes 45.
	r.open()
	if r.End() > 301 || r.End() < 301 && r.Damage() == nil || !bytes.HasPrefix(r.content(path), b) {
		t.Errorf("found %v, the log ends at %d, and its file has %d bytes", r.Damage(), r.End(), len(r.content(path)))
	}
}

// Only a power loss leaves a blank sector, so without one the zeros are a record's own.
func TestDamageToALastBatchThatHoldsZerosIsNotTakenForATornTail(t *testing.T) {
	r := newRig(t)
	r.store.RecordRun(7, nil)
	r.add(string(make([]byte, 2000)))
	r.ok(r.Flush())
	whole := r.bytes()
	r.kill()
	r.onCopy(func(c *rig) { c.flipIn(0, 1500, 0) }, func(c *rig) {
		done, err := c.Repair(whole)
		c.expectRepaired(done, err, whole, "after a kill")
	})
}
