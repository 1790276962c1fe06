package api

import "github.com/twmb/franz-go/pkg/kmsg"

// alterConfigs replaces all of each resource's dynamic settings.
func (c *call) alterConfigs(req *kmsg.AlterConfigsRequest) kmsg.Response {
	check := func(r kmsg.AlterConfigsRequestResource) error {
		return c.authorize(kmsg.ACLOperationAlterConfigs, configResource(r.ResourceType, r.ResourceName))
	}
	answers := func(r *kmsg.AlterConfigsResponse) []kmsg.AlterConfigsResponseResource { return r.Resources }
	resp := kmsg.NewPtrAlterConfigsResponse()
	resp.Resources = forwardItems(c, req, &req.Resources, 0, check, answers,
		func(r kmsg.AlterConfigsRequestResource, err error) kmsg.AlterConfigsResponseResource {
			answer := kmsg.AlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
			answer.ErrorCode, answer.ErrorMessage = codeAndMessage(err)
			return answer
		})
	return resp
}

// incrementalAlterConfigs changes only the settings that it names.
func (c *call) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	check := func(r kmsg.IncrementalAlterConfigsRequestResource) error {
		return c.authorize(kmsg.ACLOperationAlterConfigs, configResource(r.ResourceType, r.ResourceName))
	}
	answers := func(r *kmsg.IncrementalAlterConfigsResponse) []kmsg.IncrementalAlterConfigsResponseResource {
		return r.Resources
	}
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	resp.Resources = forwardItems(c, req, &req.Resources, 0, check, answers,
		func(r kmsg.IncrementalAlterConfigsRequestResource, err error) kmsg.IncrementalAlterConfigsResponseResource {
			answer := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
			answer.ErrorCode, answer.ErrorMessage = codeAndMessage(err)
			return answer
		})
	return resp
}
