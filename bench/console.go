package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const httpKey = "tidemark.http.listen"

func serveHTTP(n *testkit.Node) {
	// Without a port the console stays off, and the row fails at its first request.
	n.Properties[httpKey], _ = n.Reserve()
}

// console measures what watching costs in two ways. Lost throughput matters
// most, but is smaller than the noise between rounds. CPU time is exact.
func (s *side) console(ctx context.Context) error {
	var plain, watched []time.Duration
	for range 2 * s.rounds {
		for _, times := range []*[]time.Duration{&plain, &watched} {
			err := s.withTopic(ctx, topic{}, func(t topic) error {
				return s.whileWatching(ctx, times == &watched, func() error {
					c, err := s.write(ctx, t, workload{}, s.size*mib)
					*times = append(*times, c.wall)
					return err
				})
			})
			if err != nil {
				return err
			}
		}
	}
	s.record("console.loss", 100*max(0, 1-slices.Min(plain).Seconds()/slices.Min(watched).Seconds()))

	const looks = 100
	return s.withTopic(ctx, topic{}, func(topic) error {
		c, err := s.costOf(func() (err error) {
			for i := 0; i < looks && err == nil; i++ {
				err = s.look(ctx)
			}
			return err
		})
		if err == nil {
			s.record("console.cpu", 100*c.cpu.Seconds()/looks/float64(runtime.NumCPU()))
		}
		return err
	})
}

// whileWatching runs work, and if watch is set looks once a second meanwhile.
func (s *side) whileWatching(ctx context.Context, watch bool, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	for watch {
		if err := s.look(ctx); err != nil {
			return errors.Join(err, <-done)
		}
		select {
		case err := <-done:
			return err
		case <-time.After(time.Second):
		}
	}
	return <-done
}

// look refreshes the console's overview, and scrapes every node.
func (s *side) look(ctx context.Context) error {
	errs := []error{get(ctx, s.cluster.Node(1), "/api/overview")}
	for _, n := range s.cluster.Nodes {
		errs = append(errs, get(ctx, n, "/metrics"))
	}
	return errors.Join(errs...)
}

func get(ctx context.Context, n *testkit.Node, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.Properties[httpKey]+path, nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", request.URL, reply.Status)
	}
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}
