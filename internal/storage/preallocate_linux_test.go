package storage

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
)

func TestRoomReservedForLargeWritesIsUnseenAndGivenBack(t *testing.T) {
	r := &rig{t: t, cfg: config.DefaultTopic()}
	var err error
	r.store, err = Open(Options{FS: vfs.OS(), Dirs: []string{t.TempDir()}})
	r.ok(err)
	defer r.store.Abandon()
	r.ok(r.create())
	for seg := r.active(); seg.preallocated < seg.Size+largeWrite && r.End() < 40; {
		r.add(strings.Repeat("x", largeWrite))
	}
	expect(t, "room is reserved ahead", r.active().preallocated >= r.Size()+largeWrite, true)
	path := r.active().file.Path()
	info, err := os.Stat(path)
	r.ok(err)
	expect(t, "size of the file", info.Size(), r.Size())

	r.seal()
	r.ok(r.verify())
	info, err = os.Stat(path)
	r.ok(err)
	if taken := info.Sys().(*syscall.Stat_t).Blocks * 512; taken >= r.Size()+largeWrite {
		t.Fatalf("a sealed segment of %d bytes takes %d", r.Size(), taken)
	}
}
