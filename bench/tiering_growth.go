package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

const (
	// segmentGrowth is how many times the segments of the first measurement the second has.
	segmentGrowth = 100
	// segmentsLimit allows for a disk on which creating files is slow.
	segmentsLimit = 6 * time.Minute
)

// moreSegments measures a cluster with a hundredth of --segments in its bucket, and then with all.
// The bucket is a folder, since an S3 server on the same machine takes minutes to accept so many objects.
func (s *side) moreSegments(ctx context.Context) error {
	folder, err := os.MkdirTemp(s.cluster.Dir, "bucket-")
	if err != nil {
		return err
	}
	b, err := newUnsyncedFolder(folder)
	if err != nil {
		return err
	}
	err = s.whileStopped(ctx, func() error {
		for _, n := range s.cluster.Nodes {
			n.Properties[config.RemoteURLKey] = b.URL()
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := s.withSegments(ctx, b, "few-segments", s.segments/segmentGrowth); err != nil {
		return err
	}
	return s.withSegments(ctx, b, "many-segments", s.segments)
}

// withSegments measures failovers and restarts with a topic that has at least so many segments in the bucket.
func (s *side) withSegments(ctx context.Context, b unsyncedFolder, name string, segments int) error {
	return s.withTopic(ctx, s.segmented(topic{}, tiered, nothingKept), func(t topic) error {
		start := time.Now()
		if err := s.fillBucket(ctx, b, t, segments); err != nil {
			return err
		}
		log.Printf("Putting %d segments in the bucket took %v", segments, time.Since(start).Round(time.Second/10))
		for range s.rounds {
			if err := s.failOverAndRestart(ctx, t, name); err != nil {
				return err
			}
		}
		return s.checkSegments(ctx, b, t, segments)
	})
}

func (s *side) failOverAndRestart(ctx context.Context, t topic, name string) error {
	client, err := s.producer(t, append(quickRetries(), kgo.ProducerLinger(0))...)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := errors.Join(s.leadAgain(ctx), writeToAll(ctx, client, t)); err != nil {
		return err
	}
	start, victim := time.Now(), s.cluster.Node(1)
	victim.Kill()
	if err := writeToAll(ctx, client, t); err != nil {
		return err
	}
	s.record(name+".failover", milliseconds(time.Since(start)))
	if err := errors.Join(victim.Start(), s.cluster.AwaitInSync(ctx), s.restart(ctx, name), s.leadAgain(ctx)); err != nil {
		return err
	}
	// A new leader looks through all its objects after twenty task intervals, and that is to count.
	if err := wait.Sleep(ctx, 20*taskInterval+settling); err != nil {
		return err
	}
	u, err := victim.Usage()
	if err == nil {
		s.record(name+".memory", float64(u.Resident)/mib)
	}
	return err
}

// leadAgain gives each node its own partitions back.
func (s *side) leadAgain(ctx context.Context) error {
	_, err := s.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
	return errors.Join(err, s.cluster.AwaitInSync(ctx))
}

// checkSegments shows that the brokers took the objects as their own: they have deleted none, and
// serve every partition's first record from them.
func (s *side) checkSegments(ctx context.Context, b bucket.Store, t topic, want int) error {
	found := 0
	if err := s.eachSegment(ctx, b, t, func(bucket.Object) error { found++; return nil }); err != nil {
		return err
	}
	if found < want {
		return fmt.Errorf("the bucket has %d segments, not %d", found, want)
	}
	client, err := s.cluster.Client(kgo.ConsumeTopics(t.name))
	if err != nil {
		return err
	}
	defer client.Close()
	for seen := 0; seen < t.partitions; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if r.Offset == 0 && string(r.Value) == smallSegmentValue {
				seen++
			}
		})
	}
	return nil
}
