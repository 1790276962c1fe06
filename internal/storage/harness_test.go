package storage

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

func orders() Name { return Name{Topic: "orders", TopicID: [16]byte{1, 2, 3}} }

// rig is a store on a memory disk, with one log.
type rig struct {
	*Log
	t     testing.TB
	mem   *vfs.Mem
	opts  Options
	cfg   *config.Topic
	store *Store
}

func smallSegments() *config.Topic {
	cfg := *config.DefaultTopic()
	cfg.SegmentBytes, cfg.IndexIntervalBytes, cfg.Retention = 1000, 200, config.Forever
	return &cfg
}

func newRig(t testing.TB, dirs ...string) *rig {
	r := &rig{t: t, mem: vfs.NewMem(), opts: Options{Dirs: dirs, NodeID: 1}, cfg: smallSegments()}
	if len(dirs) == 0 {
		r.opts.Dirs = []string{"/data"}
	}
	r.open()
	t.Cleanup(func() { r.store.Abandon() })
	return r
}

func (r *rig) open() {
	r.t.Helper()
	r.ok(r.tryOpen())
}

func (r *rig) tryOpen() error {
	r.opts.FS = r.mem.Mount()
	store, err := Open(r.opts)
	if err != nil {
		return err
	}
	r.store = store
	return r.create()
}

func (r *rig) create() error {
	l, err := r.store.Resume(orders(), r.cfg)
	if err == nil {
		r.Log = l
	}
	return err
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) configure(change func(*config.Topic)) {
	r.cfg = new(*r.cfg)
	change(r.cfg)
	r.SetConfig(r.cfg)
}

func (r *rig) restart() {
	r.t.Helper()
	r.ok(r.store.Close(7))
	r.open()
}

func (r *rig) kill() {
	r.mem.Crash()
	r.store.Abandon()
}

func (r *rig) crash() {
	r.t.Helper()
	r.kill()
	r.open()
}

func (r *rig) losePower(seed uint64) {
	r.t.Helper()
	r.mem.PowerLoss(seed)
	r.store.Abandon()
	r.open()
}

// records builds a batch. Each is "key=value", "key=" for a tombstone, or a bare value.
func records(p *batch.Producer, timestamp int64, texts ...string) batch.Batch {
	w := batch.Builder{Producer: p}
	for _, text := range texts {
		r := batch.Record{Timestamp: timestamp, Value: []byte(text)}
		if key, value, keyed := strings.Cut(text, "="); keyed {
			if r.Key, r.Value = []byte(key), []byte(value); value == "" {
				r.Value = nil
			}
		}
		w.Add(r)
	}
	return w.Build()
}

func now() int64 { return time.Now().UnixMilli() }

func (r *rig) put(b batch.Batch) Appended {
	r.t.Helper()
	a, err := r.AppendLeader(b, Write{Epoch: max(r.EpochAt(r.End()), 0), Guard: Unverified})
	r.ok(err)
	return a
}

func (r *rig) add(texts ...string) Appended {
	r.t.Helper()
	return r.put(records(nil, now(), texts...))
}

// fill appends n batches of one record, whose value names its offset.
func (r *rig) fill(n int) {
	r.t.Helper()
	for range n {
		r.add(fmt.Sprintf("record %025d", r.End()))
	}
}

func (r *rig) commit() { r.SetHighWatermark(r.End()) }

// readAll returns a log's bytes from an offset on, read so many at a time.
func readAll(l *Log, from int64, maxBytes int) (data []byte, err error) {
	for from < l.End() {
		s, err := l.Read(from, math.MaxInt64, maxBytes, true)
		if err != nil {
			return data, err
		}
		data, err = s.AppendTo(data)
		s.Release()
		if err != nil || s.Next <= from {
			return data, errors.Join(err, fmt.Errorf("no progress from offset %d", from))
		}
		from = s.Next
	}
	return data, nil
}

func (r *rig) bytes() []byte {
	r.t.Helper()
	data, err := readAll(r.Log, r.Start(), 1<<20)
	r.ok(err)
	return data
}

func split(t testing.TB, data []byte) (batches []batch.Batch) {
	t.Helper()
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		if err == nil {
			err = b.CheckCRC()
		}
		if err != nil {
			t.Fatal(err)
		}
		batches, data = append(batches, b), rest
	}
	return batches
}

// describe lists records as "offset:key=value", and markers as "offset:commit" or "offset:abort".
func describe(t testing.TB, data []byte) (texts []string) {
	t.Helper()
	for _, b := range split(t, data) {
		if m, err := b.Marker(); err == nil {
			texts = append(texts, fmt.Sprintf("%d:%s", b.BaseOffset(), map[bool]string{true: "commit", false: "abort"}[m.Commit]))
			continue
		}
		for rec, err := range b.Records() {
			if err != nil {
				t.Fatal(err)
			}
			texts = append(texts, fmt.Sprintf("%d:%s=%s", rec.Offset, rec.Key, rec.Value))
		}
	}
	return texts
}

func (r *rig) expectRecords(want string) {
	r.t.Helper()
	expect(r.t, "records", strings.Join(describe(r.t, r.bytes()), " "), want)
}

// files lists the log's files with an ending.
func (r *rig) files(suffix string) []string { return r.filesIn(locked(&r.mu, r.folder), suffix) }

func (r *rig) filesIn(folder, suffix string) (paths []string) {
	entries, _ := r.mem.ReadDir(folder)
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), suffix) {
			paths = append(paths, filepath.Join(folder, e.Name()))
		}
	}
	return paths
}

func (r *rig) content(paths ...string) (data []byte) {
	r.t.Helper()
	for _, path := range paths {
		part, err := vfs.ReadFile(r.mem, path)
		r.ok(err)
		data = slices.Concat(data, part)
	}
	return data
}

func expect[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if g, w := fmt.Sprint(got), fmt.Sprint(want); g != w {
		t.Fatalf("%s:\n got %.2000s\nwant %.2000s", what, g, w)
	}
}

func expectError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}
