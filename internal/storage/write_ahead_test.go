package storage

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

// withWAL runs a test on a log whose first record is synced, and whose next three are only in the WAL.
func withWAL(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "/a", "/b")
		r.store.SetLevel(walFormat)
		r.configure(func(c *config.Topic) { c.SegmentBytes = 1 << 20 })
		r.store.RecordRun(1, nil)
		r.flushEach("k=0", "k=1", "k=2", "k=3")
		test(t, r)
	})
}

func (r *rig) flushEach(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		r.add(text)
		r.ok(r.Flush())
	}
}

// syncedDuring returns the names of the files that work syncs.
func (r *rig) syncedDuring(work func()) (names []string) {
	var mu sync.Mutex
	r.mem.SetHook(func(op vfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind == vfs.OpSync {
			names = append(names, filepath.Base(op.Path))
		}
		return nil
	})
	work()
	synctest.Wait()
	r.mem.SetHook(nil)
	return names
}

func TestOnlySmallFlushesGoToTheWAL(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		expect(t, "small", r.syncedDuring(func() { r.flushEach("k=4") }), []string{"wal.0"})
		expect(t, "large", r.syncedDuring(func() { r.flushEach(strings.Repeat("x", maxWALFlush)) }), []string{segment.FileName(0, segment.LogSuffix)})
		r.flushEach("k=6")
		want := r.bytes()
		r.losePower(0)
		expect(t, "bytes after a power loss", r.bytes(), want)
		expect(t, "complete", r.store.Dirs()[0].Intact, &Intact{BrokerEpoch: 1})
	})
}

func TestFlushesThatBeginTogetherShareOneWrite(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		first := r.Log
		r.add("k=4")
		r.flushAnotherLog()
		r.add("c")
		expect(t, "synced", r.syncedDuring(func() {
			a, began := first.BeginFlush()
			b, beganToo := r.BeginFlush()
			_, twice := r.BeginFlush()
			expect(t, "begun", []bool{began, beganToo, twice}, []bool{true, true, false})
			expect(t, "flushed before the write", first.Flushed(), 4)
			r.add("d") // It comes too late.
			expect(t, "ended", a.End() && b.End(), true)
		}), []string{"wal.0"})
		expect(t, "flushed", []int64{first.Flushed(), r.Flushed()}, []int64{5, 3})
		r.losePower(0)
		r.expectRecords("0:k=0 1:k=1 2:k=2 3:k=3 4:k=4")
	})
}

func TestABegunFlushThatFailsIsLeftToFlush(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		r.add("k=4")
		pending, began := r.BeginFlush()
		r.mem.SetHook(func(vfs.Op) error { return syscall.EIO })
		expect(t, "begun and ended", []bool{began, pending.End()}, []bool{true, false})
		r.mem.SetHook(nil)
		expectError(t, r.Flush(), kerr.KafkaStorageError)
		expect(t, "flushed", r.Flushed(), 4)
	})
}

func TestEachFullPieceIsWrittenBackOnce(t *testing.T) {
	d, seg := &dir{writeBacks: make(chan writeBack, 3)}, &logSegment{}
	for at := int64(0); at < 9*writeBackPiece; at += maxWALFlush - 1 {
		d.hintWriteBack(seg, at, at+maxWALFlush-1)
	}
	close(d.writeBacks)
	var pieces []int64
	for w := range d.writeBacks {
		pieces = append(pieces, w.offset)
	}
	expect(t, "as many as fit", pieces, []int64{0, writeBackPiece, 2 * writeBackPiece})
}

// The release before level 2 would not replay it, nor know an id file with a revision.
func TestLevelOneHasNoWAL(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.flushEach("k=0", "k=1", "k=2")
		_, err := r.TruncateTo(1, false)
		r.ok(err)
		expect(t, "WAL files", r.filesIn("/data", "wal.0"), nil)
		expect(t, "id files with no revision", len(r.files(fmt.Sprintf("%016x-0.id", r.logID))), 1)
	})
}

func TestACleanStopLeavesNoWAL(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		r.ok(r.store.Close(1))
		expect(t, "WAL files", r.filesIn("/a", "wal.0"), nil)
		r.losePower(0)
		r.expectRecords("0:k=0 1:k=1 2:k=2 3:k=3")
	})
}

func TestReplayBringsBackNothingThatWasRemoved(t *testing.T) {
	for name, tc := range map[string]struct {
		remove func(*rig)
		want   string
	}{
		"truncated": {func(r *rig) {
			_, err := r.TruncateTo(2, false)
			r.ok(err)
		}, "0:k=0 1:k=1 2:k=new"},
		"emptied": {func(r *rig) { r.ok(r.Reset(0)) }, "0:k=new"},
		"deleted and made again": {func(r *rig) {
			r.ok(r.store.Delete(r.Log))
			r.ok(r.create())
		}, "0:k=new"},
		"compacted": {func(r *rig) {
			r.makeCompacted()
			r.seal()
			_, err := r.Compact(context.Background(), Compaction{BufferBytes: 1 << 10})
			r.ok(err)
		}, "3:k=3 4:k=new"},
		"moved away and back, then truncated": {func(r *rig) {
			r.ok(r.store.Move(context.Background(), r.Log, "/b", nil))
			r.ok(r.store.Move(context.Background(), r.Log, "/a", nil))
			_, err := r.TruncateTo(1, false)
			r.ok(err)
		}, "0:k=0 1:k=new"},
	} {
		t.Run(name, func(t *testing.T) {
			withWAL(t, func(_ *testing.T, r *rig) {
				tc.remove(r)
				r.flushEach("k=new")
				r.losePower(0)
				r.expectRecords(tc.want)
			})
		})
	}
}

func TestALogThatIsSetAsideDoesWithoutTheWAL(t *testing.T) {
	withWAL(t, func(_ *testing.T, r *rig) {
		r.ok(r.store.SetOrphanAside(r.Log))
		r.losePower(0)
		r.ok(r.store.Delete(r.Log))
		r.ok(r.store.TakeBack(orders()))
		r.ok(r.create())
		r.expectRecords("0:k=0 1:k=1 2:k=2 3:k=3")
	})
}

func TestSegmentsAreSyncedBeforeTheWALIsUsedAgain(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		first := r.Log
		var err error
		r.Log, err = r.store.Create(Name{Topic: "other"}, r.cfg)
		r.ok(err)
		r.ok(r.store.Move(t.Context(), r.Log, first.Dir(), nil))
		r.flushEach("a")
		time.Sleep(40 * time.Second)
		r.flushEach("b")
		synctest.Wait()
		r.ok(r.mem.Remove("/a/wal.0"))
		r.ok(r.mem.SyncDir("/a"))
		r.losePower(0)
		r.expectRecords("0:k=0 1:k=1 2:k=2 3:k=3")
	})
}

func TestAFullDiskFlushesWithoutTheWAL(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		r.add(strings.Repeat("x", 100<<10))
		r.mem.SetCapacity(1)
		r.ok(r.Flush())
		r.losePower(0)
		expect(t, "end", r.End(), 5)
	})
}

func TestAFailedSyncOfTheWALTakesTheDirectoryOffline(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		r.add("k=4")
		r.mem.SetHook(func(op vfs.Op) error {
			if op.Kind == vfs.OpSync {
				r.mem.SetHook(nil)
				return syscall.EIO
			}
			return nil
		})
		expectError(t, r.Flush(), kerr.KafkaStorageError)
		expectError(t, r.Flush(), kerr.KafkaStorageError)
		expect(t, "flushed", r.Flushed(), 4)
		r.losePower(0)
		r.expectRecords("0:k=0 1:k=1 2:k=2 3:k=3")
	})
}

func TestADirectoryWithADamagedWALIsNotComplete(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		r.ok(r.mem.FlipBit("/a/wal.0", 8*(2*vfs.DirectAlignment+100)))
		r.losePower(0)
		r.expectRecords("0:k=0 1:k=1 2:k=2")
		expect(t, "complete", r.store.Dirs()[0].Intact, nil)
	})
}

func TestTheWALOutlivesAReplayThatHasNoRoom(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		r.mem.PowerLoss(0)
		r.store.Abandon()
		r.mem.SetCapacity(1)
		if err := r.tryOpen(); err == nil || !strings.Contains(err.Error(), "free 128 MiB") {
			t.Fatalf("got %v", err)
		}
		r.store.Abandon()
		r.mem.SetCapacity(1 << 30)
		r.open()
		r.expectRecords("0:k=0 1:k=1 2:k=2 3:k=3")
	})
}

// losePowerAndMoveByHand moves the log's folder from /a to /b before the node starts again.
func (r *rig) losePowerAndMoveByHand() {
	r.mem.PowerLoss(0)
	r.store.Abandon()
	r.ok(r.mem.Rename(filepath.Join("/a", orders().folder()), filepath.Join("/b", orders().folder())))
	r.ok(r.mem.SyncDir("/a"))
	r.ok(r.mem.SyncDir("/b"))
}

func TestReplayFollowsAFolderThatWasMovedByHand(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		r.losePowerAndMoveByHand()
		r.open()
		expect(t, "directory", r.Dir(), "/b")
		r.expectRecords("0:k=0 1:k=1 2:k=2 3:k=3")
	})
}

func TestReplayLeavesALogThatAnotherDirectoryHasUsed(t *testing.T) {
	withWAL(t, func(_ *testing.T, r *rig) {
		r.losePowerAndMoveByHand()
		r.opts.Dirs = []string{"/b"}
		r.open()
		r.flushEach("k=new")
		r.opts.Dirs = []string{"/a", "/b"}
		r.losePower(0)
		r.expectRecords("0:k=0 1:k=new")
	})
}

// With few descriptors, replay closes segments before it syncs them, and so reads its writes back.
func TestAGapInTheWALDoesNotFailTheDirectory(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		r.flushAnotherLog()
		r.ok(r.mem.FlipBit("/a/wal.0", 8*(vfs.DirectAlignment+100)))
		r.opts.MaxOpenFiles = 1
		r.losePower(0)
		r.ok(r.store.Dirs()[0].Err)
		expect(t, "end", r.End(), 2)
		expect(t, "complete", r.store.Dirs()[0].Intact, nil)
	})
}

func TestDamageThatTheWALCopiedDoesNotFailTheDirectory(t *testing.T) {
	withWAL(t, func(t *testing.T, r *rig) {
		r.add("k=4")
		r.ok(r.mem.FlipBit(r.files(segment.LogSuffix)[0], 8*(r.Size()-1)))
		r.ok(r.Flush())
		r.flushAnotherLog()
		r.opts.MaxOpenFiles = 1
		r.losePower(0)
		r.ok(r.store.Dirs()[0].Err)
		expect(t, "end", r.End(), 4)
		expect(t, "complete", r.store.Dirs()[0].Intact, nil)
	})
}

// flushAnotherLog gives the WAL a record of a second log in the same directory.
func (r *rig) flushAnotherLog() {
	dir := r.Dir()
	var err error
	r.Log, err = r.store.Create(Name{Topic: "other"}, r.cfg)
	r.ok(err)
	r.ok(r.store.Move(r.t.Context(), r.Log, dir, nil))
	r.flushEach("a", "b")
}
