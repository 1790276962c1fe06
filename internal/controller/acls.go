package controller

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Every broker keeps all ACLs, credentials and quotas in memory.
const (
	maxACLs = 1_000_000
	// maxNameBytes bounds each name in them.
	maxNameBytes = 4096
)

func (d *decision) createACLs(req *kmsg.CreateACLsRequest) kmsg.Response {
	resp := kmsg.NewPtrCreateACLsResponse()
	for _, c := range req.Creations {
		acl := metadata.ACL{
			ResourceType: c.ResourceType, ResourceName: c.ResourceName, Pattern: c.ResourcePatternType,
			Principal: c.Principal, Host: c.Host, Operation: c.Operation, Permission: c.PermissionType,
		}
		var result kmsg.CreateACLsResponseResult
		result.ErrorCode, result.ErrorMessage = errorFields(d.createACL(acl))
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func (d *decision) createACL(a metadata.ACL) error {
	known := metadata.ACLFilter{ResourceType: a.ResourceType, Pattern: a.Pattern, Operation: a.Operation, Permission: a.Permission}
	if err := known.Check(); err != nil {
		return err
	}
	switch {
	case a.ResourceType == kmsg.ACLResourceTypeAny || a.Operation == kmsg.ACLOperationAny || a.Permission == kmsg.ACLPermissionTypeAny:
		return errcode.New(kerr.InvalidRequest, "The resource type, operation and permission type of an ACL must not be ANY.")
	case a.Pattern != kmsg.ACLResourcePatternTypeLiteral && a.Pattern != kmsg.ACLResourcePatternTypePrefixed:
		return errcode.New(kerr.InvalidRequest, "Invalid patternType %s", a.Pattern)
	case a.ResourceName == "":
		return errcode.New(kerr.InvalidRequest, "Resource name should not be empty")
	case max(len(a.ResourceName), len(a.Principal), len(a.Host)) > maxNameBytes:
		return errcode.New(kerr.InvalidRequest, "An ACL's resource name, principal and host can each have at most %d bytes.", maxNameBytes)
	case a.ResourceType == kmsg.ACLResourceTypeCluster && a.ResourceName != "kafka-cluster":
		return errcode.New(kerr.InvalidRequest, "The only valid name for the CLUSTER resource is kafka-cluster")
	case !strings.Contains(a.Principal, ":"):
		return errcode.New(kerr.InvalidRequest, "Could not parse principal from `%s` (no colon is present separating the principal type from the principal name)", a.Principal)
	case d.image().HasACL(a):
		return nil
	case d.image().NumACLs() >= maxACLs:
		return errcode.New(kerr.PolicyViolation, "The cluster has its limit of %d ACLs. Prefixed ones can replace many.", maxACLs)
	}
	d.write(&metadata.ACLRecord{ACL: a})
	return nil
}

// deleteACLs matches every filter against the ACLs as they were before the request.
func (d *decision) deleteACLs(req *kmsg.DeleteACLsRequest) kmsg.Response {
	resp := kmsg.NewPtrDeleteACLsResponse()
	before, deleted := d.image(), map[metadata.ACL]bool{}
	for _, f := range req.Filters {
		filter := metadata.ACLFilter{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, Pattern: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, Permission: f.PermissionType,
		}
		var result kmsg.DeleteACLsResponseResult
		result.ErrorCode, result.ErrorMessage = errorFields(filter.Check())
		for a := range before.ACLs() {
			if result.ErrorCode != 0 || !filter.Matches(a) {
				continue
			}
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: a.ResourceType, ResourceName: a.ResourceName, ResourcePatternType: a.Pattern,
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
			})
			if !deleted[a] {
				deleted[a] = true
				d.write(&metadata.ACLRecord{ACL: a, Removed: true})
			}
		}
		resp.Results = append(resp.Results, result)
	}
	return resp
}
