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
	flush, tls bool
	scale      float64 // Of --size, for a slow or a fast workload.
}

func (w workload) measure(s *side, ctx context.Context) error { //nolint:revive // It has the shape of a method of side.
	var t topic
	if w.flush {
		t.config = map[string]*string{"flush.messages": new("1")}
	}
	return s.withTopic(ctx, t, func(t topic) error {
		size := int(float64(s.size*mib) * cmp.Or(w.scale, 1))
		c, err := s.write(ctx, t, w, size)
		if err == nil {
			s.recordCost(w.name, c, float64(size)/gib)
		}
		return err
	})
}

// write sends size bytes of values, spread evenly over t, and awaits every ack.
func (s *side) write(ctx context.Context, t topic, w workload, size int) (cost, error) {
	opts := []kgo.Opt{kgo.ProducerBatchCompression(w.codec)}
	if w.batchBytes != 0 {
		opts = append(opts, kgo.ProducerBatchMaxBytes(w.batchBytes))
	}
	if w.tls {
		opts = append(opts, kgo.SeedBrokers(s.tlsAddrs...), kgo.DialTLSConfig(s.tlsConfig))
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
	ready := newBallast(needed(size) + lead)
	defer ready.free()
	return s.costOf(func() error {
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

// read consumes what fill wrote.
func (s *side) read(ctx context.Context, t topic) error {
	client, err := s.cluster.Client(kgo.ConsumeTopics(t.name))
	if err != nil {
		return err
	}
	defer client.Close()
	for left := s.size * mib / recordSize; left > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if len(r.Value) == recordSize {
				left--
			}
		})
	}
	return nil
}

func (s *side) backlog(ctx context.Context) error {
	return s.withTopic(ctx, topic{}, func(t topic) error {
		if err := s.fill(ctx, t); err != nil {
			return err
		}
		// One pass is too short to time well.
		const passes = 4
		c, err := s.costOf(func() (err error) {
			for i := 0; i < passes && err == nil; i++ {
				err = s.read(ctx, t)
			}
			return err
		})
		if err == nil {
			s.recordCost("read", c, passes*s.gibibytes())
		}
		return err
	})
}

func (s *settings) gibibytes() float64 { return float64(s.size) * mib / gib }
