package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) electLeaders(req *kmsg.ElectLeadersRequest) kmsg.Response {
	resp, err := alterCluster[*kmsg.ElectLeadersResponse](c, req, req.TimeoutMillis)
	if err == nil {
		return resp
	}
	code, message := errcode.Fields(err)
	resp = &kmsg.ElectLeadersResponse{ErrorCode: code}
	// Version 0 has room for errors only beside partitions.
	for _, t := range req.Topics {
		answer := kmsg.ElectLeadersResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			answer.Partitions = append(answer.Partitions,
				kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: code, ErrorMessage: message})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}
