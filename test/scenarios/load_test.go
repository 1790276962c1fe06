package scenarios

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// loadWindow is how many records a load has on their way at once.
const loadWindow = 32

// load is an idempotent producer that writes numbered records to every
// partition of a topic, while a scenario does things to the cluster.
type load struct {
	t     *testing.T
	ctx   context.Context
	seeds []string
	topic string

	sent     []int // by partition; the writer's own until it has stopped
	window   chan struct{}
	acked    atomic.Int64
	progress chan struct{}
	failure  atomic.Pointer[error]
	stop     func()
}

func startLoad(ctx context.Context, t *testing.T, seeds []string, topic string, partitions int) *load {
	t.Helper()
	client, err := kgo.NewClient(clientOptions(ctx, seeds, kgo.ProducerLinger(0))...)
	testkit.Check(t, err)
	t.Cleanup(client.Close)
	l := &load{
		t: t, ctx: ctx, seeds: seeds, topic: topic,
		sent: make([]int, partitions), window: make(chan struct{}, loadWindow), progress: make(chan struct{}, 1),
	}
	writing, cancel := context.WithCancel(ctx)
	var writer sync.WaitGroup
	writer.Go(func() { l.write(writing, client) })
	l.stop = func() { cancel(); writer.Wait() }
	t.Cleanup(l.stop)
	return l
}

func (l *load) write(writing context.Context, client *kgo.Client) {
	for partition := 0; ; partition = (partition + 1) % len(l.sent) {
		select {
		case l.window <- struct{}{}:
		case <-writing.Done():
			l.settle(client.Flush(l.ctx))
			return
		}
		record := &kgo.Record{Topic: l.topic, Partition: int32(partition), Value: fmt.Append(nil, "load-", l.sent[partition])}
		l.sent[partition]++
		client.Produce(l.ctx, record, func(_ *kgo.Record, err error) {
			<-l.window
			l.settle(err)
		})
	}
}

func (l *load) settle(err error) {
	if err != nil {
		l.failure.CompareAndSwap(nil, &err)
	}
	l.acked.Add(1)
	select {
	case l.progress <- struct{}{}:
	default:
	}
}

// advance waits for so many writes that every partition must have taken some:
// one that did not would have filled the window.
func (l *load) advance() {
	l.t.Helper()
	for goal := l.acked.Load() + int64(2*loadWindow*len(l.sent)); l.acked.Load() < goal; {
		select {
		case <-l.progress:
		case <-l.ctx.Done():
			l.t.Fatal("writes did not resume")
		}
	}
}

// finish fails unless no write failed, and each record is there once, in order.
func (l *load) finish() {
	l.t.Helper()
	l.advance()
	l.stop()
	if failure := l.failure.Load(); failure != nil {
		l.t.Fatalf("a write failed: %v", *failure)
	}
	for partition, n := range l.sent {
		values, err := consume(l.ctx, l.seeds, l.topic, int32(partition), n)
		if err := errors.Join(err, inOrder(values, n)); err != nil {
			l.t.Fatalf("partition %d: %v", partition, err)
		}
	}
}

func inOrder(values []string, n int) error {
	if len(values) > n {
		return fmt.Errorf("%d records were written and %d read", n, len(values))
	}
	for i, want := range numbered("load-", len(values)) {
		if values[i] != want {
			return fmt.Errorf("record %d is %q", i, values[i])
		}
	}
	return nil
}
