package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

// linkRoundTrip is the time between brokers in the row of distance.
const linkRoundTrip = 60 * time.Millisecond

func roundTrips(d time.Duration) float64 { return float64(d) / float64(linkRoundTrip) }

// distance restarts the cluster with a delaying proxy before each broker's inter-broker
// listener, and leaves it without them. So it needs a trial to itself.
func (s *side) distance(ctx context.Context) error {
	var proxies sync.WaitGroup
	defer proxies.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, n := range s.cluster.Nodes {
		addr, err := n.Reserve()
		if err != nil {
			return err
		}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		proxies.Go(func() { serveDelayed(ctx, listener, addr, linkRoundTrip/2) })
		n.Properties["listeners"] += ",DISTANT://" + addr
		n.Properties["advertised.listeners"] = fmt.Sprintf("PLAINTEXT://%s,DISTANT://%s", n.Addr, listener.Addr())
		n.Properties["listener.security.protocol.map"] += ",DISTANT:PLAINTEXT"
		n.Properties["inter.broker.listener.name"] = "DISTANT"
		n.Kill()
	}
	if err := s.cluster.Start(ctx); err != nil {
		return err
	}
	return s.withTopic(ctx, topic{}, func(probed topic) error {
		return errors.Join(s.commitUnderLoad(ctx, probed), s.commitBesideACopy(ctx, probed))
	})
}

func (s *side) commitUnderLoad(ctx context.Context, probed topic) error {
	return s.withTopic(ctx, topic{}, func(busy topic) error {
		_, err := s.writeSteadily(ctx, busy, scattered, nil, func(*kgo.Client) error {
			end := time.Now().Add(s.duration)
			w, err := s.timeCommits(ctx, probed, func() bool { return time.Now().After(end) })
			if err == nil {
				s.record("distance.commit", roundTrips(w.percentile(50)))
			}
			return err
		})
		return err
	})
}

// commitBesideACopy gives a full partition a second replica.
func (s *side) commitBesideACopy(ctx context.Context, probed topic) error {
	return s.withTopic(ctx, topic{partitions: 1, copies: 1}, func(t topic) error {
		if err := s.fill(ctx, t); err != nil {
			return err
		}
		copying, copied := context.WithCancel(ctx)
		var group errgroup.Group
		group.Go(func() error {
			defer copied()
			took, err := s.copyOnce(ctx, t)
			if err == nil {
				s.record("distance.copy", roundTrips(took)*4/float64(s.size))
			}
			return err
		})
		w, err := s.timeCommits(ctx, probed, func() bool { return copying.Err() != nil })
		if err = errors.Join(err, group.Wait()); err == nil {
			s.record("distance.beside", roundTrips(w.percentile(50)))
		}
		return err
	})
}

func (s *side) copyOnce(ctx context.Context, t topic) (time.Duration, error) {
	topics, err := s.admin.ListTopics(ctx, t.name)
	if err = errors.Join(err, topics.Error()); err != nil {
		return 0, err
	}
	leader, start := topics[t.name].Partitions[0].Leader, time.Now()
	var plan kadm.AlterPartitionAssignmentsReq
	plan.Assign(t.name, 0, []int32{leader, leader%3 + 1})
	replies, err := s.admin.AlterPartitionAssignments(ctx, plan)
	if err = errors.Join(err, replies.Error()); err != nil {
		return 0, err
	}
	err = testkit.Await(ctx, func() error {
		topics, err := s.admin.ListTopics(ctx, t.name)
		if err == nil && len(topics[t.name].Partitions[0].ISR) < 2 {
			return errors.New("the new replica is not in sync")
		}
		return err
	})
	return time.Since(start), err
}

// timeCommits writes a record to every partition, and so over every link, and waits for all
// of them. It repeats that until done.
func (s *side) timeCommits(ctx context.Context, t topic, done func() bool) (all waits, err error) {
	client, err := s.producer(t, kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for err = writeToAll(ctx, client, t); err == nil && (len(all) == 0 || !done()); {
		start := time.Now()
		err = writeToAll(ctx, client, t)
		all = append(all, time.Since(start))
	}
	slices.Sort(all)
	return all, err
}
