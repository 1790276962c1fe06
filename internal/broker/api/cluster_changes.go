package api

import "github.com/twmb/franz-go/pkg/kmsg"

// alterCluster forwards a request that takes the right to alter the cluster.
func alterCluster[Resp kmsg.Response](c *call, req kmsg.Request, timeoutMillis int32) (Resp, error) {
	if err := c.require(kmsg.ACLOperationAlter, theCluster()); err != nil {
		var none Resp
		return none, err
	}
	return forward[Resp](c, req, timeoutMillis)
}

func (c *call) unregisterBroker(req *kmsg.UnregisterBrokerRequest) kmsg.Response {
	resp, err := alterCluster[*kmsg.UnregisterBrokerResponse](c, req, 0)
	if err != nil {
		resp = kmsg.NewPtrUnregisterBrokerResponse()
		resp.ErrorCode, resp.ErrorMessage = outcome(err)
	}
	return resp
}

func (c *call) updateFeatures(req *kmsg.UpdateFeaturesRequest) kmsg.Response {
	resp, err := alterCluster[*kmsg.UpdateFeaturesResponse](c, req, req.TimeoutMillis)
	if err != nil {
		resp = kmsg.NewPtrUpdateFeaturesResponse()
		resp.ErrorCode, resp.ErrorMessage = outcome(err)
	}
	return resp
}

// forwardIf forwards a request that has no timeout field, unless it was refused.
func forwardIf[Resp kmsg.Response](c *call, refusal error, req kmsg.Request) (resp Resp, err error) {
	if refusal != nil {
		return resp, refusal
	}
	return forward[Resp](c, req, 0)
}
