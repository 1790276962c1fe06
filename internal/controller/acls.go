package controller

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// Every broker keeps all ACLs, credentials and quotas in memory.
const (
	maxACLs = 1_000_000
	// maxACLsSearched bounds the work of one DeleteAcls.
	maxACLsSearched = 20 * maxACLs
	// maxNameBytes bounds each name in them.
	maxNameBytes = 4096
)

func (d *decision) createACLs(req *kmsg.CreateACLsRequest) kmsg.Response {
	resp := kmsg.NewPtrCreateACLsResponse()
	var created aclChanges
	for _, c := range inSteps(d, req.Creations) {
		acl := metadata.ACL{
			ResourceType: c.ResourceType, ResourceName: c.ResourceName, Pattern: c.ResourcePatternType,
			Principal: c.Principal, Host: c.Host, Operation: c.Operation, Permission: c.PermissionType,
		}
		var result kmsg.CreateACLsResponseResult
		result.ErrorCode, result.ErrorMessage = errcode.Fields(d.createACL(acl, &created))
		resp.Results = append(resp.Results, result)
	}
	d.writeACLs(created)
	return resp
}

// aclChanges gathers a request's records, one for each ACL.
type aclChanges struct {
	// narrowing adds denials or removes permissions, and widening does the opposite.
	narrowing, widening []metadata.Record
	has                 map[metadata.ACL]bool
}

func (c *aclChanges) add(a metadata.ACL, removed bool) {
	if c.has == nil {
		c.has = map[metadata.ACL]bool{}
	}
	if c.has[a] {
		return
	}
	c.has[a] = true
	record := &metadata.ACLRecord{ACL: a, Removed: removed}
	if allows := a.Permission == kmsg.ACLPermissionTypeAllow; allows == removed {
		c.narrowing = append(c.narrowing, record)
	} else {
		c.widening = append(c.widening, record)
	}
}

// writeACLs keeps up to MaxGroup changes atomic. More take several commits, which may stop at any
// point, so they are ordered such that no permission is in effect without the denial that came with it.
func (d *decision) writeACLs(changes aclChanges) {
	for group := range slices.Chunk(slices.Concat(changes.narrowing, changes.widening), MaxGroup) {
		if d.nextItem() {
			d.write(group...)
		}
	}
}

func (d *decision) createACL(a metadata.ACL, created *aclChanges) error {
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
	case d.image().HasACL(a) || created.has[a]:
		return nil
	case d.image().NumACLs()+len(created.has) >= maxACLs:
		return errcode.New(kerr.PolicyViolation, "The cluster has its limit of %d ACLs. Prefixed ones can replace many.", maxACLs)
	}
	created.add(a, false)
	return nil
}

// deleteACLs matches every filter against the ACLs as they were before the request.
func (d *decision) deleteACLs(req *kmsg.DeleteACLsRequest) kmsg.Response {
	return d.deleteACLsWithin(req, aclSearchBudget{searched: maxACLsSearched, matched: maxACLs})
}

func (d *decision) deleteACLsWithin(req *kmsg.DeleteACLsRequest, budget aclSearchBudget) *kmsg.DeleteACLsResponse {
	resp := kmsg.NewPtrDeleteACLsResponse()
	var deleted aclChanges
	for _, f := range inSteps(d, req.Filters) {
		matches, err := d.findACLs(metadata.ACLFilter{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, Pattern: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, Permission: f.PermissionType,
		}, &budget)
		var result kmsg.DeleteACLsResponseResult
		result.ErrorCode, result.ErrorMessage = errcode.Fields(err)
		result.MatchingACLs = make([]kmsg.DeleteACLsResponseResultMatchingACL, len(matches))
		for i, a := range inSteps(d, matches) {
			result.MatchingACLs[i] = kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: a.ResourceType, ResourceName: a.ResourceName, ResourcePatternType: a.Pattern,
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
			}
			deleted.add(a, true)
		}
		resp.Results = append(resp.Results, result)
	}
	d.writeACLs(deleted)
	return resp
}

// aclSearchBudget is how many more ACLs one request may look at, and list in its reply.
type aclSearchBudget struct{ searched, matched int }

func (d *decision) findACLs(filter metadata.ACLFilter, budget *aclSearchBudget) (matches []metadata.ACL, err error) {
	if err := filter.Check(); err != nil {
		return nil, err
	}
	for a := range d.image().CandidateACLs(filter) {
		if filter.Matches(a) {
			matches = append(matches, a)
			budget.matched--
		}
		if budget.searched--; budget.searched < 0 || budget.matched < 0 {
			return nil, errcode.New(kerr.PolicyViolation, "One request can search %d ACLs and match %d, and the filters before this one have used that up. "+
				"Send it again, or name a resource or a principal in each filter.", maxACLsSearched, maxACLs)
		}
		if budget.searched%MaxGroup == 0 && !d.nextItem() {
			return nil, d.stepErr
		}
	}
	return matches, nil
}
