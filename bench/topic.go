package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/testkit"
)

const usualPartitions = 6

// topic is a topic that lives for one round.
type topic struct {
	name       string
	partitions int // By default usualPartitions.
	copies     int // By default one on each node.
	sync       syncing
	config     map[string]*string
}

// syncing says when a topic's replicas sync.
type syncing int

const (
	never     syncing = iota
	byDefault         // Tidemark does before each ack, and Kafka never.
	always
)

// settings returns all that is stated for the topic.
func (t topic) settings() map[string]*string {
	all := map[string]*string{}
	switch t.sync {
	case never:
		all["flush.messages"] = new(fmt.Sprint(int64(math.MaxInt64)))
	case always:
		all["flush.messages"] = new("1")
	case byDefault:
	}
	maps.Copy(all, t.config)
	return all
}

// quickRetries shortens a client's timers, which would otherwise be what a pause
// measures.
func quickRetries() []kgo.Opt {
	return []kgo.Opt{
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.ProduceRequestTimeout(time.Second),
		kgo.RequestTimeoutOverhead(time.Second),
		kgo.DialTimeout(time.Second),
	}
}

func (s *side) newAdmin() (*kadm.Client, error) {
	client, err := s.cluster.Client(
		kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))
	if err != nil {
		return nil, err
	}
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(roundLimit.Milliseconds()))
	return admin, nil
}

// producer returns an idempotent acks=all producer that sends each record to
// the partition that it names.
func (s *side) producer(t topic, opts ...kgo.Opt) (*kgo.Client, error) {
	return s.cluster.Client(append([]kgo.Opt{
		kgo.DefaultProduceTopic(t.name),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(16 << 10),
		kgo.MaxBufferedRecords(1 << 20),
		kgo.MaxBufferedBytes(32 * mib),
		kgo.UnknownTopicRetries(-1),
	}, opts...)...)
}

// create names and creates t, and fills in its defaults.
func (s *side) create(ctx context.Context, t topic) (topic, error) {
	s.topicsRun++
	t.name = fmt.Sprintf("round%d", s.topicsRun)
	if t.partitions == 0 {
		t.partitions = usualPartitions
	}
	if t.copies == 0 {
		t.copies = len(s.cluster.Nodes)
	}
	return t, testkit.Await(ctx, func() error {
		for _, n := range s.cluster.Nodes {
			if err := n.Failure(); err != nil {
				return testkit.Fatal(err)
			}
		}
		_, err := s.admin.CreateTopic(ctx, int32(t.partitions), int16(t.copies), t.settings(), t.name)
		code, refused := errors.AsType[*kerr.Error](err)
		switch {
		case errors.Is(err, kerr.TopicAlreadyExists): // An earlier attempt got through.
			return nil
		case refused && !code.Retriable && code != kerr.InvalidReplicationFactor:
			return testkit.Fatal(err)
		}
		return err
	})
}

// withTopic runs a round on a new topic, and then deletes it.
func (s *side) withTopic(ctx context.Context, t topic, round func(topic) error) error {
	t, err := s.create(ctx, t)
	if err == nil {
		err = s.cluster.AwaitInSync(ctx)
	}
	if err == nil {
		err = s.touch(ctx, t)
	}
	if err != nil {
		return err
	}
	return errors.Join(round(t), s.delete(ctx, t))
}

func (s *side) delete(ctx context.Context, t topic) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if _, err := s.admin.DeleteTopic(ctx, t.name); err != nil {
		return err
	}
	ctx, cancel = context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	// Files that linger only add noise, so the wait may fail.
	_ = testkit.Await(ctx, func() error {
		for _, pattern := range []string{t.name + "-*", "*.deleted"} {
			if left, _ := filepath.Glob(filepath.Join(s.cluster.Dir, "*", "data", pattern)); len(left) > 0 {
				return errors.New("files remain")
			}
		}
		return nil
	})
	return nil
}

// touch writes one record to every partition, from a client of its own.
func (s *side) touch(ctx context.Context, t topic) error {
	client, err := s.producer(t, append(quickRetries(),
		kgo.ProducerLinger(0), kgo.ProduceRequestTimeout(30*time.Second), kgo.RequestTimeoutOverhead(30*time.Second))...)
	if err != nil {
		return err
	}
	defer client.Close()
	return writeToAll(ctx, client, t)
}

func writeToAll(ctx context.Context, client *kgo.Client, t topic) error {
	records := make([]*kgo.Record, t.partitions)
	for i := range records {
		records[i] = &kgo.Record{Partition: int32(i), Key: []byte("probe"), Value: []byte("x")}
	}
	// An idempotent producer does not give up a record that is in flight.
	defer context.AfterFunc(ctx, client.Close)()
	return client.ProduceSync(ctx, records...).FirstErr()
}
