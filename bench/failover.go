package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// pause returns the longest that a write waited around a fault. It goes on for
// a second after every partition has taken a write, to catch a second stall.
func (s *side) pause(ctx context.Context, opts []kgo.Opt, fault, mend func() error) (longest time.Duration, err error) {
	err = s.withTopic(ctx, topic{}, func(t topic) error {
		w, err := s.writeSteadily(ctx, t, scattered, opts, func(client *kgo.Client) error {
			return errors.Join(fault(), writeToAll(ctx, client, t), wait.Sleep(ctx, time.Second))
		})
		if err == nil {
			longest = w.percentile(100)
		}
		return errors.Join(err, mend(), s.cluster.AwaitInSync(ctx))
	})
	return longest, err
}

func (s *side) kill(ctx context.Context) error        { return s.killEach(ctx, "kill", quickRetries()) }
func (s *side) killDefault(ctx context.Context) error { return s.killEach(ctx, "kill-default", nil) }

func (s *side) killEach(ctx context.Context, name string, opts []kgo.Opt) error {
	var pauses waits
	for _, n := range s.cluster.Nodes {
		pause, err := s.pause(ctx, opts, func() error { n.Kill(); return nil }, n.Start)
		if err != nil {
			return err
		}
		pauses = append(pauses, pause)
	}
	slices.Sort(pauses)
	s.record(name+".median", milliseconds(pauses.percentile(50)))
	s.record(name+".worst", milliseconds(pauses.percentile(100)))
	return nil
}

// freeze stops the active controller, which is the worst node to lose, so that
// neither side depends on luck.
//
// The kernel still accepts connections for a frozen process. franz-go queues up to
// five retries for it, and holds their records until each has waited out two
// handshakes, even once it knows of a new leader. Only the overhead bounds a
// handshake, so that is as short as the client allows. It can still add a second,
// so this takes the better of two rounds.
func (s *side) freeze(ctx context.Context) (err error) {
	for i := 0; i < min(s.rounds, 2) && err == nil; i++ {
		err = s.freezeOnce(ctx)
	}
	return err
}

func (s *side) freezeOnce(ctx context.Context) error {
	id, err := s.activeController(ctx)
	if err != nil {
		return err
	}
	n := s.cluster.Node(id)
	pause, err := s.pause(ctx, append(quickRetries(), kgo.RequestTimeoutOverhead(100*time.Millisecond)), n.Freeze, n.Thaw)
	if err == nil {
		s.record("freeze.pause", pause.Seconds())
	}
	return err
}

func (s *side) activeController(ctx context.Context) (int32, error) {
	client, err := s.cluster.Client()
	if err != nil {
		return 0, err
	}
	defer client.Close()
	return testkit.ActiveController(ctx, client)
}

func (s *side) rolling(ctx context.Context) error {
	return s.withTopic(ctx, topic{}, func(t topic) error {
		w, err := s.writeSteadily(ctx, t, scattered, quickRetries(), func(*kgo.Client) error {
			for _, n := range s.cluster.Nodes {
				if err := errors.Join(n.Stop(ctx), n.Start(), s.cluster.AwaitInSync(ctx), wait.Sleep(ctx, time.Second)); err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil {
			s.record("rolling.pause", milliseconds(w.percentile(100)))
		}
		return err
	})
}
