package dev

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-log/tidemark/internal/base/wait"
)

const (
	demoTopic      = "demo"
	demoPartitions = 6
	demoTick       = 50 * time.Millisecond
)

// traffic is a producer and a group of one consumer, to give the console
// something to show. Its client starts with the first press of the button.
type traffic struct {
	brokers []string
	logger  *slog.Logger
	life    context.Context
	end     context.CancelFunc
	start   sync.Once
	running sync.WaitGroup

	on    atomic.Bool
	tally tally
	// idPrefix tells this process's records from those of an earlier one, and from a user's.
	idPrefix string
}

func newTraffic(brokers []string, logger *slog.Logger) *traffic {
	t := &traffic{brokers: brokers, logger: logger, idPrefix: rand.Text()[:6] + "-"}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

func (t *traffic) set(on bool) {
	t.on.Store(on)
	t.start.Do(func() { t.running.Go(t.run) })
}

// close must not overlap set.
func (t *traffic) close() {
	t.end()
	t.running.Wait()
}

func (t *traffic) run() {
	for t.life.Err() == nil {
		client, err := kgo.NewClient(
			kgo.WithContext(t.life), kgo.SeedBrokers(t.brokers...), kgo.ClientID("demo"), kgo.DefaultProduceTopic(demoTopic),
			kgo.ConsumerGroup("demo-reader"), kgo.ConsumeTopics(demoTopic),
			kgo.AutoCommitInterval(time.Second), kgo.SessionTimeout(6*time.Second), kgo.FetchMaxWait(500*time.Millisecond),
			// The client's own timers would hide how soon the cluster fails over.
			kgo.MetadataMinAge(100*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
			kgo.ProduceRequestTimeout(4*time.Second), kgo.RequestTimeoutOverhead(time.Second), kgo.UnknownTopicRetries(-1),
		)
		if err != nil {
			t.logger.Error("The demo's client cannot start", "error", err)
			return
		}
		t.runUntilDeleted(client)
		client.Close()
		t.tally.forget()
	}
}

// runUntilDeleted returns if the topic is deleted, since a client does not follow a name to a new topic.
func (t *traffic) runUntilDeleted(client *kgo.Client) {
	admin := kadm.NewClient(client)
	// Creating fails while a broker is down.
	for err := createTopic(t.life, admin); err != nil && !errors.Is(err, kerr.TopicAlreadyExists); err = createTopic(t.life, admin) {
		if wait.Sleep(t.life, demoTick) != nil {
			return
		}
	}
	ctx, cancel := context.WithCancel(t.life)
	var workers sync.WaitGroup
	workers.Go(func() { t.write(ctx, client) })
	workers.Go(func() { t.read(ctx, client) })
	awaitDeletion(ctx, admin)
	cancel()
	workers.Wait()
}

// awaitDeletion returns once the topic has been made anew, by somebody else or by itself.
func awaitDeletion(ctx context.Context, admin *kadm.Client) {
	var id kadm.TopicID
	for next := time.Duration(0); wait.Sleep(ctx, next) == nil; next = time.Second {
		topics, _ := admin.ListTopics(ctx, demoTopic)
		switch topic, answered := topics[demoTopic]; {
		case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
			// The broker may only be behind, which the controller's refusal then shows.
			if createTopic(ctx, admin) == nil {
				return
			}
		case !answered || topic.Err != nil:
		case id == kadm.TopicID{}:
			id = topic.ID
		case id != topic.ID:
			return
		}
	}
}

func (t *traffic) write(ctx context.Context, client *kgo.Client) {
	ticker := time.NewTicker(demoTick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			if !t.on.Load() {
				continue
			}
			// A slow tide makes a livelier chart than a flat line.
			for range 10 + int(5*math.Sin(float64(now.Unix())/10)) {
				n := t.tally.send()
				record := kgo.KeyStringRecord(fmt.Sprint("c-", n%97), fmt.Sprintf(`{"order":%d,"customer":"c-%d","cents":%d}`, n, n%97, n*7919%20000))
				record.Headers = []kgo.RecordHeader{{Key: "id", Value: fmt.Append(nil, t.idPrefix, n)}}
				client.Produce(ctx, record, func(_ *kgo.Record, err error) { t.tally.answered(n, err) })
			}
		}
	}
}

func (t *traffic) read(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			for _, header := range r.Headers {
				number, ours := strings.CutPrefix(string(header.Value), t.idPrefix)
				if n, err := strconv.ParseInt(number, 10, 64); ours && err == nil {
					t.tally.consumed(n)
				}
			}
		})
	}
}

func createTopic(ctx context.Context, admin *kadm.Client) error {
	settings := map[string]*string{"retention.bytes": new("16777216"), "segment.bytes": new("4194304")}
	_, err := admin.CreateTopic(ctx, demoPartitions, Nodes, settings, demoTopic)
	return err
}
