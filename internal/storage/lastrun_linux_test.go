package storage

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
)

// A backup of a running broker may be hours older than its crash.
func TestACopyOfADirectoryIsNotIntact(t *testing.T) {
	dir, backup := t.TempDir(), t.TempDir()
	run := func(dir string) (intact bool) {
		s, err := Open(Options{FS: vfs.OS(), Dirs: []string{dir}})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Abandon()
		s.RecordRun(7, [][16]byte{{1}})
		found := s.Dirs()[0].Intact
		return found != nil && len(found.Except) == 0
	}
	changed := func(dir string) int64 {
		info, err := os.Stat(filepath.Join(dir, identityFile))
		if err != nil {
			t.Fatal(err)
		}
		return vfs.ChangeTime(info)
	}
	run(dir)
	// The file system's clock ticks only every few milliseconds.
	for done := false; !done; done = changed(backup) != changed(dir) {
		backup = t.TempDir()
		if err := os.CopyFS(backup, os.DirFS(dir)); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, "the original is intact", run(dir), true)
	expect(t, "the copy is intact", run(backup), false)
}
