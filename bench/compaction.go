package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/base/wait"
)

// compaction writes distinct keys, and last of all the first key again. The
// cleaner has been through every key once the first record is gone.
func (s *side) compaction(ctx context.Context) error {
	t, err := s.create(ctx, topic{partitions: 1, config: map[string]*string{"segment.ms": new("1000")}})
	if err != nil {
		return err
	}
	client, err := s.producer(t, kgo.ProducerBatchMaxBytes(megabyteBatch))
	if err != nil {
		return err
	}
	defer client.Close()
	err = produce(ctx, client, s.keys+1, func(i int) *kgo.Record {
		return &kgo.Record{Key: strconv.AppendInt(nil, int64(i%s.keys), 10), Value: []byte("value")}
	})
	// A later write rolls the segment, which compaction would otherwise leave alone.
	if err = errors.Join(err, wait.Sleep(ctx, 2*time.Second), writeToAll(ctx, client, t)); err != nil {
		return err
	}
	before, err := s.usage()
	if err != nil {
		return err
	}
	start := time.Now()
	err = firstRefusal(s.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{
		{Name: "cleanup.policy", Value: new("compact")},
		{Name: "min.cleanable.dirty.ratio", Value: new("0")},
	}, t.name))
	for first := int64(0); first == 0 && err == nil; {
		if err = wait.Sleep(ctx, time.Second/4); err == nil {
			first, err = s.firstOffset(ctx, t)
		}
	}
	u, usageErr := s.usage()
	if err = errors.Join(err, usageErr); err == nil {
		s.record("compaction.time", time.Since(start).Seconds())
		s.record("compaction.memory", float64(u.PeakResident-before.Resident)/mib)
	}
	return err
}

func (s *side) firstOffset(ctx context.Context, t topic) (int64, error) {
	client, err := s.cluster.Client(kgo.ConsumeTopics(t.name))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	for {
		fetches := client.PollRecords(ctx, 1)
		if err := fetches.Err(); err != nil {
			return 0, err
		}
		if records := fetches.Records(); len(records) > 0 {
			return records[0].Offset, nil
		}
	}
}
