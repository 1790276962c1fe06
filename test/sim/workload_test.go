package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/test/checker"
)

const (
	logTopic   = "log"   // Its first partition is trimmed.
	tableTopic = "table" // Compacted.
	tempTopic  = "temp"  // Deleted and created again.
	bankTopic  = "bank"  // Written in transactions.
)

// topic describes one of the workload's topics, or one of the coordinators'.
func (p plan) topic(name string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: -1}
	if p.stated {
		topic.ReplicationFactor = factor
	}
	if name == logTopic || name == bankTopic {
		topic.NumPartitions = 2
	}
	topic.Configs = configs("internal.segment.bytes", "4096", "index.interval.bytes", "512")
	if name == tableTopic || name == group.Topic || name == txn.Topic || name == share.Topic || name == bankTopic && p.compactBank {
		topic.Configs = append(topic.Configs, configs(
			"cleanup.policy", "compact", "delete.retention.ms", "2000", "min.cleanable.dirty.ratio", "0.1", "segment.ms", "5000")...)
	} else if p.hasBucket() {
		topic.Configs = append(topic.Configs, configs(config.TieredKey, "true")...)
	}
	return topic
}

func configs(pairs ...string) (all []kmsg.CreateTopicsRequestTopicConfig) {
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, kmsg.CreateTopicsRequestTopicConfig{Name: pair[0], Value: &pair[1]})
	}
	return all
}

// create reports whether a topic came to exist.
func (c *client) create(topic kmsg.CreateTopicsRequestTopic) bool {
	return c.await("topic "+topic.Topic+" could not be created", func() error { return c.tryCreate(topic) })
}

func (c *client) tryCreate(topic kmsg.CreateTopicsRequestTopic) error {
	response, err := ask[*kmsg.CreateTopicsResponse](c, c.anyBroker(), 7,
		&kmsg.CreateTopicsRequest{TimeoutMillis: millis(serverTimeout), Topics: []kmsg.CreateTopicsRequestTopic{topic}})
	if err == nil {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}

// startWorkload creates the topics and starts the clients.
func (w *world) startWorkload() bool {
	c := w.newClient()
	defer c.close()
	topics := []string{logTopic, tableTopic, tempTopic, group.Topic}
	if w.plan.bank {
		topics = append(topics, bankTopic, txn.Topic)
	}
	if w.plan.queue {
		topics = append(topics, lettersTopic, share.Topic)
	}
	if slices.ContainsFunc(topics, func(name string) bool { return !c.create(w.plan.topic(name)) }) {
		return false
	}
	w.logID = w.image().Topic(logTopic).ID
	for _, r := range []*route{newRoute(logTopic, 0), newRoute(logTopic, 1), newRoute(tableTopic, 0), newRoute(tempTopic, 0)} {
		w.goClient(func(c *client) { (&producer{client: c, route: new(*r), idempotent: true}).run() })
		w.goClient(func(c *client) { c.consume(new(*r), checker.Uncommitted) })
	}
	w.goClient(func(c *client) { (&producer{client: c, route: newRoute(logTopic, 1)}).run() })
	for _, classic := range w.plan.classic {
		w.goClient(func(c *client) { (&member{client: c, classic: classic}).run() })
	}
	if w.plan.bank {
		w.openBank()
	}
	time.Sleep(time.Second)
	return !w.plan.queue || w.startWorkers(c)
}

// goClient runs a client of its own.
func (w *world) goClient(f func(*client)) {
	c := w.newClient()
	w.actors.Go(func() {
		defer c.close()
		f(c)
	})
}
