package main

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/wait"
)

// settling lets what follows a burst of work finish before a node counts as idle.
const settling = 3 * time.Second

// partitionMemory is about what three new copies take, in the nodes and the kernel.
const partitionMemory = 64 << 10

// launch starts the cluster and makes its first write with three copies.
func (s *side) launch(ctx context.Context) error {
	start := time.Now()
	if err := s.cluster.Launch(); err != nil {
		return err
	}
	t, err := s.create(ctx, topic{partitions: 1})
	if err != nil {
		return err
	}
	if err := s.touch(ctx, t); err != nil {
		return err
	}
	s.firstAck = time.Since(start)
	return s.cluster.AwaitInSync(ctx)
}

func (s *side) idle(ctx context.Context) error {
	s.record("start.time", s.firstAck.Seconds())
	if err := wait.Sleep(ctx, settling); err != nil {
		return err
	}
	u, err := s.usage()
	if err == nil {
		s.record("start.memory", float64(u.Resident)/mib)
	}
	return err
}

func (s *side) peak(context.Context) error {
	u, err := s.usage()
	if err == nil {
		s.record("memory.peak", float64(u.PeakResident)/mib)
	}
	return err
}

// createAndFill creates partitions and writes to each. Kafka takes at most 10,000 in one
// request.
func (s *side) createAndFill(ctx context.Context, partitions int) error {
	const most = 3000
	for left := partitions; left > 0; left -= most {
		t, err := s.create(ctx, topic{partitions: min(left, most)})
		if err != nil {
			return err
		}
		if err := s.touch(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (s *side) manyPartitions(ctx context.Context) error {
	if err := s.holdPartitions(ctx, "partitions", 1); err != nil {
		return err
	}
	return s.restart(ctx, "partitions")
}

// holdPartitions records what it costs to create --partitions several times over,
// and then to keep them.
func (s *side) holdPartitions(ctx context.Context, name string, times int) error {
	// Otherwise the larger size would pay for more than its share of untouched memory.
	each := s.partitions * partitionMemory
	ready := newBallast(times * each)
	defer ready.free()
	start := time.Now()
	for i := range times {
		ready.keep((times - 1 - i) * each)
		if err := s.createAndFill(ctx, s.partitions); err != nil {
			return err
		}
		if i == 0 && times > 1 {
			s.record(name+".first", time.Since(start).Seconds())
		}
	}
	s.record(name+".create", time.Since(start).Seconds())

	if err := errors.Join(s.cluster.AwaitInSync(ctx), wait.Sleep(ctx, 2*settling)); err != nil {
		return err
	}
	c, err := s.costOf(func() error { return wait.Sleep(ctx, 2*s.duration) })
	if err != nil {
		return err
	}
	u, err := s.usage()
	if err == nil {
		s.record(name+".cpu", 100*c.cpu.Seconds()/c.wall.Seconds())
		s.record(name+".memory", float64(u.Resident)/mib)
		s.record(name+".files", float64(u.OpenFiles))
	}
	return err
}

// restart times a node that was stopped in good order, from its launch until it is in sync.
func (s *side) restart(ctx context.Context, name string) error {
	n := s.cluster.Node(1)
	if err := errors.Join(n.Stop(ctx), s.cluster.AwaitInSync(ctx)); err != nil {
		return err
	}
	start := time.Now()
	if err := errors.Join(n.Start(), s.cluster.AwaitInSync(ctx)); err != nil {
		return err
	}
	s.record(name+".restart", time.Since(start).Seconds())
	return nil
}
