package storage

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

func (r *rig) writeFile(path, content string) {
	r.t.Helper()
	r.ok(r.mem.MkdirAll(filepath.Dir(path)))
	r.ok(vfs.WriteAtomic(r.mem, path, []byte(content)))
}

func expectMessage(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want one with %q", err, want)
	}
}

func TestRefusesDirectoriesThatAreNotItsOwn(t *testing.T) {
	identity := func(c *rig) string { return string(c.content("/data/" + identityFile)) }
	for want, change := range map[string]func(*rig){
		"holds the data of node 1, but this is node 2": func(c *rig) { c.opts.NodeID = 2 },
		"names /data/ twice":                           func(c *rig) { c.opts.Dirs = []string{"/data", "/data/"} },
		"run the newer Tidemark": func(c *rig) {
			c.writeFile("/data/"+identityFile, strings.Replace(identity(c), `"format": 1`, `"format": 3`, 1))
		},
		"is damaged or was edited": func(c *rig) {
			c.writeFile("/data/"+identityFile, strings.Replace(identity(c), `"node_id": 1`, `"node_id": 2`, 1))
		},
		"holds logs but no identity.json": func(c *rig) { c.ok(c.mem.Remove("/data/" + identityFile)) },
		"/copy is a copy of /data": func(c *rig) {
			c.writeFile("/copy/"+identityFile, identity(c))
			c.opts.Dirs = []string{"/data", "/copy"}
		},
		"belongs to cluster other": func(c *rig) {
			s, err := Open(Options{FS: c.mem, Dirs: []string{"/other"}, NodeID: 1})
			c.ok(err)
			c.ok(errors.Join(s.BindCluster("other"), s.Close(1)))
			c.opts.Dirs = []string{"/data", "/other"}
		},
	} {
		r := newRig(t)
		r.ok(r.store.BindCluster("ours"))
		r.fill(3)
		r.ok(r.store.Close(7))
		change(r)
		expectMessage(t, r.tryOpen(), want)
		expect(t, "files left", len(r.files("")), 3)
	}
	r := newRig(t)
	r.ok(r.store.BindCluster("ours"))
	r.losePower(0)
	expectMessage(t, r.store.BindCluster("theirs"), "belongs to cluster ours")
}

func TestLeavesKafkasDataUntouched(t *testing.T) {
	for _, sign := range []string{"recovery-point-offset-checkpoint", "orders-0/leader-epoch-checkpoint"} {
		r := &rig{t: t, mem: vfs.NewMem(), opts: Options{Dirs: []string{"/empty", "/kafka"}}}
		r.writeFile("/kafka/"+sign, "version=1")
		for kind := range r.count(func() { expectMessage(t, r.tryOpen(), "tidemark mirror") }) {
			expect(t, "changes the disk", kind.Mutates(), false)
		}
	}
}

func TestAWaitingControllersFileIsNotTakenForKafkas(t *testing.T) {
	r := &rig{t: t, mem: vfs.NewMem(), opts: Options{Dirs: []string{"/data"}}}
	r.ok(r.tryOpen())
	r.ok(r.store.Close(1))
	r.writeFile("/data/meta.properties", "version=1")
	r.ok(r.tryOpen())
	r.ok(r.store.Close(1))
}

func TestOnARealDisk(t *testing.T) {
	dir := t.TempDir()
	opts := Options{FS: vfs.OS(), Dirs: []string{dir}}
	r := &rig{t: t, cfg: smallSegments()}
	r.ok(os.Mkdir(filepath.Join(dir, "lost+found"), 0o700))
	open := func() {
		var err error
		r.store, err = Open(opts)
		r.ok(err)
		r.ok(r.create())
	}
	open()
	_, err := Open(opts)
	expectError(t, err, vfs.ErrLocked)
	r.makeCompacted()
	for range 30 {
		r.add("a=1", "b=2")
	}
	r.seal()
	r.clean(0)
	r.ok(r.store.Close(3))
	open()
	defer r.store.Abandon()
	r.expectRecords("58:a=1 59:b=2")
	expect(t, "clean epoch", r.store.CleanEpoch(), 3)
}

func TestANameTooLongForTheDiskFailsOnlyItsOwnLog(t *testing.T) {
	store, err := Open(Options{FS: vfs.OS(), Dirs: []string{t.TempDir()}})
	r := &rig{t: t, cfg: smallSegments(), store: store}
	r.ok(err)
	defer store.Abandon()
	long, err := store.Create(Name{Topic: strings.Repeat("x", 249), Partition: 100_000}, r.cfg)
	r.ok(err)
	_, err = long.AppendLeader(records(nil, now(), "a=1"), Write{})
	expectError(t, err, kerr.InvalidTopicException)
	r.ok(r.create())
	r.add("a=1")
	r.expectRecords("0:a=1")
}

func TestStopIsCleanOnlyIfNothingWasLost(t *testing.T) {
	r := newRig(t, "/a", "/b")
	r.fill(3)
	r.ok(r.store.Close(7))
	for want, changes := range map[int64][]func(*rig){
		7: {func(c *rig) { c.mem.PowerLoss(0) }},
		-1: {
			func(c *rig) { c.ok(c.mem.RemoveAll("/b")) },
			func(c *rig) { c.ok(c.mem.RemoveAll("/a/orders-0")) },
			func(c *rig) { c.opts.Dirs = []string{"/b"} },
			func(c *rig) { c.open(); c.mem.PowerLoss(0); c.store.Abandon() },
		},
	} {
		for _, change := range changes {
			r.onCopy(change, func(c *rig) { expect(t, "clean epoch", c.store.CleanEpoch(), want) })
		}
	}
}

func TestLogOfAnEarlierTopicIsSetAside(t *testing.T) {
	r := newRig(t)
	r.fill(3)
	l, err := r.store.Create(Name{Topic: "orders", TopicID: [16]byte{9}}, r.cfg)
	r.ok(err)
	expect(t, "end", l.End(), 0)
	expectError(t, r.Err(), ErrClosed)
	expect(t, "set aside", len(r.filesIn("/data/set-aside/orders-0", "superseded")), 1)
}

func TestFullDisk(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.mem.SetCapacity(20_000)
		other, err := r.store.Create(Name{Topic: "other"}, r.cfg)
		r.ok(err)
		for range 50 {
			_, err = other.AppendLeader(records(nil, now(), "x"), Write{})
			r.ok(err)
		}
		r.put(records(&batch.Producer{ID: 1}, now(), "first"))
		fillUp := func() {
			for err = nil; err == nil; {
				_, err = r.AppendLeader(records(nil, now(), "some more"), Write{})
			}
			expectError(t, err, ErrFull)
			expect(t, "retriable, and reported", []bool{kerr.IsRetriable(err), r.store.Dirs()[0].Full}, []bool{true, true})
		}
		fillUp()
		held := r.bytes()

		r.mem.SetCapacity(15_000) // Somebody else takes the rest, and more.
		time.Sleep(time.Hour)
		r.crash()
		_ = r.store.Close(7)
		r.open()
		expect(t, "records after starts on a full disk", bytes.Equal(r.bytes(), held), true)

		r.commit()
		r.ok(r.AdvanceStart(5))
		r.configure(func(c *config.Topic) { c.RetentionBytes = 2000 })
		r.retain()
		fillUp()
		r.ok(r.store.Delete(r.store.Logs()[1]))
		synctest.Wait()
		r.fill(5)
		r.restart()
		expect(t, "producers", len(r.Producers()), 1)
		r.ok(r.verify())
	})
}

// With no room for a checkpoint until the segments are gone, it must be written afterwards.
func TestRetentionOnAFullDiskKeepsOpenTransactions(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.inTxn(1, 0, "open")
		r.fill(5)
		r.commit()
		r.mem.SetCapacity(700)
		r.configure(func(c *config.Topic) { c.RetentionBytes = 0 })
		r.retain()
		r.crash()
		expect(t, "start, producers", []int{int(r.Start()), len(r.Producers())}, []int{6, 1})
	})
}

func TestAnIdleLogAwaitsItsCheckpointOutsideTheRounds(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		state := func() []bool {
			synctest.Wait()
			return []bool{locked(&r.mu, func() bool { return r.queued }), r.Flushed() == r.End()}
		}
		for range 2 {
			r.fill(1)
			time.Sleep(time.Minute)
			expect(t, "visited, flushed", state(), []bool{false, false})
			time.Sleep(idleAge)
			expect(t, "visited, flushed", state(), []bool{false, true})
			expect(t, "checkpoints", len(r.files(".seek")), 1)
		}
	})
}

func TestOnlyAReadThatHangsIsSlow(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.fill(1)
		s, err := r.Read(0, 1, 1000, true)
		r.ok(err)
		defer s.Release() // A span that waits for its client is no read.
		slow := func() (counts []int) {
			for range 3 {
				r.bytes()
				counts = append(counts, len(r.store.SlowReads(2)))
			}
			return counts
		}
		expect(t, "slow reads before", slow(), []int{0, 0, 0})
		_, err = s.ReadFd(func(uintptr) (int, error) {
			expect(t, "slow reads meanwhile", slow(), []int{0, 0, 1})
			return 0, nil
		})
		r.ok(err)
		expect(t, "slow reads after", slow(), []int{0, 0, 0})
	})
}

func TestFailedDirectoryTakesOnlyItsOwnLogsOffline(t *testing.T) {
	r := newRig(t, "/a", "/b")
	other, err := r.store.Create(Name{Topic: "other"}, r.cfg)
	r.ok(err)
	failed := make(chan []*Log)
	r.store.OnFailure(func(_ string, logs []*Log, _ error) { failed <- logs })
	r.fill(3)
	var broken atomic.Bool
	r.mem.SetHook(func(op vfs.Op) error {
		if strings.HasPrefix(op.Path, "/a") && broken.Load() {
			return syscall.EIO
		}
		return nil
	})
	broken.Store(true)
	expectError(t, r.Flush(), kerr.KafkaStorageError)
	expect(t, "logs reported", <-failed, []*Log{r.Log})
	broken.Store(false)
	expectMessage(t, r.Flush(), "/a is offline") // A second fsync would prove nothing.
	_, err = other.AppendLeader(records(nil, now(), "x"), Write{})
	r.ok(err)
	third, err := r.store.Create(Name{Topic: "third"}, r.cfg)
	r.ok(err)
	expect(t, "directory of a new log", third.Dir(), "/b")
	expectMessage(t, r.store.Close(7), "/a is offline")

	broken.Store(true)
	expectMessage(t, r.tryOpen(), "/a is offline") // No empty log may stand in for the unreadable one.
	expect(t, "logs, clean epoch", []int{len(r.store.Logs()), int(r.store.CleanEpoch())}, []int{1, -1})
	r.store.Abandon()
	broken.Store(false)
	r.open()
	expect(t, "end", r.End(), 3)
}

// limitedFS refuses to have more than so many files open.
type limitedFS struct {
	vfs.FS
	free *atomic.Int32
}

type limitedFile struct {
	vfs.File
	free *atomic.Int32
}

func (l limitedFS) OpenFile(name string, flag int) (vfs.File, error) {
	f, err := l.FS.OpenFile(name, flag)
	if err == nil && l.free.Add(-1) < 0 {
		_ = limitedFile{f, l.free}.Close()
		return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.EMFILE}
	}
	return limitedFile{f, l.free}, err
}

func (l limitedFile) Close() error {
	l.free.Add(1)
	return l.File.Close()
}

func TestManyLogsAndSlowReadersShareFewDescriptors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 12
		r := &rig{t: t}
		var free atomic.Int32
		free.Store(limit)
		s, err := Open(Options{FS: limitedFS{vfs.NewMem(), &free}, Dirs: []string{"/data"}, MaxOpenFiles: 8})
		r.ok(err)
		defer s.Abandon()
		var held []Slice
		for p := range int32(100) {
			r.Log, err = s.Create(Name{Topic: "wide", Partition: p}, smallSegments())
			r.ok(err)
			r.fill(15)
			syncing, err := r.segments[0].file.Acquire() // As the background may, just then.
			r.ok(err)
			slice, err := r.Read(0, 15, 1000, true)
			syncing.Release()
			r.ok(err)
			held = append(held, slice)
		}
		for _, slice := range held {
			data, err := slice.AppendTo(nil)
			r.ok(err)
			expect(t, "batches", len(split(t, data)), 10)
			slice.Release()
		}

		synctest.Wait()
		free.Add(-limit) // Connections take all that there is.
		_, err = s.Logs()[0].AppendLeader(records(nil, now(), "x"), Write{})
		expectMessage(t, err, "ulimit")
		time.Sleep(time.Hour)
		free.Add(limit)
		r.fill(10)
		r.ok(s.Close(1))
		expect(t, "free descriptors", free.Load(), limit)
	})
}
