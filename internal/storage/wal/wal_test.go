package wal

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

const dir = "/"

func newWAL(fsys vfs.FS, dir string, blocks int) *WAL[int] {
	return New[int](Options{
		FS: fsys, Dir: dir, FileBytes: blocks * blockSize,
		TakeSpace: func(int64) bool { return true }, OnSealed: func() {}, OnSync: func(time.Duration) {},
	})
}

// record returns the n-th record, which takes one or two blocks.
func record(n int) Record {
	return Record{Folder: "orders-0", LogID: 7, Revision: 1, Segment: 100, Position: int64(n), Data: bytes.Repeat([]byte{byte(n)}, 1+n*1700%6000)}
}

func put(w *WAL[int], numbers ...int) error {
	for _, n := range numbers {
		ticket, err := w.Add(record(n), n)
		if err == nil {
			err = w.Await(ticket)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func reclaim(w *WAL[int]) (owners []int, err error) {
	err = w.Reclaim(func(all []int) error {
		owners = append(owners, all...)
		return nil
	})
	slices.Sort(owners)
	return owners, err
}

func ok(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// replayed returns the numbers of the records on a disk, each of which must be as it was written.
func replayed(t testing.TB, fsys vfs.FS, dir string) (numbers []int, damaged bool) {
	t.Helper()
	damaged, err := Replay(fsys, dir, func(r Record) error {
		if numbers = append(numbers, int(r.Position)); fmt.Sprint(r) != fmt.Sprint(record(int(r.Position))) {
			return fmt.Errorf("record %d has changed", r.Position)
		}
		return nil
	})
	ok(t, err)
	slices.Sort(numbers)
	return numbers, damaged
}

func TestRecordsComeBackFromTheRealDisk(t *testing.T) {
	dir := t.TempDir()
	w := newWAL(vfs.OS(), dir, 64)
	ok(t, put(w, 1, 2, 3, 4))
	w.Close()
	if got, damaged := replayed(t, vfs.OS(), dir); damaged || !slices.Equal(got, []int{1, 2, 3, 4}) {
		t.Errorf("got %v, damaged %v", got, damaged)
	}
	ok(t, Remove(vfs.OS(), dir))
	if got, _ := replayed(t, vfs.OS(), dir); len(got) > 0 {
		t.Errorf("%v outlived Remove", got)
	}
}

func TestRecordsThatArriveDuringAWriteShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := vfs.NewMem()
		var syncs atomic.Int32
		mem.SetHook(func(op vfs.Op) error {
			if op.Kind == vfs.OpSync {
				syncs.Add(1)
				time.Sleep(time.Second)
			}
			return nil
		})
		w := newWAL(mem, dir, 1024)
		var callers sync.WaitGroup
		for n := range 50 {
			callers.Go(func() {
				if err := put(w, n); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		mem.PowerLoss(0)
		if got, _ := replayed(t, mem, dir); len(got) != 50 || syncs.Load() != 2 {
			t.Errorf("%d records took %d syncs", len(got), syncs.Load())
		}
	})
}

func TestAFileIsUsedAgainOnlyAfterItsOwnersHaveSynced(t *testing.T) {
	mem := vfs.NewMem()
	w := newWAL(mem, dir, 2)
	ok(t, put(w, 0, 1, 4, 8))
	if err := put(w, 11); !errors.Is(err, ErrRefused) {
		t.Fatalf("with both files full: %v", err)
	}
	if err := w.Reclaim(func([]int) error { return syscall.EMFILE }); err == nil || !errors.Is(put(w, 11), ErrRefused) {
		t.Fatalf("a failed Reclaim gave %v, or freed a file", err)
	}
	owners, err := reclaim(w)
	ok(t, errors.Join(err, put(w, 11)))
	if got, damaged := replayed(t, mem, dir); damaged || !slices.Equal(owners, []int{0, 1, 4, 8}) || !slices.Equal(got, []int{11}) {
		t.Errorf("synced %v, and left %v, damaged %v", owners, got, damaged)
	}
}

// Power fails during every write, also over the sectors of a file's earlier use.
func TestATornWriteLosesNoEarlierOneAndIsNoDamage(t *testing.T) {
	mem := vfs.NewMem()
	var needed []int
	mem.SetHook(func(op vfs.Op) error {
		for seed := uint64(0); op.Kind == vfs.OpSync && seed < 12; seed++ {
			disk := mem.Clone()
			disk.PowerLoss(seed * uint64(1+len(needed)))
			got, damaged := replayed(t, disk, dir)
			if damaged || slices.ContainsFunc(needed, func(n int) bool { return !slices.Contains(got, n) }) {
				t.Fatalf("seed %d left %v of %v, damaged %v", seed, got, needed, damaged)
			}
		}
		return nil
	})
	w := newWAL(mem, dir, 7)
	for n := range 24 {
		ok(t, put(w, n))
		needed = append(needed, n)
		ok(t, w.Reclaim(func(owners []int) error {
			needed = slices.DeleteFunc(needed, func(n int) bool { return slices.Contains(owners, n) })
			return nil
		}))
	}
}

func TestDamageIsReportedWhereverItIs(t *testing.T) {
	mem := vfs.NewMem()
	ok(t, put(newWAL(mem, dir, 3), 0, 1, 2))
	path := paths(dir)[0]
	for at := int64(0); at < 3*blockSize; at += 173 {
		disk := mem.Clone()
		ok(t, disk.FlipBit(path, 8*at+at%8))
		if got, damaged := replayed(t, disk, dir); !damaged || len(got) != 2 {
			t.Fatalf("a flip in byte %d left %v, damaged %v", at, got, damaged)
		}
	}
	data, err := vfs.ReadFile(mem, path)
	ok(t, err)
	clear(data[blockSize : 2*blockSize])
	ok(t, vfs.WriteFile(mem, path, data, true))
	if got, damaged := replayed(t, mem, dir); !damaged || !slices.Equal(got, []int{0, 2}) {
		t.Errorf("a lost write left %v, damaged %v", got, damaged)
	}
}

func TestAFullDiskOnlyRefuses(t *testing.T) {
	mem := vfs.NewMem()
	w := newWAL(mem, dir, 64)
	ok(t, put(w, 1))
	mem.SetCapacity(blockSize + 2*sectorSize)
	if err := put(w, 2); !errors.Is(err, ErrRefused) {
		t.Fatalf("got %v", err)
	}
	mem.SetCapacity(1 << 20)
	ok(t, put(w, 3))
	if got, damaged := replayed(t, mem, dir); damaged || !slices.Equal(got, []int{1, 3}) {
		t.Errorf("got %v, damaged %v", got, damaged)
	}
}

func TestNothingIsTakenAfterAFailedSync(t *testing.T) {
	mem := vfs.NewMem()
	w := newWAL(mem, dir, 64)
	mem.SetHook(func(op vfs.Op) error {
		if op.Kind != vfs.OpSync {
			return nil
		}
		mem.SetHook(nil)
		return syscall.ENOSPC
	})
	for n := range 2 {
		if err := put(w, n); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("record %d got %v", n, err)
		}
	}
}

// FuzzReplay reads any bytes as a file, and as the payload of an intact write.
func FuzzReplay(f *testing.F) {
	mem := vfs.NewMem()
	ok(f, put(newWAL(mem, dir, 2), 0, 1))
	file, err := vfs.ReadFile(mem, paths(dir)[0])
	ok(f, err)
	first := record(0)
	f.Add(file, append(first.appendHeader(nil), first.Data...))
	f.Add([]byte{}, []byte{0xff, 0xff})
	f.Fuzz(func(t *testing.T, file, payload []byte) {
		var write sectors
		write.add(payload)
		write.finish(1)
		mem, total := vfs.NewMem(), 0
		ok(t, errors.Join(vfs.WriteFile(mem, paths(dir)[0], file, false), vfs.WriteFile(mem, paths(dir)[1], write, false)))
		_, err := Replay(mem, dir, func(r Record) error {
			if total += len(r.Data); r.Folder == "" || r.Position < 0 || total > len(file)+len(write) {
				return fmt.Errorf("an impossible record: %+v", r)
			}
			return nil
		})
		ok(t, err)
	})
}
