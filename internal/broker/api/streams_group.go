package api

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/group/streams"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// topologyNotStored answers a request for a topology's description (KIP-1331), which
// Kafka too keeps only with a plug-in.
const topologyNotStored = 1

func (c *call) checkStreamsGroup(op kmsg.ACLOperation, id string) error {
	if !c.image.StreamsGroups() {
		return errcode.New(kerr.UnsupportedVersion, "The streams protocol needs cluster level 2, and feature streams.version at level 1.")
	}
	return c.authorize(op, groupResource(id))
}

// streamsClient tells the audit log of a topic that the client may not describe, since
// that fails its request.
func (c *call) streamsClient() group.Client {
	client := c.groupClient()
	client.MayDescribe = func(topic string) bool { return c.authorize(kmsg.ACLOperationDescribe, topicResource(topic)) == nil }
	return client
}

func (c *call) streamsGroupHeartbeat(req *kmsg.StreamsGroupHeartbeatRequest) kmsg.Response {
	var reply group.StreamsReply
	err := c.checkStreamsGroup(kmsg.ACLOperationRead, req.Group)
	if err == nil {
		reply, err = c.Groups.StreamsHeartbeat(c.context(), c.streamsClient(), req)
	}
	if err != nil {
		resp := kmsg.NewPtrStreamsGroupHeartbeatResponse()
		resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
		return resp
	}
	for i := range reply.Status {
		if status := &reply.Status[i]; status.StatusCode == streams.MissingInternalTopics {
			status.StatusDetail += c.createStreamsTopics(reply.Missing)
		}
	}
	return reply.StreamsGroupHeartbeatResponse
}

// createStreamsTopics creates an application's internal topics as if the member had asked
// for them. It returns what to add to the member's status, which is how its user learns of a refusal.
func (c *call) createStreamsTopics(missing []kmsg.TopicInfo) string {
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Version, create.TimeoutMillis = create.MaxVersion(), autoCreateMillis
	for _, t := range missing {
		topic := kmsg.CreateTopicsRequestTopic{Topic: t.Topic, NumPartitions: t.NumPartitions, ReplicationFactor: cmp.Or(t.ReplicationFactor, -1)}
		for _, setting := range t.Configs {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: setting.Key, Value: new(setting.Value)})
		}
		create.Topics = append(create.Topics, topic)
	}
	for _, t := range c.createEach(create) {
		switch t.ErrorCode {
		case 0, kerr.TopicAlreadyExists.Code:
		case kerr.TopicAuthorizationFailed.Code:
			return "; Unauthorized to CREATE on topics " + t.Topic + "."
		default:
			return fmt.Sprintf("; Creation failed: %s (%.1000v)", t.Topic, errcode.FromReply(t.ErrorCode, t.ErrorMessage))
		}
	}
	return ""
}

func (c *call) streamsGroupDescribe(req *kmsg.StreamsGroupDescribeRequest) kmsg.Response {
	resp := &kmsg.StreamsGroupDescribeResponse{}
	for _, id := range distinct(req.Groups) {
		var answer kmsg.StreamsGroupDescribeResponseGroup
		err := c.checkStreamsGroup(kmsg.ACLOperationDescribe, id)
		if err == nil {
			answer, err = c.Groups.DescribeStreams(c.context(), c.streamsClient(), id)
		}
		if err == nil && req.IncludeTopologyDescription {
			answer.TopologyDescriptionStatus = topologyNotStored
		}
		answer.Group, answer.AuthorizedOperations = id, c.operations(req.IncludeAuthorizedOperations && err == nil, groupResource(id))
		answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
		resp.Groups = append(resp.Groups, answer)
	}
	return resp
}
