package vfs

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestCrashKeepsWritesAndEndsTheProcess(t *testing.T) {
	m := NewMem()
	old := m.Mount()
	f := create(t, old, "a", "written")
	_, err := old.Lock("lock")
	check(t, err)
	m.Crash()
	if _, err := f.WriteAt([]byte("late"), 0); !errors.Is(err, ErrCrashed) {
		t.Errorf("an old handle: %v", err)
	}
	if err := old.Remove("a"); !errors.Is(err, ErrCrashed) {
		t.Errorf("an old mount: %v", err)
	}
	_, err = m.Mount().Lock("lock")
	check(t, err)
	if got := content(t, m, "a"); got != "written" {
		t.Errorf("after the crash: %q", got)
	}
	m.PowerLoss(0)
	if got := content(t, m, "a"); got != "missing" {
		t.Errorf("a crash made %q durable", got)
	}
}

func TestPowerLossKeepsWhatWasSyncedAndVariesTheRest(t *testing.T) {
	m := NewMem()
	synced, tail := strings.Repeat("s", 700), strings.Repeat("u", 3000)
	f := create(t, m, "a", synced)
	check(t, f.Sync())
	check(t, m.SyncDir("/"))
	_, err := f.WriteAt([]byte(tail), int64(len(synced)))
	check(t, err)
	check(t, create(t, m, "unnamed", "x").Sync())

	seen := map[string]bool{}
	for seed := range uint64(100) {
		c, again := m.Clone(), m.Clone()
		c.PowerLoss(seed)
		again.PowerLoss(seed)
		if dump(t, c, "/") != dump(t, again, "/") {
			t.Fatalf("seed %d gave two outcomes", seed)
		}
		switch rest, ok := strings.CutPrefix(content(t, c, "a"), synced); {
		case !ok:
			t.Fatalf("seed %d lost synced bytes", seed)
		case rest == "":
			seen["none"] = true
		case rest == tail:
			seen["all"] = true
		case strings.Contains(rest, "\x00u"):
			seen["hole"] = true
		case strings.HasPrefix(tail, rest):
			seen["prefix"] = true
		}
		seen[content(t, c, "unnamed")] = true
	}
	for _, outcome := range []string{"none", "all", "hole", "prefix", "missing", "x"} {
		if !seen[outcome] {
			t.Errorf("no seed gave the outcome %q", outcome)
		}
	}
}

func TestPowerLossUndoesAnUnsyncedOverwriteAndTruncation(t *testing.T) {
	m := NewMem()
	check(t, WriteAtomic(m, "a", []byte("original")))
	f := create(t, m, "a", "XX")
	check(t, f.Truncate(4))
	m.PowerLoss(0)
	if got := content(t, m, "a"); got != "original" {
		t.Errorf("got %q", got)
	}
}

func TestWriteAtomicSurvivesPowerLossAtEveryStep(t *testing.T) {
	m := NewMem()
	check(t, WriteAtomic(m, "a", []byte("old")))
	outcomes := func() map[string]bool {
		seen := map[string]bool{}
		for seed := range uint64(40) {
			c := m.Clone()
			c.PowerLoss(seed)
			seen[content(t, c, "a")] = true
		}
		return seen
	}
	m.SetHook(func(op Op) error {
		for got := range outcomes() {
			if got != "old" && got != "newer" {
				t.Errorf("before %v: %q", op, got)
			}
		}
		return nil
	})
	check(t, WriteAtomic(m, "a", []byte("newer")))
	if got := outcomes(); len(got) != 1 || !got["newer"] {
		t.Errorf("afterwards: %v", got)
	}
}

func TestRenamesNeverLoseOrDoubleAFile(t *testing.T) {
	m := NewMem()
	check(t, MkdirDurable(m, "/x"))
	check(t, MkdirDurable(m, "/y"))
	check(t, WriteAtomic(m, "/x/a", []byte("data")))
	check(t, m.Rename("/x/a", "/x/b"))
	check(t, m.Rename("/x/b", "/y/c"))
	create(t, m, "/x/a", "")
	for seed := range uint64(100) {
		c := m.Clone()
		if seed%2 == 1 {
			check(t, c.SyncDir("/y"))
		}
		c.PowerLoss(seed)
		got := dump(t, c, "/")
		if strings.Count(got, "data") != 1 || seed%2 == 1 && content(t, c, "/y/c") != "data" {
			t.Fatalf("seed %d: %s", seed, got)
		}
	}
}

func TestFullDiskWritesWhatFitsAndRecovers(t *testing.T) {
	m := NewMem()
	m.SetCapacity(10)
	create(t, m, "old", "1234")
	f := create(t, m, "a", "")
	if n, err := f.WriteAt([]byte("abcdefgh"), 0); n != 6 || !IsFull(err) {
		t.Errorf("wrote %d, %v", n, err)
	}
	check(t, m.Remove("old"))
	if u, _ := m.Usage("/"); u != (Usage{Total: 10, Free: 4}) {
		t.Errorf("usage %+v", u)
	}
	m.Wipe()
	if u, _ := m.Usage("/"); u.Free != 10 || dump(t, m, "/") != "" {
		t.Errorf("after a wipe: %+v, %s", u, dump(t, m, "/"))
	}
}

func TestFlippedBitIsOnTheDisk(t *testing.T) {
	m := NewMem()
	check(t, WriteAtomic(m, "a", []byte("aa")))
	check(t, m.FlipBit("a", 9))
	m.PowerLoss(0)
	if got := content(t, m, "a"); got != "ac" || m.FlipBit("a", 16) == nil {
		t.Errorf("got %q", got)
	}
}

func TestHookDelaysOnlyItsOwnOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMem()
		slow := create(t, m, "slow", "")
		m.SetHook(func(op Op) error {
			if op.Path == "slow" {
				time.Sleep(time.Minute)
			}
			if op.Kind == OpSync {
				return syscall.EIO
			}
			return nil
		})
		done := make(chan error)
		go func() {
			_, err := slow.WriteAt([]byte("x"), 0)
			done <- err
		}()
		synctest.Wait()
		start := time.Now()
		if err := create(t, m, "fast", "x").Sync(); !errors.Is(err, syscall.EIO) || time.Since(start) != 0 {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
		m.Crash()
		if err := <-done; !errors.Is(err, ErrCrashed) {
			t.Errorf("a write in flight during a crash: %v", err)
		}
		m.SetHook(nil)
		if _, err := m.OpenFile("slow", os.O_RDONLY); err != nil || content(t, m, "slow") != "" {
			t.Errorf("the write happened, or %v", err)
		}
	})
}
