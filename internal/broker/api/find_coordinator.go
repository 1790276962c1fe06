package api

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/controller"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// The kinds of coordinator.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
)

// internalTopicMillis is how long FindCoordinator waits for a topic that it creates.
const internalTopicMillis = 3000

func (c *call) findCoordinator(req *kmsg.FindCoordinatorRequest) kmsg.Response {
	if req.Version < 4 {
		req.CoordinatorKeys = []string{req.CoordinatorKey}
	}
	home := sync.OnceValues(func() (*metadata.Topic, error) { return c.internalTopic(req.CoordinatorType) })
	resp := &kmsg.FindCoordinatorResponse{}
	for _, key := range req.CoordinatorKeys {
		answer := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
		if b, err := c.coordinatorOf(req.CoordinatorType, key, home); err != nil {
			answer.ErrorCode, answer.ErrorMessage = outcome(err)
		} else if at, ok := c.reach(b); ok {
			answer.NodeID, answer.Host, answer.Port = b.ID, at.Host, at.Port
		} else {
			answer.ErrorCode, answer.ErrorMessage = outcome(kerr.CoordinatorNotAvailable)
		}
		resp.Coordinators = append(resp.Coordinators, answer)
	}
	if req.Version < 4 {
		only := resp.Coordinators[0]
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = only.ErrorCode, only.ErrorMessage, only.NodeID, only.Host, only.Port
	}
	return resp
}

// coordinatorOf returns the leader of the key's partition, or nil if it has none.
func (c *call) coordinatorOf(kind int8, key string, home func() (*metadata.Topic, error)) (*metadata.Broker, error) {
	subject := theGroup(key)
	if kind == transactionCoordinator {
		subject = theTransaction(key)
	} else if kind != groupCoordinator {
		return nil, errcode.New(kerr.InvalidRequest, "Coordinator type %d is not supported.", kind)
	}
	if err := c.require(kmsg.ACLOperationDescribe, subject); err != nil {
		return nil, err
	}
	t, err := home()
	if err != nil {
		return nil, err
	}
	return c.image.Broker(t.Partition(coordinator.PartitionFor(key, t.NumPartitions())).Leader), nil
}

// internalTopic returns a coordinator's topic, which its first client creates.
func (c *call) internalTopic(kind int8) (*metadata.Topic, error) {
	spec, factorKey := c.internalTopicSpec(kind)
	if t := c.image.Topic(spec.Topic); t != nil {
		return t, nil
	}
	c.fitToBrokers(&spec, factorKey)
	err := c.createInternalTopic(spec, factorKey)
	c.image = c.Image()
	if t := c.image.Topic(spec.Topic); t != nil {
		return t, nil
	}
	if err == nil {
		return nil, kerr.CoordinatorNotAvailable
	}
	// Clients ask again and again, and most of them hide the message.
	now, last := time.Now().Unix(), &c.internalTopicWarned[kind]
	if then := last.Load(); now-then >= 60 && last.CompareAndSwap(then, now) {
		c.Logger.Warn("Clients must wait for their coordinator, because its topic cannot be created yet.", "topic", spec.Topic, "error", err)
	}
	return nil, errcode.New(kerr.CoordinatorNotAvailable, "Topic %s cannot be created yet: %v", spec.Topic, err)
}

func (c *call) internalTopicSpec(kind int8) (spec kmsg.CreateTopicsRequestTopic, factorKey string) {
	set := func(key, value string) {
		spec.Configs = append(spec.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	set("cleanup.policy", "compact")
	if kind == groupCoordinator {
		g := &c.config.Groups
		spec.Topic, spec.NumPartitions, spec.ReplicationFactor = group.Topic, g.OffsetsPartitions, g.OffsetsReplicationFactor
		set("compression.type", "producer")
		set("segment.bytes", strconv.FormatInt(g.OffsetsSegmentBytes, 10))
		return spec, "offsets.topic.replication.factor"
	}
	t := &c.config.Transactions
	spec.Topic, spec.NumPartitions, spec.ReplicationFactor = txn.Topic, t.Partitions, t.ReplicationFactor
	set("compression.type", "uncompressed")
	set("segment.bytes", strconv.FormatInt(t.SegmentBytes, 10))
	// Left out, it does not follow a min ISR that is stated for other topics.
	if c.config.States("transaction.state.log.min.isr") || c.image.DefaultMinISR() > 0 {
		set(metadata.MinISRKey, strconv.Itoa(t.MinISR))
	}
	set(metadata.UncleanElectionKey, "false")
	return spec, "transaction.state.log.replication.factor"
}

// fitToBrokers lowers a factor that nobody stated to the number of brokers, and
// marks the topic to gain copies as more join. Level 1 has no such mark.
func (c *call) fitToBrokers(spec *kmsg.CreateTopicsRequestTopic, factorKey string) {
	factor := controller.DefaultFactor(c.image)
	if c.config.States(factorKey) || factor == metadata.SafeFactor || c.image.Level() < metadata.Level2 {
		return
	}
	spec.ReplicationFactor = int16(factor)
	spec.Configs = append(spec.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: config.AddReplicasKey, Value: new("true")})
}

// createInternalTopic never settles for fewer copies than the spec has: without
// the mark, a topic made while the cluster was starting would stay weak for good.
func (c *call) createInternalTopic(spec kmsg.CreateTopicsRequestTopic, factorKey string) error {
	brokers := 0
	for range c.image.Brokers() {
		brokers++
	}
	if brokers < int(spec.ReplicationFactor) {
		return fmt.Errorf("%s is %d, but the cluster has %d broker(s); start more or lower the setting", factorKey, spec.ReplicationFactor, brokers)
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.TimeoutMillis, req.Topics = req.MaxVersion(), internalTopicMillis, []kmsg.CreateTopicsRequestTopic{spec}
	resp, err := forward[*kmsg.CreateTopicsResponse](c, req, internalTopicMillis)
	if err == nil && len(resp.Topics) == 1 {
		err = errcode.FromReply(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}
