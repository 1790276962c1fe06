package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) deleteTopics(req *kmsg.DeleteTopicsRequest) kmsg.Response {
	// Work in the newest layout, which can say all that the older ones can.
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	req.Version, req.TopicNames = req.MaxVersion(), nil
	answers := func(r *kmsg.DeleteTopicsResponse) []kmsg.DeleteTopicsResponseTopic { return r.Topics }
	resp := kmsg.NewPtrDeleteTopicsResponse()
	resp.Topics = forwardItems(c, req, &req.Topics, req.TimeoutMillis, c.checkDeletion, answers,
		func(t kmsg.DeleteTopicsRequestTopic, err error) kmsg.DeleteTopicsResponseTopic {
			code, message := errcode.Fields(err)
			return kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID, ErrorCode: code, ErrorMessage: message}
		})
	for i := range resp.Topics {
		if t := &resp.Topics[i]; t.ErrorCode == kerr.TopicDeletionDisabled.Code && c.req.Version < 3 {
			t.ErrorCode = kerr.InvalidRequest.Code
		}
	}
	return resp
}

func (c *call) checkDeletion(t kmsg.DeleteTopicsRequestTopic) error {
	if !c.config.Topics.DeleteEnable {
		return kerr.TopicDeletionDisabled
	}
	if c.authorized(kmsg.ACLOperationDelete, clusterResource()) {
		return nil
	}
	ref := refOf(t.Topic, t.TopicID)
	if _, err := c.topic(ref, kmsg.ACLOperationDescribe); err != nil {
		return err
	}
	_, err := c.topic(ref, kmsg.ACLOperationDelete)
	return err
}
