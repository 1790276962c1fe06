package cli

import (
	"context"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
	"github.com/tidemark-log/tidemark/internal/tools/manifest"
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
		Args: noArgs,
	}
	conn := a.connectionFlags(cmd)
	t.addTo(cmd)
	cmd.Flags().StringArrayVar(&t.principals, "principal", nil, "list only the ACLs of this `principal`; repeatable")
	cmd.Flags().BoolVarP(&t.yes, "yes", "y", false, "do not ask")
	cmd.Flags().Bool("dry-run", false, "with --apply, show the difference and change nothing")
	files := a.newApplier(cmd.Flags(), "the ACLs that the file lacks")
	alias(cmd, map[string]string{"force": "yes"})
	bindActions(cmd, conn,
		action{"list", "list ACLs", "", resourceFlags + " principal", t.list},
		action{"add", "add ACLs", "", resourceFlags + ruleFlags, t.add},
		action{"remove", "remove ACLs", "", resourceFlags + ruleFlags, t.remove},
		exportAction(files, "all ACLs", manifest.ExportACLs),
		applyAction(files, "the ACLs", manifest.PlanACLs),
	)
	conn.completeFrom(cmd, "topic", (*ops.Client).TopicNames)
	return cmd
}

// printACLs writes ACLs that are in order, as kafka-acls does.
func printACLs(to *screen.Screen, title string, acls []ops.ACL) {
	for i, a := range acls {
		if i == 0 || acls[i-1].ACLResource != a.ACLResource {
			to.Printf("%s for resource `ResourcePattern(resourceType=%s, name=%s, patternType=%s)`:\n", title, a.Type, a.Name, a.Pattern)
		}
		to.Printf("\t(principal=%s, host=%s, operation=%s, permissionType=%s)\n", a.Principal, a.Host, a.Operation, a.Permission)
		if i == len(acls)-1 || acls[i+1].ACLResource != a.ACLResource {
			to.Printf("\n")
		}
	}
}

func (t *aclsTool) list(ctx context.Context, cl *ops.Client) error {
	resources, err := t.resources()
	if err != nil {
		return err
	}
	if len(resources) == 0 {
		resources = []ops.ACLResource{{Type: kmsg.ACLResourceTypeAny, Pattern: kmsg.ACLResourcePatternTypeAny}}
	}
	var filters []ops.ACL
	for _, r := range resources {
		filters = append(filters, ops.EveryACL(r))
	}
	found, err := cl.FindACLs(ctx, filters)
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(a ops.ACL) bool { return len(t.principals) > 0 && !slices.Contains(t.principals, a.Principal) })
	t.result(found, func() { printACLs(t.out, "Current ACLs", found) })
	return nil
}

func (t *aclsTool) add(ctx context.Context, cl *ops.Client) error {
	acls, err := t.selected()
	if err != nil {
		return err
	}
	for _, a := range acls {
		switch {
		case a.Principal == "":
			return usagef("with --add, give --allow-principal or --deny-principal")
		case a.Pattern != kmsg.ACLResourcePatternTypeLiteral && a.Pattern != kmsg.ACLResourcePatternTypePrefixed:
			return usagef("with --add, --resource-pattern-type is literal or prefixed")
		}
	}
	added, err := cl.AddACLs(ctx, acls)
	t.result(added, func() { printACLs(t.out, "Adding ACLs", added) })
	return err
}

// remove deletes exactly the ACLs that it has shown.
func (t *aclsTool) remove(ctx context.Context, cl *ops.Client) error {
	filters, err := t.selected()
	if err != nil {
		return err
	}
	matching, err := cl.FindACLs(ctx, filters)
	if err != nil {
		return err
	}
	if len(matching) == 0 {
		t.log.Printf("No ACL matches, so none was removed. See `tidemark acls --list`.\n")
		t.result(matching, func() {})
		return nil
	}
	if !t.yes {
		printACLs(t.log, "Matching ACLs", matching)
	}
	if err := t.confirm(ctx, t.yes, "remove "+english.Plural(len(matching), "ACL", "")); err != nil {
		return err
	}
	if err = cl.RemoveACLs(ctx, matching); err == nil {
		t.result(matching, func() { printACLs(t.out, "Removed ACLs", matching) })
	}
	return err
}
