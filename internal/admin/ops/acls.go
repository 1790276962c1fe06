package ops

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACL is an ACL or, with parts left empty or Any, a filter of them.
type ACL struct {
	ACLResource
	Principal  string                 `json:"principal"`
	Host       string                 `json:"host"`
	Operation  kmsg.ACLOperation      `json:"operation"`
	Permission kmsg.ACLPermissionType `json:"permission"`
}

// ACLResource is what an ACL is about.
type ACLResource struct {
	Type    kmsg.ACLResourceType        `json:"resourceType"`
	Name    string                      `json:"name"`
	Pattern kmsg.ACLResourcePatternType `json:"patternType"`
}

// EveryACL is the filter for all ACLs of a resource.
func EveryACL(r ACLResource) ACL {
	return ACL{ACLResource: r, Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny}
}

func (a ACL) filter() kmsg.DeleteACLsRequestFilter {
	unlessEmpty := func(s string) *string {
		if s == "" {
			return nil
		}
		return &s
	}
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: a.Type, ResourceName: unlessEmpty(a.Name), ResourcePatternType: a.Pattern,
		Principal: unlessEmpty(a.Principal), Host: unlessEmpty(a.Host), Operation: a.Operation, PermissionType: a.Permission,
	}
}

// FindACLs returns, in order, the ACLs that any of the filters selects.
func (c *Client) FindACLs(ctx context.Context, filters []ACL) ([]ACL, error) {
	found := []ACL{}
	for _, filter := range filters {
		f := filter.filter()
		resp, err := (&kmsg.DescribeACLsRequest{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
		}).RequestWith(ctx, c.Any)
		if err = cmp.Or(err, ReplyError(deref(resp).ErrorCode, deref(resp).ErrorMessage)); err != nil {
			return nil, err
		}
		for _, r := range resp.Resources {
			for _, a := range r.ACLs {
				found = append(found, ACL{ACLResource{r.ResourceType, r.ResourceName, r.ResourcePatternType}, a.Principal, a.Host, a.Operation, a.PermissionType})
			}
		}
	}
	return SortedACLs(found), nil
}

// SortedACLs sorts them in place, and drops repeats.
func SortedACLs(acls []ACL) []ACL {
	slices.SortFunc(acls, func(a, b ACL) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern),
			cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
	})
	return slices.Compact(acls)
}

// AddACLs returns those that were added, also beside an error.
func (c *Client) AddACLs(ctx context.Context, acls []ACL) ([]ACL, error) {
	req := kmsg.NewPtrCreateACLsRequest()
	for _, a := range acls {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Pattern,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	resp, err := req.RequestWith(ctx, c.Any)
	added := []ACL{}
	for i, result := range deref(resp).Results {
		if result.ErrorCode == 0 && i < len(acls) {
			added = append(added, acls[i])
		}
		err = cmp.Or(err, ReplyError(result.ErrorCode, result.ErrorMessage))
	}
	return added, err
}

// RemoveACLs removes all that any of the filters selects.
func (c *Client) RemoveACLs(ctx context.Context, filters []ACL) error {
	req := kmsg.NewPtrDeleteACLsRequest()
	for _, a := range filters {
		req.Filters = append(req.Filters, a.filter())
	}
	resp, err := req.RequestWith(ctx, c.Any)
	for _, result := range deref(resp).Results {
		err = cmp.Or(err, ReplyError(result.ErrorCode, result.ErrorMessage))
		for _, match := range result.MatchingACLs {
			err = cmp.Or(err, ReplyError(match.ErrorCode, match.ErrorMessage))
		}
	}
	return err
}
