package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) createPartitions(req *kmsg.CreatePartitionsRequest) kmsg.Response {
	check := func(t kmsg.CreatePartitionsRequestTopic) error {
		return c.authorize(kmsg.ACLOperationAlter, topicResource(t.Topic))
	}
	answers := func(r *kmsg.CreatePartitionsResponse) []kmsg.CreatePartitionsResponseTopic { return r.Topics }
	resp := kmsg.NewPtrCreatePartitionsResponse()
	resp.Topics = forwardItems(c, req, &req.Topics, req.TimeoutMillis, check, answers,
		func(t kmsg.CreatePartitionsRequestTopic, err error) kmsg.CreatePartitionsResponseTopic {
			code, message := errcode.Fields(err)
			return kmsg.CreatePartitionsResponseTopic{Topic: t.Topic, ErrorCode: code, ErrorMessage: message}
		})
	return resp
}
