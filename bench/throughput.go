package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	recordSize    = 1024
	textSize      = 100
	megabyteBatch = 1_000_000
)

// payload is what records are cut from.
type payload struct{ random, text []byte }

func newPayload() payload {
	source := rand.NewChaCha8([32]byte{})
	p := payload{random: make([]byte, 4*mib)}
	_, _ = source.Read(p.random) // It never fails.
	for rng := rand.New(source); len(p.text) < 4*mib; {
		p.text = fmt.Appendf(p.text, `{"user":%d,"action":%q,"ms":%d}`,
			rng.IntN(1e6), []string{"view", "click", "buy", "leave"}[rng.IntN(4)], rng.IntN(1e4))
	}
	return p
}

func cut(from []byte, i, size int) []byte {
	start := i % (len(from) / size) * size
	return from[start : start+size]
}

// workload is writing as fast as the cluster allows. Its zero value is random
// 1 KiB records in 16 KiB batches.
type workload struct {
	name       string
	batchBytes int32
	text       bool // Compressible 100-byte records.
	codec      kgo.CompressionCodec
	tls        bool
	sync       syncing
	partitions int
	scale      float64 // Of --size, for a slow or a fast workload.
}

func (w workload) measure(s *side, ctx context.Context) error { //nolint:revive // It has the shape of a method of side.
	return s.withTopic(ctx, topic{partitions: w.partitions, sync: w.sync}, func(t topic) error {
		size := int(float64(s.size*mib) * cmp.Or(w.scale, 1))
		c, err := s.write(ctx, t, w, size)
		if err == nil {
			s.recordCost(w.name, c, float64(size)/gib)
		}
		return err
	})
}

// write sends size bytes of values, spread evenly over t, and awaits every ack. Unless
// neither side syncs, the time runs until the machine has everything on disk.
func (s *side) write(ctx context.Context, t topic, w workload, size int) (cost, error) {
	opts := []kgo.Opt{kgo.ProducerBatchCompression(w.codec)}
	if w.batchBytes != 0 {
		opts = append(opts, kgo.ProducerBatchMaxBytes(w.batchBytes))
	}
	if w.tls {
		opts = append(opts, s.overTLS()...)
	}
	from, each := s.payload.random, recordSize
	if w.text {
		from, each = s.payload.text, textSize
	}
	client, err := s.producer(t, opts...)
	if err != nil {
		return cost{}, err
	}
	defer client.Close()
	if err := writeToAll(ctx, client, t); err != nil {
		return cost{}, err
	}
	// A batch's worth goes to one partition, as with Kafka's sticky partitioner.
	run := int(cmp.Or(w.batchBytes, 16<<10)) / each
	// The client and the brokers take some of the memory for themselves.
	needed := func(bytes int) int { return t.copies * bytes * 5 / 4 }
	const lead = 64 * mib
	settle := func() {
		if t.sync != never {
			syncMachine()
		}
	}
	settle()
	ready := newBallast(needed(size) + lead)
	defer ready.free()
	return s.costOf(func() error {
		defer settle()
		return produce(ctx, client, size/each, func(i int) *kgo.Record {
			ready.keep(needed(size - i*each))
			return &kgo.Record{Partition: int32(i / run % t.partitions), Value: cut(from, i, each)}
		})
	})
}

// acks keeps the first failure among a producer's records.
type acks struct{ failure atomic.Pointer[error] }

func (a *acks) note(_ *kgo.Record, err error) {
	if err != nil {
		a.failure.CompareAndSwap(nil, new(err))
	}
}

func (a *acks) await(ctx context.Context, client *kgo.Client) error {
	err := client.Flush(ctx)
	if failure := a.failure.Load(); failure != nil {
		return fmt.Errorf("a write failed: %w", *failure)
	}
	return err
}

func produce(ctx context.Context, client *kgo.Client, count int, record func(int) *kgo.Record) error {
	var a acks
	note := a.note
	for i := 0; i < count && a.failure.Load() == nil; i++ {
		client.Produce(ctx, record(i), note)
	}
	return a.await(ctx, client)
}

// fill writes --size to t in the quickest way.
func (s *side) fill(ctx context.Context, t topic) error {
	_, err := s.write(ctx, t, workload{batchBytes: megabyteBatch}, s.size*mib)
	return err
}

func (s *settings) gibibytes() float64 { return float64(s.size) * mib / gib }
