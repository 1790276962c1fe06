package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/storage/bucket"
)

// segmentsLimit allows for rolling and uploading each segment in earnest.
const segmentsLimit = 20 * time.Minute

// moreSegments measures a cluster with a hundredth of --segments in its bucket, and then with all.
func (s *side) moreSegments(ctx context.Context) error {
	return s.withBucket(ctx, 0, func(b store) error {
		// Each batch has one record, and each segment one batch.
		t := s.segmented(topic{}, tiered, nothingKept, fmt.Sprint("internal.segment.bytes=", 3*recordSize/2))
		return s.withTopic(ctx, t, func(t topic) error {
			few := s.segments / 100
			if err := s.withSegments(ctx, b, t, "few-segments", few, few); err != nil {
				return err
			}
			return s.withSegments(ctx, b, t, "many-segments", s.segments-few, s.segments)
		})
	})
}

// withSegments adds segments to reach a total, and measures a failover and a restart.
func (s *side) withSegments(ctx context.Context, b store, t topic, name string, add, total int) error {
	client, err := s.producer(t, append(quickRetries(), kgo.ProducerBatchMaxBytes(3*recordSize/2), kgo.MaxBufferedRecords(100))...)
	if err != nil {
		return err
	}
	defer client.Close()
	err = produce(ctx, client, add, func(i int) *kgo.Record {
		return &kgo.Record{Partition: int32(i % t.partitions), Value: cut(s.payload.random, i, recordSize)}
	})
	found := 0
	if err = errors.Join(err, s.awaitOnlyRemote(ctx, t), s.eachSegment(ctx, b, t, func(bucket.Object) error { found++; return nil })); err != nil {
		return err
	} else if found < total {
		return fmt.Errorf("the bucket has %d segments, not %d", found, total)
	}
	start, victim := time.Now(), s.cluster.Node(1)
	victim.Kill()
	if err := writeToAll(ctx, client, t); err != nil {
		return err
	}
	s.record(name+".failover", milliseconds(time.Since(start)))
	if err := errors.Join(victim.Start(), s.cluster.AwaitInSync(ctx), s.restart(ctx, name)); err != nil {
		return err
	}
	// It leads again, both to load its partitions' manifests and to be worth killing next time.
	if _, err := s.admin.ElectLeaders(ctx, 0, nil); err != nil {
		return err
	}
	if err := wait.Sleep(ctx, settling); err != nil {
		return err
	}
	u, err := victim.Usage()
	if err == nil {
		s.record(name+".memory", float64(u.Resident)/mib)
	}
	return err
}
