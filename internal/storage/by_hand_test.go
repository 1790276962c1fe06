package storage

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/storage/segment"
)

func TestTheOldestSegmentsMayBeRemovedWithTheirCheckpoints(t *testing.T) {
	for name, stop := range map[string]func(*rig){"a clean stop": func(r *rig) { r.ok(r.store.Close(7)) }, "a kill": (*rig).kill} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.store.RecordRun(7, nil)
			r.fill(40)
			r.commit()
			first, start, end := r.segments[0].Base, r.segments[1].Base, r.End()
			stop(r)
			r.ok(r.mem.Remove(segmentPath(r.folder(), first)))
			r.ok(removeIfPresent(r.mem, checkpointPath(r.folder(), first)))
			r.open()
			r.add("later")
			r.restart()
			expect(t, "start, end and records", []int64{r.Start(), r.End(), int64(len(describe(t, r.bytes())))}, []int64{start, end + 1, end + 1 - start})
		})
	}
}

func TestALogWithoutItsEmptyFilesIsUsedOnlyIfItIsTakenBack(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.makeCompacted()
		for range 40 {
			r.add("key=value")
		}
		r.commit()
		_, err := r.Compact(t.Context(), Compaction{BufferBytes: 1 << 20})
		r.ok(err)
		want := r.bytes()
		r.ok(r.store.Close(7))
		for _, path := range append(r.files(".id"), r.files(gapsSuffix)...) {
			r.ok(r.mem.Remove(path))
		}
		r.store, err = Open(r.opts)
		r.ok(err)
		expect(t, "logs at first", len(r.store.Logs()), 0)
		r.ok(r.store.TakeBack(orders()))
		r.ok(r.create())
		r.restart()
		expect(t, "records", r.bytes(), want)
	})
}

func TestAWriteThatIsLostWhileItsFileIsClosedFailsTheFlush(t *testing.T) {
	for _, lost := range []bool{false, true} {
		r := newRig(t)
		r.opts.MaxOpenFiles = 1
		r.restart()
		r.add("first")
		other, err := r.store.Create(Name{Topic: "other"}, r.cfg)
		r.ok(err)
		first := r.Log
		r.Log = other
		r.add("closes the first log's file")
		if r.Log = first; !lost {
			r.ok(r.Flush())
			continue
		}
		r.ok(r.mem.FlipBit(r.files(segment.LogSuffix)[0], 8*64))
		expectError(t, r.Flush(), kerr.KafkaStorageError)
		expect(t, "flushed", r.Flushed(), 0)
	}
}

// Windows renames no folder in which a file is open.
func TestAFolderThatCannotBeRenamedIsMovedFileByFile(t *testing.T) {
	for name, remove := range map[string]func(*rig) error{
		"deleted": func(r *rig) error { return r.store.Delete(r.Log) },
		"moved":   func(r *rig) error { return r.store.Move(r.t.Context(), r.Log, "/b", nil) },
		"set aside": func(r *rig) error {
			want := r.bytes()
			r.ok(r.store.SetOrphanAside(r.Log))
			r.ok(r.store.TakeBack(orders()))
			r.ok(r.create())
			expect(r.t, "records", r.bytes(), want)
			return r.store.Delete(r.Log)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "/a", "/b")
			r.fill(25)
			folder := filepath.Join("/a", orders().folder())
			r.mem.SetHook(func(op vfs.Op) error {
				if op.Kind == vfs.OpRename && op.Path == folder {
					return fs.ErrPermission
				}
				return nil
			})
			r.ok(remove(r))
			r.ok(r.store.Dirs()[0].Err)
			_, err := r.mem.Stat(folder)
			expectError(t, err, fs.ErrNotExist)
		})
	}
}

func TestALinkToAFolderInAnotherLogDirectoryIsNoSecondCopy(t *testing.T) {
	r := newRig(t)
	a, b := t.TempDir(), t.TempDir()
	opts := Options{FS: vfs.OS(), Dirs: []string{a}, NodeID: 1}
	store, err := Open(opts)
	r.ok(err)
	r.Log, err = store.Create(orders(), r.cfg)
	r.ok(err)
	r.add("the only copy")
	r.ok(store.Close(7))
	link, folder := filepath.Join(a, orders().folder()), filepath.Join(b, orders().folder())
	opts.Dirs = []string{a, b}
	store, err = Open(opts)
	r.ok(err)
	r.ok(store.Close(7))
	r.ok(os.Rename(link, folder))
	r.ok(os.Symlink(folder, link))

	if _, err = Open(opts); err == nil || !strings.Contains(err.Error(), "remove the link") {
		t.Fatalf("with the link: %v", err)
	}
	r.ok(os.Remove(link))
	store, err = Open(opts)
	r.ok(err)
	expect(t, "logs", len(store.Logs()), 1)
	r.ok(store.Close(7))
}
