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

func (s *side) kill(ctx context.Context) error {
	return s.loseEach(ctx, "kill", quickRetries(), killNode, (*testkit.Node).Start)
}

// killDefault first outwaits the client's minimum age of metadata. Otherwise it would
// measure what is left of that since the client started.
func (s *side) killDefault(ctx context.Context) error {
	const metadataMinAge = 5 * time.Second
	return s.loseEach(ctx, "kill-default", nil, func(n *testkit.Node) error {
		return errors.Join(wait.Sleep(ctx, metadataMinAge), killNode(n))
	}, (*testkit.Node).Start)
}

func killNode(n *testkit.Node) error {
	n.Kill()
	return nil
}

// freeze stops each node for as long as the others take to do without it.
//
// The kernel still accepts connections for a frozen process. franz-go queues up to
// five retries for it, and holds their records until each has waited out two
// handshakes, even once it knows of a new leader. Only the overhead bounds a
// handshake, so that is as short as the client allows. It can still add a second.
func (s *side) freeze(ctx context.Context) error {
	opts := append(quickRetries(), kgo.RequestTimeoutOverhead(100*time.Millisecond))
	return s.loseEach(ctx, "freeze", opts, (*testkit.Node).Freeze, (*testkit.Node).Thaw)
}

// loseEach records the median and the worst pause after a fault of each node in turn,
// and so of the active controller at least once.
func (s *side) loseEach(ctx context.Context, name string, opts []kgo.Opt, fault, mend func(*testkit.Node) error) error {
	var pauses waits
	for _, n := range s.cluster.Nodes {
		pause, err := s.pause(ctx, opts, func() error { return fault(n) }, func() error { return mend(n) })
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
