package storage

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
)

func TestReservedRoomIsUnseenAndGivenBack(t *testing.T) {
	t.Run("large writes", func(t *testing.T) { testReservedRoom(t, minReservation, false) })
	t.Run("small writes", func(t *testing.T) { testReservedRoom(t, minReservation/16, false) })
	t.Run("after a restart", func(t *testing.T) { testReservedRoom(t, minReservation, true) })
}

func testReservedRoom(t *testing.T, bytes int, forgotten bool) {
	r := &rig{t: t, cfg: config.DefaultTopic()}
	var err error
	r.store, err = Open(Options{FS: vfs.OS(), Dirs: []string{t.TempDir()}})
	r.ok(err)
	defer r.store.Abandon()
	r.ok(r.create())
	for seg := r.active(); seg.preallocated < seg.Size+minReservation && r.Size() < 10<<20; {
		r.add(strings.Repeat("x", bytes))
		if bytes < minReservation && r.Size() < 1<<20 {
			expect(t, "reserved for a small log", seg.preallocated, 0)
		}
	}
	expect(t, "room is reserved ahead", r.active().preallocated >= r.Size()+minReservation, true)
	path := r.active().file.Path()
	info, err := os.Stat(path)
	r.ok(err)
	expect(t, "size of the file", info.Size(), r.Size())

	if forgotten {
		r.active().preallocated = 0
	}
	r.seal()
	r.ok(r.verify())
	info, err = os.Stat(path)
	r.ok(err)
	if taken := info.Sys().(*syscall.Stat_t).Blocks * 512; taken >= r.Size()+minReservation {
		t.Fatalf("a sealed segment of %d bytes takes %d", r.Size(), taken)
	}
}
