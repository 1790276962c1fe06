package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/cli/screen"
)

type aclsTool struct {
	*app
	aclFlags
	principals []string
	yes        bool
}

func (a *app) aclsCommand() *cobra.Command {
	t := &aclsTool{app: a}
	cmd := &cobra.Command{
		Use:   "acls",
		Short: "List, add and remove ACLs",
		Long: `List, add and remove ACLs, with the flags of kafka-acls. A denial wins over any
permission. --remove with no principal removes all ACLs of the resources.`,
		Example: `  tidemark acls --add --allow-principal User:shop --producer --topic orders
  tidemark acls --add --allow-principal User:billing --consumer --topic orders --group billing
  tidemark acls --add --deny-principal 'User:*' --operation Delete --topic prod. --resource-pattern-type prefixed
  tidemark acls --list --topic orders --resource-pattern-type match
  tidemark acls --remove --topic orders --yes`,
		Args: cobra.NoArgs,
	}
	conn := a.connectionFlags(cmd)
	t.addTo(cmd)
	cmd.Flags().StringArrayVar(&t.principals, "principal", nil, "list only the ACLs of this `principal`; repeatable")
	cmd.Flags().BoolVarP(&t.yes, "yes", "y", false, "do not ask")
	alias(cmd, map[string]string{"force": "yes"})
	bindActions(cmd, conn,
		action{"list", "list ACLs", "", resourceFlags + " principal", t.list},
		action{"add", "add ACLs", "", resourceFlags + ruleFlags, t.add},
		action{"remove", "remove ACLs", "", resourceFlags + ruleFlags, t.remove},
	)
	conn.completeFrom(cmd, "topic", (*cluster).topicNames)
	return cmd
}

// acl is an ACL or, with parts left empty or Any, a filter of them.
type acl struct {
	aclResource
	Principal  string                 `json:"principal"`
	Host       string                 `json:"host"`
	Operation  kmsg.ACLOperation      `json:"operation"`
	Permission kmsg.ACLPermissionType `json:"permission"`
}

type aclResource struct {
	Type    kmsg.ACLResourceType        `json:"resourceType"`
	Name    string                      `json:"name"`
	Pattern kmsg.ACLResourcePatternType `json:"patternType"`
}

// everyACL is the filter for all ACLs of a resource.
func everyACL(r aclResource) acl {
	return acl{aclResource: r, Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny}
}

func (a acl) filter() kmsg.DeleteACLsRequestFilter {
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

// findACLs returns, in order, the ACLs that any of the filters selects.
func findACLs(ctx context.Context, cl *cluster, filters []acl) ([]acl, error) {
	found := []acl{}
	for _, filter := range filters {
		f := filter.filter()
		resp, err := (&kmsg.DescribeACLsRequest{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
		}).RequestWith(ctx, cl.anyBroker())
		if err = cmp.Or(err, refusal(deref(resp).ErrorCode, deref(resp).ErrorMessage)); err != nil {
			return nil, err
		}
		for _, r := range resp.Resources {
			for _, a := range r.ACLs {
				found = append(found, acl{aclResource{r.ResourceType, r.ResourceName, r.ResourcePatternType}, a.Principal, a.Host, a.Operation, a.PermissionType})
			}
		}
	}
	return sortedACLs(found), nil
}

func sortedACLs(acls []acl) []acl {
	slices.SortFunc(acls, func(a, b acl) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern),
			cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
	})
	return slices.Compact(acls)
}

// printACLs writes ACLs that are in order, as kafka-acls does.
func printACLs(to *screen.Screen, title string, acls []acl) {
	for i, a := range acls {
		if i == 0 || acls[i-1].aclResource != a.aclResource {
			to.Printf("%s for resource `ResourcePattern(resourceType=%s, name=%s, patternType=%s)`:\n", title, a.Type, a.Name, a.Pattern)
		}
		to.Printf("\t(principal=%s, host=%s, operation=%s, permissionType=%s)\n", a.Principal, a.Host, a.Operation, a.Permission)
		if i == len(acls)-1 || acls[i+1].aclResource != a.aclResource {
			to.Printf("\n")
		}
	}
}

func (t *aclsTool) list(ctx context.Context, cl *cluster) error {
	resources, err := t.resources()
	if err != nil {
		return err
	}
	if len(resources) == 0 {
		resources = []aclResource{{Type: kmsg.ACLResourceTypeAny, Pattern: kmsg.ACLResourcePatternTypeAny}}
	}
	var filters []acl
	for _, r := range resources {
		filters = append(filters, everyACL(r))
	}
	found, err := findACLs(ctx, cl, filters)
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(a acl) bool { return len(t.principals) > 0 && !slices.Contains(t.principals, a.Principal) })
	t.result(found, func() { printACLs(t.out, "Current ACLs", found) })
	return nil
}

func (t *aclsTool) add(ctx context.Context, cl *cluster) error {
	acls, err := t.selected()
	if err != nil {
		return err
	}
	req := kmsg.NewPtrCreateACLsRequest()
	for _, a := range acls {
		switch {
		case a.Principal == "":
			return usagef("with --add, give --allow-principal or --deny-principal")
		case a.Pattern != kmsg.ACLResourcePatternTypeLiteral && a.Pattern != kmsg.ACLResourcePatternTypePrefixed:
			return usagef("with --add, --resource-pattern-type is literal or prefixed")
		}
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Pattern,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	resp, err := req.RequestWith(ctx, cl.anyBroker())
	added := []acl{}
	for i, result := range deref(resp).Results {
		if result.ErrorCode == 0 && i < len(acls) {
			added = append(added, acls[i])
		}
		err = cmp.Or(err, refusal(result.ErrorCode, result.ErrorMessage))
	}
	t.result(added, func() { printACLs(t.out, "Adding ACLs", added) })
	return err
}

// remove deletes exactly the ACLs that it has shown.
func (t *aclsTool) remove(ctx context.Context, cl *cluster) error {
	filters, err := t.selected()
	if err != nil {
		return err
	}
	doomed, err := findACLs(ctx, cl, filters)
	if err != nil {
		return err
	}
	if len(doomed) == 0 {
		t.log.Printf("No ACL matches, so none was removed. See `tidemark acls --list`.\n")
		t.result(doomed, func() {})
		return nil
	}
	if !t.yes {
		printACLs(t.log, "Matching ACLs", doomed)
	}
	if err := t.confirm(ctx, t.yes, fmt.Sprintf("remove these %d ACL(s)", len(doomed))); err != nil {
		return err
	}
	req := kmsg.NewPtrDeleteACLsRequest()
	for _, a := range doomed {
		req.Filters = append(req.Filters, a.filter())
	}
	resp, err := req.RequestWith(ctx, cl.anyBroker())
	for _, result := range deref(resp).Results {
		err = cmp.Or(err, refusal(result.ErrorCode, result.ErrorMessage))
		for _, match := range result.MatchingACLs {
			err = cmp.Or(err, refusal(match.ErrorCode, match.ErrorMessage))
		}
	}
	if err == nil {
		t.result(doomed, func() { printACLs(t.out, "Removed ACLs", doomed) })
	}
	return err
}
