package remote

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// recordBytes is the size of the batches that fill writes. A segment holds ten.
const recordBytes = 100

// broker is a local log that leads, with a bucket that others may share. Time is simulated.
type broker struct {
	*Log
	t        *testing.T
	bucket   *bucket.Mem
	cluster  string
	node     config.Remote
	settings map[string]string
	state    State
	requests atomic.Int64
}

// run gives a test a broker with a tiered topic. Further settings come in pairs of key and value.
func run(t *testing.T, test func(*broker), settings ...string) {
	synctest.Test(t, func(t *testing.T) { test(newBroker(t, bucket.NewMem(), "cluster", 0, settings...)) })
}

func newBroker(t *testing.T, store *bucket.Mem, cluster string, epoch int32, settings ...string) *broker {
	b := &broker{
		t: t, bucket: store, cluster: cluster,
		settings: map[string]string{config.TieredKey: "true", "internal.segment.bytes": "1000", "local.retention.bytes": "0"},
		node:     config.Remote{UploadInterval: time.Minute, TaskInterval: time.Second, CacheBytes: 32 << 20, DeletedRetention: time.Hour},
	}
	logs, err := storage.Open(storage.Options{FS: vfs.NewMem().Mount(), Dirs: []string{"/data"}, NodeID: 1})
	b.ok(err)
	t.Cleanup(logs.Abandon)
	local, err := logs.Create(storage.Name{Topic: "orders", TopicID: [16]byte{1}}, config.DefaultTopic())
	b.ok(err)
	b.Log = &Log{local: local, cancel: func() {}}
	b.configure(settings...)
	b.lead(epoch)
	return b
}

// lead begins a leader epoch in a new process, whose cache is empty.
func (b *broker) lead(epoch int32) {
	b.Close()
	var tasks sync.WaitGroup
	b.t.Cleanup(tasks.Wait)
	tier := New(Options{
		Store: b.bucket, Config: func() *config.Remote { return &b.node }, Logger: slog.New(slog.DiscardHandler),
		Go: func(task func(context.Context)) bool { tasks.Go(func() { task(b.t.Context()) }); return true },
	})
	b.local.SetUploaded(0, false)
	b.local.BeginEpoch(epoch)
	b.Log = tier.Lead(b.t.Context(), b.cluster, epoch, b.local, b)
}

// successor returns another broker that leads with a copy of this one's records below an offset.
func (b *broker) successor(epoch int32, end int64, settings ...string) *broker {
	next := newBroker(b.t, b.bucket, b.cluster, epoch, settings...)
	b.ok(next.local.Reset(b.local.Start()))
	for next.local.End() < end {
		slice, err := b.local.Read(next.local.End(), end, math.MaxInt32, true)
		b.ok(err)
		data, err := slice.AppendTo(nil)
		slice.Release()
		b.ok(err)
		_, err = next.local.AppendFollower(data, epoch, 0)
		b.ok(err)
	}
	next.local.SetHighWatermark(end)
	next.lead(epoch)
	return next
}

func (b *broker) RemoteState() State { return b.state }

func (b *broker) configure(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		b.settings[pair[0]] = pair[1]
	}
	b.state.Config = new(config.Node).Topic(maps.Clone(b.settings))
	b.local.SetConfig(b.state.Config)
}

func (b *broker) ok(err error) {
	if b.t.Helper(); err != nil {
		b.t.Fatal(err)
	}
}

func (b *broker) want(ok bool, format string, args ...any) {
	if b.t.Helper(); !ok {
		b.t.Fatalf(format, args...)
	}
}

func (b *broker) append(data batch.Batch) {
	b.t.Helper()
	w := storage.Write{Epoch: b.epoch, Guard: storage.Unverified, Origin: storage.FromCoordinator}
	_, err := b.local.AppendLeader(data, w)
	b.ok(err)
	b.local.SetHighWatermark(b.local.End())
}

func (b *broker) appendRecord(p *batch.Producer, r batch.Record) {
	b.t.Helper()
	w := batch.Builder{Producer: p}
	w.Add(r)
	b.append(w.Build())
}

// fill appends batches of one record, whose value names its cluster, epoch and offset.
func (b *broker) fill(n int) {
	b.t.Helper()
	for range n {
		b.appendRecord(nil, batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(valueOf(b.cluster, b.epoch, b.local.End()))})
	}
}

func valueOf(cluster string, epoch int32, offset int64) string {
	return fmt.Sprintf("%-12s%10d%10d", cluster, epoch, offset)
}

// tryMaintain does what a replica does in one turn.
func (b *broker) tryMaintain() (err error) {
	for more := true; more && err == nil; {
		more, err = b.Maintain()
	}
	if m := b.Manifest(); m != nil && m.Tiered {
		b.local.SetUploaded(b.Uploaded())
		b.local.FollowStart(m.Start)
	}
	b.ok(b.local.Retain(time.Now()))
	return err
}

// maintain lets the upload interval pass first, so that the active segment is due.
func (b *broker) maintain() {
	b.t.Helper()
	time.Sleep(b.node.UploadInterval)
	b.ok(b.tryMaintain())
}

func (b *broker) fail(op bucket.Op, text string, f bucket.Fault) {
	b.bucket.SetFaults(func(o bucket.Op, key string) bucket.Fault {
		if b.requests.Add(1); o == op && strings.Contains(key, text) {
			return f
		}
		return bucket.Fault{}
	})
}

func (b *broker) countRequests() {
	b.fail("", "", bucket.Fault{})
	b.requests.Store(0)
}

func (b *broker) objects(text string) (keys []string) {
	for o, err := range b.bucket.List(b.t.Context(), "", "") {
		if b.ok(err); strings.Contains(o.Key, text) {
			keys = append(keys, o.Key)
		}
	}
	return keys
}

func (b *broker) read(offset int64, maxBytes int) Result {
	b.t.Helper()
	m, err := b.Load(b.t.Context(), nil)
	b.ok(err)
	result, err := b.Read(b.t.Context(), m, Query{Offset: offset, Limit: math.MaxInt64, MaxBytes: maxBytes, AtLeastOne: true})
	b.ok(err)
	return result
}

// values returns the records in the bucket, by offset.
func (b *broker) values() map[int64]string {
	b.t.Helper()
	values := map[int64]string{}
	for from := b.Manifest().Start; from < b.Manifest().Next; {
		result := b.read(from, 1<<20)
		b.ok(eachBatch(result.Batches, func(data batch.Batch) error {
			for r, err := range data.Records() {
				b.ok(err)
				values[r.Offset] = string(r.Value)
			}
			return nil
		}))
		from = result.Next
	}
	return values
}

// wantRange wants the bucket to have exactly these offsets, as this cluster wrote them.
func (b *broker) wantRange(start, next int64) {
	b.t.Helper()
	m, values := b.Manifest(), b.values()
	b.want(m.Start == start && m.Next == next && len(values) == int(next-start), "the bucket has %d records in %d..%d, want %d..%d", len(values), m.Start, m.Next, start, next)
	for offset, value := range values {
		b.want(value == valueOf(b.cluster, m.Epochs.At(offset), offset), "offset %d of epoch %d holds %q", offset, m.Epochs.At(offset), value)
	}
}
