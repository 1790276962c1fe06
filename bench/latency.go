package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/base/wait"
)

const (
	steadyRate = 2000
	// leadIn is how long a steady load runs before its waits count.
	leadIn = time.Second / 2
)

// Records go to one partition for a run of so many, and then to the next.
const (
	// sticky is what Kafka's own producer does with records that have no key.
	sticky = 16 << 10 / recordSize
	// scattered meets a fault on any partition at once.
	scattered = 1
)

// waits is how long each record waited for its ack, shortest first.
type waits []time.Duration

func (w waits) percentile(p int) time.Duration { return w[(len(w)-1)*p/100] }

// writeSteadily writes steadyRate records a second for as long as during runs. It
// does not wait for one ack before the next record, so a stall hides no wait.
func (s *side) writeSteadily(ctx context.Context, t topic, run int, opts []kgo.Opt, during func(*kgo.Client) error) (waits, error) {
	client, err := s.producer(t, append(opts, kgo.ProducerLinger(0), kgo.MaxBufferedBytes(gib))...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := writeToAll(ctx, client, t); err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	go func() { done <- errors.Join(wait.Sleep(ctx, leadIn), during(client)) }()

	var all waits // The client runs one callback at a time.
	var a acks
	start := time.Now()
	for i := 0; i <= int(leadIn.Seconds()*steadyRate) || len(done) == 0; i++ {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / steadyRate)))
		sent := time.Now()
		record := &kgo.Record{Partition: int32(i / run % t.partitions), Value: cut(s.payload.random, i, recordSize)}
		client.Produce(ctx, record, func(r *kgo.Record, err error) {
			if sent.Sub(start) >= leadIn {
				all = append(all, time.Since(sent))
			}
			a.note(r, err)
		})
	}
	if err := errors.Join(<-done, a.await(ctx, client)); err != nil {
		return nil, err
	}
	slices.Sort(all)
	return all, nil
}

func (s *side) latency(ctx context.Context) error {
	return s.withTopic(ctx, topic{sync: byDefault}, func(t topic) error {
		syncMachine()
		w, err := s.writeSteadily(ctx, t, sticky, nil, func(*kgo.Client) error { return wait.Sleep(ctx, s.duration) })
		if err != nil {
			return err
		}
		s.record("latency.p50", milliseconds(w.percentile(50)))
		s.record("latency.p99", milliseconds(w.percentile(99)))
		return s.oneAtATime(ctx, t)
	})
}

// oneAtATime cannot overload a broker, and so shows its delay without any queue.
func (s *side) oneAtATime(ctx context.Context, t topic) error {
	client, err := s.producer(t, kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()
	var all waits
	_, err = repeat(ctx, 1, s.duration/3, func(int) error {
		sent, i := time.Now(), len(all)
		record := &kgo.Record{Partition: int32(i / sticky % t.partitions), Value: cut(s.payload.random, i, recordSize)}
		err := client.ProduceSync(ctx, record).FirstErr()
		all = append(all, time.Since(sent))
		return err
	})
	if err == nil {
		slices.Sort(all)
		s.record("lone.p50", milliseconds(all.percentile(50)))
	}
	return err
}

func (s *side) coldBacklog(ctx context.Context) error {
	return s.withTopic(ctx, topic{}, func(backlog topic) error {
		if err := errors.Join(s.fill(ctx, backlog), s.evict(backlog)); err != nil {
			return err
		}
		return s.withTopic(ctx, topic{}, func(t topic) error {
			w, err := s.writeSteadily(ctx, t, sticky, nil, func(*kgo.Client) (err error) {
				for end := time.Now().Add(s.duration); err == nil && time.Now().Before(end); {
					err = errors.Join(s.read(ctx, backlog), s.evict(backlog))
				}
				return err
			})
			if err == nil {
				s.record("cold.p99", milliseconds(w.percentile(99)))
			}
			return err
		})
	})
}

// evict drops a topic's segments from the page cache.
func (s *side) evict(t topic) error { return s.syncSegments(t, uncache) }

// syncSegments puts each of a topic's segments on the disk, and then hands it to next.
func (s *side) syncSegments(t topic, next func(*os.File) error) error {
	segments, err := filepath.Glob(filepath.Join(s.cluster.Dir, "*", "data", t.name+"-*", "*.log"))
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, name := range segments {
		group.Go(func() error {
			f, err := os.Open(name)
			if err != nil {
				return err
			}
			return errors.Join(f.Sync(), next(f), f.Close())
		})
	}
	return group.Wait()
}
