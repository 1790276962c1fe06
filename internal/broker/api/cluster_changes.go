package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) unregisterBroker(req *kmsg.UnregisterBrokerRequest) kmsg.Response {
	resp, err := alterCluster[*kmsg.UnregisterBrokerResponse](c, req, 0)
	if err != nil {
		resp = kmsg.NewPtrUnregisterBrokerResponse()
		resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
	}
	return resp
}

func (c *call) updateFeatures(req *kmsg.UpdateFeaturesRequest) kmsg.Response {
	resp, err := alterCluster[*kmsg.UpdateFeaturesResponse](c, req, req.TimeoutMillis)
	if err != nil {
		resp = kmsg.NewPtrUpdateFeaturesResponse()
		resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
	}
	return resp
}
