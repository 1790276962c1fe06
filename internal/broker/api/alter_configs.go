package api

import "github.com/twmb/franz-go/pkg/kmsg"

// alterConfigs replaces all of each resource's dynamic settings.
func (c *call) alterConfigs(req *kmsg.AlterConfigsRequest) kmsg.Response {
	vet := func(r kmsg.AlterConfigsRequestResource) error {
		return c.require(kmsg.ACLOperationAlterConfigs, configResource(r.ResourceType, r.ResourceName))
	}
	send := func(resources []kmsg.AlterConfigsRequestResource) ([]kmsg.AlterConfigsResponseResource, error) {
		req.Resources = resources
		resp, err := forward[*kmsg.AlterConfigsResponse](c, req, 0)
		if err != nil {
			return nil, err
		}
		return resp.Resources, nil
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	resp.Resources = forwardItems(req.Resources, vet, send,
		func(r kmsg.AlterConfigsRequestResource, err error) kmsg.AlterConfigsResponseResource {
			answer := kmsg.AlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
			answer.ErrorCode, answer.ErrorMessage = outcome(err)
			return answer
		})
	return resp
}

// incrementalAlterConfigs changes only the settings that it names.
func (c *call) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	vet := func(r kmsg.IncrementalAlterConfigsRequestResource) error {
		return c.require(kmsg.ACLOperationAlterConfigs, configResource(r.ResourceType, r.ResourceName))
	}
	send := func(resources []kmsg.IncrementalAlterConfigsRequestResource) ([]kmsg.IncrementalAlterConfigsResponseResource, error) {
		req.Resources = resources
		resp, err := forward[*kmsg.IncrementalAlterConfigsResponse](c, req, 0)
		if err != nil {
			return nil, err
		}
		return resp.Resources, nil
	}
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	resp.Resources = forwardItems(req.Resources, vet, send,
		func(r kmsg.IncrementalAlterConfigsRequestResource, err error) kmsg.IncrementalAlterConfigsResponseResource {
			answer := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
			answer.ErrorCode, answer.ErrorMessage = outcome(err)
			return answer
		})
	return resp
}
