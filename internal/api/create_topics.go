package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *call) createTopics(req *kmsg.CreateTopicsRequest) kmsg.Response {
	resp := kmsg.NewPtrCreateTopicsResponse()
	resp.Topics = c.createEach(req)
	for i := range resp.Topics {
		if t := &resp.Topics[i]; t.ErrorCode == 0 && !c.may(kmsg.ACLOperationDescribeConfigs, theTopic(t.Topic)) {
			t.ConfigErrorCode, t.Configs = kerr.TopicAuthorizationFailed.Code, nil
			t.NumPartitions, t.ReplicationFactor = -1, -1
		}
	}
	return resp
}

// createEach serves both the request and automatic creation.
func (c *call) createEach(req *kmsg.CreateTopicsRequest) []kmsg.CreateTopicsResponseTopic {
	anyTopic := c.may(kmsg.ACLOperationCreate, theCluster())
	vet := func(t kmsg.CreateTopicsRequestTopic) error {
		if anyTopic {
			return nil
		}
		return c.require(kmsg.ACLOperationCreate, theTopic(t.Topic))
	}
	send := func(topics []kmsg.CreateTopicsRequestTopic) ([]kmsg.CreateTopicsResponseTopic, error) {
		for i := range topics {
			c.fillTopicDefaults(&topics[i])
		}
		req.Topics = topics
		resp, err := forward[*kmsg.CreateTopicsResponse](c, req, req.TimeoutMillis)
		if err != nil {
			return nil, err
		}
		return resp.Topics, nil
	}
	return forwardItems(req.Topics, vet, send, func(t kmsg.CreateTopicsRequestTopic, err error) kmsg.CreateTopicsResponseTopic {
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic = t.Topic
		answer.ErrorCode, answer.ErrorMessage = outcome(err)
		return answer
	})
}

// fillTopicDefaults applies this broker's num.partitions and
// default.replication.factor where they are above Kafka's default of 1. The rest
// is left to the controller's file, so the keys work in either place.
func (c *call) fillTopicDefaults(t *kmsg.CreateTopicsRequestTopic) {
	if len(t.ReplicaAssignment) > 0 {
		return
	}
	defaults := c.config.Topics
	if t.NumPartitions == -1 && defaults.Partitions > 1 {
		t.NumPartitions = defaults.Partitions
	}
	if t.ReplicationFactor == -1 && defaults.ReplicationFactor > 1 {
		t.ReplicationFactor = defaults.ReplicationFactor
	}
}
