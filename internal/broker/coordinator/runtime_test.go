package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// fakeLog counts offsets in batches, and replicates only while it is told to.
type fakeLog struct {
	mu      sync.Mutex
	batches [][]byte
	held    chan struct{} // closed when replication goes on
	refusal error
	doubt   error // what Confirm answers
}

func (l *fakeLog) Append(w replica.Write) (replica.Written, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refusal == nil {
		l.batches = append(l.batches, slices.Clone(w.Records))
	}
	return replica.Written{}, l.refusal
}

func (l *fakeLog) Tail(int32) (replica.Written, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return replica.Written{Last: int64(len(l.batches)) - 1}, nil
}

func (l *fakeLog) AwaitCommit(_ replica.Written, deadline time.Time, done func(error)) {
	l.mu.Lock()
	held := l.held
	l.mu.Unlock()
	if held == nil {
		done(nil)
		return
	}
	go func() {
		select {
		case <-held:
			done(nil)
		case <-time.After(time.Until(deadline)):
			done(kerr.RequestTimedOut)
		}
	}()
}

func (l *fakeLog) Confirm(_ int32, _ time.Time, done func(error)) { done(l.doubt) }

func (l *fakeLog) Verify(context.Context, int64, int64) {}

func (l *fakeLog) Read(r replica.Read) (replica.Fetched, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	disk, data := vfs.NewMem().Mount(), l.batches[r.Offset]
	file, err := disk.OpenFile("/batch", os.O_RDWR|os.O_CREATE)
	if err == nil {
		_, err = file.WriteAt(data, 0)
	}
	return replica.Fetched{
		Span: vfs.Span{File: file, Length: int64(len(data))}, Next: r.Offset + 1, HighWatermark: int64(len(l.batches)),
	}, err
}

func (l *fakeLog) BeginVerification(int64, int16, int32) (storage.Guard, error) {
	return storage.NoGuard, nil
}

func (l *fakeLog) Producers() ([]storage.Producer, error) { return nil, nil }

func (l *fakeLog) hold() (release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := make(chan struct{})
	l.held = held
	return func() { close(held) }
}

func (l *fakeLog) refuse(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refusal = err
}

// wordLog is a machine that keeps a list of words, and adds one when its alarm rings.
type wordLog struct {
	words   []string
	alarm   time.Time
	changes []Record
}

func (d *wordLog) Resume(time.Time)           {}
func (d *wordLog) Deadline() time.Time        { return d.alarm }
func (d *wordLog) EndTransaction(int64, bool) { d.words = append(d.words, "marker") }

func (d *wordLog) Apply(producerID int64, r Record) error {
	if d.words = append(d.words, string(r.Key)); producerID != NoProducer {
		d.words = append(d.words, "in a transaction")
	}
	return nil
}

func (d *wordLog) Tick(now time.Time) {
	if Passed(d.alarm, now) {
		d.alarm = time.Time{}
		d.add("ring")
	}
}

func (d *wordLog) Changes() (changes []Record) {
	changes, d.changes = d.changes, nil
	return changes
}

func (d *wordLog) add(word string) {
	d.words, d.changes = append(d.words, word), append(d.changes, Record{Key: []byte(word)})
}

type fixture struct {
	*Runtime[*wordLog]
	t   *testing.T
	log *fakeLog
}

func run(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, log: &fakeLog{}}
		settings := &config.Node{Groups: config.Groups{CommitTimeout: 5 * time.Second}}
		f.Runtime = NewRuntime(Env{
			Config: func() *config.Node { return settings }, Logger: slog.New(slog.DiscardHandler),
			Partition: func([16]byte, int32) (Log, error) { return f.log, nil },
		}, Kind[*wordLog]{Topic: "t", New: func() *wordLog { return &wordLog{} }})
		defer f.Close()
		id := [16]byte{1}
		image, _ := metadata.Empty().Apply([]metadata.Record{
			&metadata.TopicRecord{Name: "t", ID: id},
			&metadata.PartitionRecord{PartitionID: metadata.PartitionID{TopicID: id}, Partition: metadata.Partition{Replicas: []int32{1}}},
		})
		f.SetImage(image)
		f.Lead(0, 1, true)
		synctest.Wait()
		test(f)
	})
}

func (f *fixture) want(got, want error) {
	f.t.Helper()
	if !errors.Is(got, want) {
		f.t.Fatalf("got %v, want %v", got, want)
	}
}

// start runs an operation in the background, until it blocks.
func (f *fixture) start(op func(*wordLog)) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f.Do(f.t.Context(), "key", func(d *wordLog) error { op(d); return nil }) }()
	synctest.Wait()
	return result
}

func (f *fixture) wantWords(want ...string) {
	f.t.Helper()
	var got []string
	f.want(<-f.start(func(d *wordLog) { got = slices.Clone(d.words) }), nil)
	if !slices.Equal(got, want) {
		f.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestNobodyIsAnsweredFromUnreplicatedState(t *testing.T) {
	run(t, func(f *fixture) {
		release := f.log.hold()
		write, read := f.start(func(d *wordLog) { d.add("a") }), f.start(func(*wordLog) {})
		if len(write)+len(read) > 0 {
			t.Fatal("answered before replication")
		}
		release()
		f.want(errors.Join(<-write, <-read), nil)
	})
}

func TestOnlyAnOperationThatWroteNothingNeedsConfirming(t *testing.T) {
	run(t, func(f *fixture) {
		shard, err := f.Shard(f.t.Context(), 0)
		f.want(err, nil)
		refuse := func(*wordLog) error { return kerr.ProducerFenced }
		f.want(shard.Do(f.t.Context(), refuse), kerr.ProducerFenced)

		f.log.doubt = kerr.RequestTimedOut
		f.want(<-f.start(func(*wordLog) {}), kerr.CoordinatorNotAvailable)
		f.want(shard.Do(f.t.Context(), refuse), kerr.CoordinatorNotAvailable)
		f.want(shard.Decide(refuse).Replicated(f.t.Context()), kerr.ProducerFenced)
		f.want(<-f.start(func(d *wordLog) { d.add("a") }), nil)
	})
}

func TestWaitersFailWithTheirTimeoutOrTheLeadership(t *testing.T) {
	run(t, func(f *fixture) {
		defer f.log.hold()()
		f.want(<-f.start(func(d *wordLog) { d.add("a") }), kerr.CoordinatorNotAvailable)
		waiting := f.start(func(d *wordLog) { d.add("b") })
		f.Lead(0, 2, false)
		f.want(<-waiting, kerr.NotCoordinator)
		f.want(<-f.start(func(*wordLog) {}), kerr.NotCoordinator)
	})
}

func TestLoadWaitsUntilTheWholeLogIsReplicated(t *testing.T) {
	run(t, func(f *fixture) {
		f.want(<-f.start(func(d *wordLog) { d.add("a") }), nil)
		release := f.log.hold()
		f.Lead(0, 2, true)
		f.want(<-f.start(func(*wordLog) {}), kerr.CoordinatorLoadInProgress)
		release()
		f.wantWords("a")
	})
}

func TestChangeThatTheLogRefusesIsUndone(t *testing.T) {
	run(t, func(f *fixture) {
		f.want(<-f.start(func(d *wordLog) { d.add("kept") }), nil)
		f.log.refuse(kerr.KafkaStorageError)
		f.want(<-f.start(func(d *wordLog) { d.add("lost") }), kerr.NotCoordinator)
		f.log.refuse(nil)
		f.wantWords("kept")
	})
}

func TestProposalsAndMarkersApplyOnlyOnceAppended(t *testing.T) {
	run(t, func(f *fixture) {
		shard, err := f.Shard(f.t.Context(), 0)
		f.want(err, nil)
		propose := func() error {
			return shard.Propose(f.t.Context(), &Transaction{ProducerID: 7}, func(*wordLog) ([]Record, error) { return []Record{{Key: []byte("a")}}, nil })
		}
		mark := func() error { return shard.WriteMarker(f.t.Context(), batch.Marker{ProducerID: 7}, 0) }
		f.log.refuse(kerr.NotEnoughReplicas)
		f.want(propose(), kerr.CoordinatorNotAvailable)
		f.want(mark(), kerr.CoordinatorNotAvailable)
		f.log.refuse(nil)
		f.want(errors.Join(propose(), mark()), nil)
		f.wantWords("a", "in a transaction", "marker")
		f.Lead(0, 2, true)
		f.wantWords("a", "in a transaction", "marker")
	})
}

func TestTimerRunsOnlyWhileLeading(t *testing.T) {
	run(t, func(f *fixture) {
		setAlarm := func(d *wordLog) { d.alarm = time.Now().Add(time.Minute) }
		f.want(<-f.start(setAlarm), nil)
		time.Sleep(time.Hour)
		f.Lead(0, 2, true)
		f.want(<-f.start(setAlarm), nil)
		f.Lead(0, 3, false)
		time.Sleep(time.Hour)
		f.Lead(0, 4, true)
		f.wantWords("ring")
	})
}

func TestLongChangesAreSplitOnlyAtBoundaries(t *testing.T) {
	run(t, func(f *fixture) {
		big := make([]byte, splitBytes)
		f.want(<-f.start(func(d *wordLog) {
			d.changes = []Record{{Value: big}, {Value: big, Boundary: true}, {Boundary: true}, {}}
		}), nil)
		var counts []int32
		for _, b := range f.log.batches {
			counts = append(counts, batch.Batch(b).Count())
		}
		if !slices.Equal(counts, []int32{2, 2}) {
			t.Errorf("batches of %v records", counts)
		}
	})
}

func TestDamagedLogIsNeverServed(t *testing.T) {
	run(t, func(f *fixture) {
		f.want(<-f.start(func(d *wordLog) { d.add("a") }), nil)
		f.log.batches[0][batch.HeaderSize+5] ^= 1
		f.Lead(0, 2, true)
		f.want(<-f.start(func(*wordLog) {}), kerr.CoordinatorLoadInProgress)
	})
}
