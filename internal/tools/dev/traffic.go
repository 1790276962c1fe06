package dev

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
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

	on                         atomic.Bool
	acknowledged, read, failed atomic.Int64
}

func newTraffic(brokers []string, logger *slog.Logger) *traffic {
	t := &traffic{brokers: brokers, logger: logger}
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
	defer client.Close()
	var reader sync.WaitGroup
	defer reader.Wait()
	reader.Go(func() {
		for t.life.Err() == nil {
			t.read.Add(int64(client.PollFetches(t.life).NumRecords()))
		}
	})
	t.write(client)
}

func (t *traffic) write(client *kgo.Client) {
	ticker := time.NewTicker(demoTick)
	defer ticker.Stop()
	for created, sent := false, 0; ; {
		select {
		case <-t.life.Done():
			return
		case now := <-ticker.C:
			if created = created || t.createTopic(client); !created || !t.on.Load() {
				continue
			}
			// A slow tide makes a livelier chart than a flat line.
			for range 10 + int(5*math.Sin(float64(now.Unix())/10)) {
				sent++
				value := fmt.Sprintf(`{"order":%d,"customer":"c-%d","cents":%d}`, sent, sent%97, sent*7919%20000)
				client.Produce(t.life, kgo.KeyStringRecord(fmt.Sprint("c-", sent%97), value), t.count)
			}
		}
	}
}

func (t *traffic) count(_ *kgo.Record, err error) {
	if err == nil {
		t.acknowledged.Add(1)
	} else {
		t.failed.Add(1)
	}
}

// createTopic fails while a broker is down, and is then tried again.
func (t *traffic) createTopic(client *kgo.Client) bool {
	settings := map[string]*string{"retention.bytes": new("16777216"), "segment.bytes": new("4194304")}
	_, err := kadm.NewClient(client).CreateTopic(t.life, demoPartitions, Nodes, settings, demoTopic)
	return err == nil || errors.Is(err, kerr.TopicAlreadyExists)
}
