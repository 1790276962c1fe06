package main

import (
	"context"
	"errors"
	"time"
)

// settling lets what follows a burst of work finish before a node counts as idle.
const settling = 3 * time.Second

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
	if err := sleep(ctx, settling); err != nil {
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

// crowd creates --partitions partitions and writes to each. Kafka takes at most
// 10,000 in one request.
func (s *side) crowd(ctx context.Context) error {
	const most = 5000
	for left := s.partitions; left > 0; left -= most {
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
	c, err := s.costOf(func() error { return s.crowd(ctx) })
	if err != nil {
		return err
	}
	s.record("partitions.create", c.wall.Seconds())

	if err := errors.Join(s.cluster.AwaitInSync(ctx), sleep(ctx, settling)); err != nil {
		return err
	}
	if c, err = s.costOf(func() error { return sleep(ctx, s.duration) }); err != nil {
		return err
	}
	u, err := s.usage()
	if err != nil {
		return err
	}
	s.record("partitions.cpu", 100*c.cpu.Seconds()/c.wall.Seconds())
	s.record("partitions.memory", float64(u.Resident)/mib)
	s.record("partitions.files", float64(u.OpenFiles))

	n := s.cluster.Node(1)
	if err := errors.Join(n.Stop(ctx), s.cluster.AwaitInSync(ctx)); err != nil {
		return err
	}
	start := time.Now()
	if err := errors.Join(n.Start(), s.cluster.AwaitInSync(ctx)); err != nil {
		return err
	}
	s.record("partitions.restart", time.Since(start).Seconds())
	return nil
}

func (s *side) busyPartition(ctx context.Context) error {
	rounds := func(key string) (err error) {
		for i := 0; i < s.rounds && err == nil; i++ {
			err = s.withTopic(ctx, topic{partitions: 1}, func(t topic) error {
				c, err := s.write(ctx, t, workload{}, s.size*mib/4)
				if err == nil {
					s.record(key, c.wall.Seconds()/(s.gibibytes()/4))
				}
				return err
			})
		}
		return err
	}
	if err := errors.Join(rounds("busy.alone"), s.crowd(ctx), sleep(ctx, settling)); err != nil {
		return err
	}
	return rounds("busy.crowded")
}
