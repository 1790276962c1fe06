package api

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// internalTopicMillis is how long FindCoordinator waits for a topic that it creates.
const internalTopicMillis = 3000

// internalTopic returns a coordinator's topic, which its first client creates.
func (c *call) internalTopic(kind coordinator.Type) (*metadata.Topic, error) {
	if t := c.image.Topic(kind.Topic); t != nil {
		return t, nil
	}
	spec := kind.Spec(c.config, c.image)
	spec.Configs["cleanup.policy"] = "compact"
	c.fitToBrokers(&spec, kind.FactorKey)
	err := c.createInternalTopic(kind, spec)
	c.image = c.Image()
	if t := c.image.Topic(kind.Topic); t != nil {
		return t, nil
	}
	if err == nil {
		return nil, kerr.CoordinatorNotAvailable
	}
	// Clients ask again and again, and most of them hide the message.
	now, last := time.Now().Unix(), c.internalTopicWarned[kind.Topic]
	if then := last.Load(); now-then >= 60 && last.CompareAndSwap(then, now) {
		c.Logger.Warn("Clients must wait for their coordinator, because its topic cannot be created yet.", "topic", kind.Topic, "error", err)
	}
	return nil, errcode.New(kerr.CoordinatorNotAvailable, "Topic %s cannot be created yet: %v", kind.Topic, err)
}

// fitToBrokers lowers a factor that nobody stated to the number of brokers, and
// marks the topic to gain copies as more join. Level 1 has no such mark.
func (c *call) fitToBrokers(spec *coordinator.TopicSpec, factorKey string) {
	factor := controller.DefaultFactor(c.image)
	if c.config.States(factorKey) || factor == metadata.SafeFactor || c.image.Level() < metadata.Level2 {
		return
	}
	spec.ReplicationFactor = int16(factor)
	spec.Configs[config.AddReplicasKey] = "true"
}

// createInternalTopic never settles for fewer copies than the spec has: without
// the mark, a topic made while the cluster was starting would stay weak for good.
func (c *call) createInternalTopic(kind coordinator.Type, spec coordinator.TopicSpec) error {
	brokers := 0
	for range c.image.Brokers() {
		brokers++
	}
	if brokers < int(spec.ReplicationFactor) {
		return fmt.Errorf("%s is %d, but the cluster has %d broker(s); start more or lower the setting", kind.FactorKey, spec.ReplicationFactor, brokers)
	}
	topic := kmsg.CreateTopicsRequestTopic{Topic: kind.Topic, NumPartitions: spec.Partitions, ReplicationFactor: spec.ReplicationFactor}
	for _, key := range slices.Sorted(maps.Keys(spec.Configs)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(spec.Configs[key])})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.TimeoutMillis, req.Topics = req.MaxVersion(), internalTopicMillis, []kmsg.CreateTopicsRequestTopic{topic}
	resp, err := forward[*kmsg.CreateTopicsResponse](c, req, internalTopicMillis)
	if err == nil && len(resp.Topics) == 1 {
		err = errcode.FromReply(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}
