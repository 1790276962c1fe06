package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const (
	growth = 10
	// fileLimit is far below the partitions that a node then holds.
	fileLimit = 4096
)

func limitFiles(n *testkit.Node) { n.Prefix = []string{"prlimit", fmt.Sprint("--nofile=", fileLimit)} }

func (s *side) morePartitions(ctx context.Context) error {
	for _, step := range []func() error{
		func() error { return s.busyPartition(ctx, "busy.alone") },
		func() error { return s.holdPartitions(ctx, "crowded", growth) },
		func() error { return s.busyPartition(ctx, "busy.crowded") },
		func() error { return s.restart(ctx, "crowded") },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (s *side) busyPartition(ctx context.Context, key string) error {
	return s.withTopic(ctx, topic{partitions: 1}, func(t topic) error {
		for range s.rounds {
			c, err := s.write(ctx, t, workload{}, s.size*mib/2)
			if err != nil {
				return err
			}
			s.record(key, c.wall.Seconds()/(s.gibibytes()/2))
		}
		return nil
	})
}

// moreConnections alternates between the two counts, so that both meet the same
// noise of the machine.
func (s *side) moreConnections(ctx context.Context) error {
	for range s.rounds {
		err := errors.Join(
			s.connect(ctx, "few", s.conns), s.connect(ctx, "many", growth*s.conns),
			s.connectBare(ctx, "bare-few", s.conns), s.connectBare(ctx, "bare-many", growth*s.conns))
		if err != nil {
			return err
		}
	}
	return nil
}

// moreData fills one node in ten equal steps of four times --size. After the first
// and the last it kills the node, and times its return.
func (s *side) moreData(ctx context.Context) error {
	return s.withTopic(ctx, topic{}, func(t topic) error {
		var writing time.Duration
		for step := 1; step <= growth; step++ {
			c, err := s.write(ctx, t, workload{batchBytes: megabyteBatch}, 4*s.size*mib)
			// Otherwise only the smaller size would be spared the disk.
			written := time.Now()
			err = errors.Join(err, s.syncSegments(t, func(*os.File) error { return nil }))
			writing += c.wall + time.Since(written)
			if name := map[int]string{1: "small", growth: "large"}[step]; err == nil && name != "" {
				s.record(name+".write", writing.Seconds())
				err = s.crash(ctx, name, t)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// crash records a lone node's peak of memory, and its time from kill -9 to a write.
func (s *side) crash(ctx context.Context, name string, t topic) error {
	u, err := s.usage()
	if err != nil {
		return err
	}
	s.record(name+".memory", float64(u.PeakResident)/mib)
	s.cluster.Node(1).Kill()
	start := time.Now()
	if err := errors.Join(s.cluster.Launch(), s.touch(ctx, t)); err != nil {
		return err
	}
	s.record(name+".recover", time.Since(start).Seconds())
	return nil
}

// simulated runs the Go benchmarks that stand in for a cluster of 100 brokers.
func (s *side) simulated(ctx context.Context) error {
	root, err := testkit.Path()
	if err != nil {
		return err
	}
	for _, b := range []struct{ key, pkg, name string }{
		{"simulated.death", "./internal/controller", "BenchmarkBrokerDeath"},
		{"simulated.plan", "./internal/controller/placement", "BenchmarkPlan"},
	} {
		cmd := testkit.Command(ctx, "go", "test", "-vet=off", "-run", "^$", "-bench", "^"+b.name+"$", "-benchtime", "1x", b.pkg)
		cmd.Dir = root
		nanoseconds, err := figureFrom(cmd, `([\d.]+) ns/op`)
		if err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
		s.record(b.key, nanoseconds/1e9)
	}
	return nil
}
