package api

import "github.com/twmb/franz-go/pkg/kmsg"

func (c *call) createPartitions(req *kmsg.CreatePartitionsRequest) kmsg.Response {
	vet := func(t kmsg.CreatePartitionsRequestTopic) error {
		return c.require(kmsg.ACLOperationAlter, theTopic(t.Topic))
	}
	send := func(topics []kmsg.CreatePartitionsRequestTopic) ([]kmsg.CreatePartitionsResponseTopic, error) {
		req.Topics = topics
		resp, err := forward[*kmsg.CreatePartitionsResponse](c, req, req.TimeoutMillis)
		if err != nil {
			return nil, err
		}
		return resp.Topics, nil
	}
	resp := kmsg.NewPtrCreatePartitionsResponse()
	resp.Topics = forwardItems(req.Topics, vet, send,
		func(t kmsg.CreatePartitionsRequestTopic, err error) kmsg.CreatePartitionsResponseTopic {
			code, message := outcome(err)
			return kmsg.CreatePartitionsResponseTopic{Topic: t.Topic, ErrorCode: code, ErrorMessage: message}
		})
	return resp
}
