package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-log/tidemark/internal/testkit/testutil"
)

func TestMain(m *testing.M) { testutil.SeededMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t testing.TB, fsys FS, name, content string) File {
	t.Helper()
	f, err := fsys.OpenFile(name, os.O_RDWR|os.O_CREATE)
	check(t, err)
	_, err = f.WriteAt([]byte(content), 0)
	check(t, err)
	return f
}

// content returns a file's bytes, or "missing".
func content(t testing.TB, fsys FS, name string) string {
	t.Helper()
	data, err := ReadFile(fsys, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "missing"
	}
	check(t, err)
	return string(data)
}

func forBoth(t *testing.T, test func(t *testing.T, fsys FS, dir string)) {
	t.Run("os", func(t *testing.T) { test(t, OS(), t.TempDir()) })
	t.Run("mem", func(t *testing.T) { test(t, NewMem(), "/") })
}

func TestLockExcludesUntilClosed(t *testing.T) {
	forBoth(t, func(t *testing.T, fsys FS, dir string) {
		name := filepath.Join(dir, ".lock")
		held, err := fsys.Lock(name)
		check(t, err)
		if _, err := fsys.Lock(name); !errors.Is(err, ErrLocked) {
			t.Fatalf("second lock: %v", err)
		}
		check(t, held.Close())
		held, err = fsys.Lock(name)
		check(t, err)
		check(t, held.Close())
	})
}

func TestOpenFileOutlivesItsNameButNotClose(t *testing.T) {
	forBoth(t, func(t *testing.T, fsys FS, dir string) {
		name := filepath.Join(dir, "a")
		f := create(t, fsys, name, "hello")
		check(t, fsys.Remove(name))
		got, err := Span{File: f, Offset: 1, Length: 3}.AppendTo([]byte("b"))
		if err != nil || string(got) != "bell" {
			t.Errorf("got %q, %v", got, err)
		}
		if _, err := (Span{File: f, Offset: 3, Length: 3}).AppendTo(nil); !errors.Is(err, io.EOF) {
			t.Errorf("a span past the end: %v", err)
		}
		check(t, f.Sync())
		check(t, f.Close())
		if _, err := f.WriteAt([]byte("x"), 0); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("write after close: %v", err)
		}
		if f.Sync() == nil {
			t.Error("sync succeeded after close")
		}
	})
}

func TestDurableDirectoryHasUsage(t *testing.T) {
	forBoth(t, func(t *testing.T, fsys FS, dir string) {
		dir = filepath.Join(dir, "a", "b")
		check(t, MkdirDurable(fsys, dir))
		if m, ok := fsys.(*Mem); ok {
			m.PowerLoss(0)
		}
		if u, err := fsys.Usage(dir); err != nil || u.Total <= 0 || u.Free > u.Total {
			t.Errorf("got %+v, %v", u, err)
		}
	})
}

// TestMemBehavesAsTheOperatingSystemDoes runs the same random operations on both.
func TestMemBehavesAsTheOperatingSystemDoes(t *testing.T) {
	parent := t.TempDir()
	names := rapid.SampledFrom([]string{"a", "b", "d", "d/a", "d/e", "d/e/a"})
	rapid.Check(t, func(rt *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		check(t, err)
		mem := NewMem()
		check(t, mem.MkdirAll(dir))
		for range 30 {
			a, b := filepath.Join(dir, names.Draw(rt, "a")), filepath.Join(dir, names.Draw(rt, "b"))
			op, n := rapid.IntRange(0, 9).Draw(rt, "op"), rapid.Int64Range(0, 9).Draw(rt, "n")
			want, got := perform(OS(), op, a, b, n), perform(mem, op, a, b, n)
			if (want == nil) != (got == nil) || errors.Is(want, fs.ErrNotExist) != errors.Is(got, fs.ErrNotExist) {
				rt.Fatalf("got %v, want %v", got, want)
			}
			if want, got := dump(t, OS(), dir), dump(t, mem, dir); got != want {
				rt.Fatalf("got %s, want %s", got, want)
			}
		}
	})
}

func perform(fsys FS, op int, a, b string, n int64) error {
	switch op {
	case 0:
		return fsys.MkdirAll(a)
	case 1:
		return fsys.Remove(a)
	case 2:
		return fsys.RemoveAll(a)
	case 3:
		return fsys.Rename(a, b)
	case 4:
		return WriteAtomic(fsys, a, []byte(filepath.Base(b)))
	case 5:
		return fsys.Mkdir(a)
	}
	f, err := fsys.OpenFile(a, os.O_RDWR|[]int{0, os.O_CREATE, os.O_CREATE | os.O_EXCL, os.O_TRUNC}[op-6])
	if err != nil {
		return err
	}
	defer f.Close()
	if n%3 == 0 {
		return f.Truncate(n)
	}
	_, err = f.WriteAt([]byte("xyz"), n)
	return err
}

func dump(t testing.TB, fsys FS, dir string) (out string) {
	entries, err := fsys.ReadDir(dir)
	check(t, err)
	for _, e := range entries {
		if name := filepath.Join(dir, e.Name()); e.IsDir() {
			out += fmt.Sprintf("%s{%s}", e.Name(), dump(t, fsys, name))
		} else {
			out += fmt.Sprintf("%s=%q", e.Name(), content(t, fsys, name))
		}
	}
	return out
}
