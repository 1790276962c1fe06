package main

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// read consumes what fill wrote.
func (s *side) read(ctx context.Context, t topic, opts ...kgo.Opt) error {
	client, err := s.cluster.Client(append(opts, kgo.ConsumeTopics(t.name))...)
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
		return errors.Join(
			s.readBacklog(ctx, "read", t, 1),
			s.readBacklog(ctx, "read4", t, passes),
			s.readBacklog(ctx, "read-tls", t, 1, s.overTLS()...))
	})
}

// passes is how often a backlog is read. Once is too short to time well.
const passes = 4

// readBacklog measures the passes over a topic, with so many consumers at once.
func (s *side) readBacklog(ctx context.Context, name string, t topic, consumers int, opts ...kgo.Opt) error {
	c, err := s.costOf(func() error {
		var group errgroup.Group
		group.SetLimit(consumers)
		for range passes {
			group.Go(func() error { return s.read(ctx, t, opts...) })
		}
		return group.Wait()
	})
	if err == nil {
		s.recordCost(name, c, passes*s.gibibytes())
	}
	return err
}
