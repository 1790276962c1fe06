package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// authorizeACLRequest refuses to store or show ACLs that nothing would enforce.
func (c *call) authorizeACLRequest(op kmsg.ACLOperation) error {
	if !c.config.Security.Authorizer {
		return errcode.New(kerr.SecurityDisabled, "No Authorizer is configured. Set authorizer.class.name on every node.")
	}
	return c.authorize(op, clusterResource())
}

func (c *call) describeACLs(req *kmsg.DescribeACLsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeACLsResponse()
	filter := metadata.ACLFilter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, Pattern: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType,
	}
	err := c.authorizeACLRequest(kmsg.ACLOperationDescribe)
	if err == nil {
		err = filter.Check()
	}
	if resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err); err != nil {
		return resp
	}
	var last *kmsg.DescribeACLsResponseResource
	for a := range c.image.CandidateACLs(filter) {
		if !filter.Matches(a) {
			continue
		}
		if last == nil || last.ResourceType != a.ResourceType || last.ResourceName != a.ResourceName || last.ResourcePatternType != a.Pattern {
			resp.Resources = append(resp.Resources,
				kmsg.DescribeACLsResponseResource{ResourceType: a.ResourceType, ResourceName: a.ResourceName, ResourcePatternType: a.Pattern})
			last = &resp.Resources[len(resp.Resources)-1]
		}
		last.ACLs = append(last.ACLs,
			kmsg.DescribeACLsResponseResourceACL{Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission})
	}
	return resp
}

func (c *call) createACLs(req *kmsg.CreateACLsRequest) kmsg.Response {
	resp, err := forwardIf[*kmsg.CreateACLsResponse](c, c.authorizeACLRequest(kmsg.ACLOperationAlter), req)
	if err != nil {
		resp = &kmsg.CreateACLsResponse{Results: make([]kmsg.CreateACLsResponseResult, len(req.Creations))}
		for i := range resp.Results {
			resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = errcode.Fields(err)
		}
	}
	return resp
}

func (c *call) deleteACLs(req *kmsg.DeleteACLsRequest) kmsg.Response {
	resp, err := forwardIf[*kmsg.DeleteACLsResponse](c, c.authorizeACLRequest(kmsg.ACLOperationAlter), req)
	if err != nil {
		resp = &kmsg.DeleteACLsResponse{Results: make([]kmsg.DeleteACLsResponseResult, len(req.Filters))}
		for i := range resp.Results {
			resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = errcode.Fields(err)
		}
	}
	return resp
}
