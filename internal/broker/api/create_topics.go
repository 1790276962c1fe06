package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) createTopics(req *kmsg.CreateTopicsRequest) kmsg.Response {
	resp := kmsg.NewPtrCreateTopicsResponse()
	resp.Topics = c.createEach(req)
	settings := map[string][]kmsg.CreateTopicsRequestTopicConfig{}
	for _, t := range req.Topics {
		settings[t.Topic] = t.Configs
	}
	for i := range resp.Topics {
		if t := &resp.Topics[i]; t.ErrorCode == 0 && c.req.Version >= 5 {
			c.describeCreated(t, settings[t.Topic])
		}
	}
	return resp
}

// describeCreated adds the new topic's effective settings to its answer. They
// come from the request, since with ValidateOnly no image holds the topic.
func (c *call) describeCreated(t *kmsg.CreateTopicsResponseTopic, settings []kmsg.CreateTopicsRequestTopicConfig) {
	if !c.authorized(kmsg.ACLOperationDescribeConfigs, topicResource(t.Topic)) {
		t.ConfigErrorCode, t.NumPartitions, t.ReplicationFactor = kerr.TopicAuthorizationFailed.Code, -1, -1
		return
	}
	overrides := map[string]string{}
	for _, setting := range settings {
		if setting.Value != nil {
			overrides[setting.Name] = *setting.Value
		}
	}
	for _, e := range c.config.DescribeTopic(overrides, c.image.InheritedMinISR(int(t.ReplicationFactor))) {
		t.Configs = append(t.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: e.Name, Value: e.Value, ReadOnly: e.ReadOnly, Source: int8(e.Source), IsSensitive: e.Sensitive,
		})
	}
}

// createEach serves both the request and automatic creation.
func (c *call) createEach(req *kmsg.CreateTopicsRequest) []kmsg.CreateTopicsResponseTopic {
	anyTopic := c.authorized(kmsg.ACLOperationCreate, clusterResource())
	check := func(t kmsg.CreateTopicsRequestTopic) error {
		for _, setting := range t.Configs {
			if err := c.authorizeSetting(setting.Name); err != nil {
				return err
			}
		}
		if anyTopic {
			return nil
		}
		return c.authorize(kmsg.ACLOperationCreate, topicResource(t.Topic))
	}
	for i := range req.Topics {
		c.fillTopicDefaults(&req.Topics[i])
	}
	answers := func(r *kmsg.CreateTopicsResponse) []kmsg.CreateTopicsResponseTopic { return r.Topics }
	return forwardItems(c, req, &req.Topics, req.TimeoutMillis, check, answers, func(t kmsg.CreateTopicsRequestTopic, err error) kmsg.CreateTopicsResponseTopic {
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic = t.Topic
		answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
		return answer
	})
}

// fillTopicDefaults applies this broker's num.partitions and
// default.replication.factor where they are stated and above 1. The rest
// is left to the controller, so the keys work in either place.
func (c *call) fillTopicDefaults(t *kmsg.CreateTopicsRequestTopic) {
	if len(t.ReplicaAssignment) > 0 {
		return
	}
	defaults := c.config.Topics
	if t.NumPartitions == -1 && defaults.Partitions > 1 {
		t.NumPartitions = defaults.Partitions
	}
	if t.ReplicationFactor == -1 && defaults.ReplicationFactor > 1 && c.config.States(metadata.DefaultFactorKey) {
		t.ReplicationFactor = defaults.ReplicationFactor
	}
}
