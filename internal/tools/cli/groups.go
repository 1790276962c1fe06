package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
)

type groupsTool struct {
	*app
	groups, topics       []string
	allGroups, allTopics bool
	state, kind          string
	members, verbose     bool
	yes                  bool
	reset                offsetReset
}

// noValue is the value of --state or --type when none follows.
const noValue = "all"

func (a *app) groupsCommand() *cobra.Command {
	g := &groupsTool{app: a}
	cmd := &cobra.Command{
		Use:     "groups",
		Aliases: []string{"consumer-groups"},
		Short:   "List groups, show their lag, reset and delete them",
		Long:    "List consumer, share and streams groups, show their lag, reset and delete them,\nwith the flags of kafka-consumer-groups.",
		Example: `  tidemark groups --list --state
  tidemark groups --describe --group billing
  tidemark groups --reset-offsets --group billing --topic orders --by-duration PT1H --execute
  tidemark groups --delete --group billing`,
		Args: g.optionalValues,
	}
	conn := a.connectionFlags(cmd)
	f := cmd.Flags()
	f.StringArrayVar(&g.groups, "group", nil, "the group's `name`; repeatable")
	_ = f.SetAnnotation("group", mayBeEmpty, nil) // Old clients commit offsets under that id.
	f.BoolVar(&g.allGroups, "all-groups", false, "act on every group")
	f.StringArrayVar(&g.topics, "topic", nil, "a `topic`, or some of its partitions as orders:0,1; repeatable")
	f.BoolVar(&g.allTopics, "all-topics", false, "act on every topic that the group has offsets for")
	f.StringVar(&g.state, "state", "", "show each group's state; with --list, only groups in these `states`")
	f.StringVar(&g.kind, "type", "", "show each group's type; with a value, only groups of these `types`; with --reset-offsets, share makes a new group a share group")
	f.Lookup("state").NoOptDefVal, f.Lookup("type").NoOptDefVal = noValue, noValue
	f.BoolVar(&g.members, "members", false, "show members in place of offsets")
	f.Bool("offsets", false, "show offsets and lag (default)")
	f.BoolVar(&g.verbose, "verbose", false, "with --members, show each one's partitions")
	f.BoolVarP(&g.yes, "yes", "y", false, "do not ask")
	f.Int("timeout", 0, "")
	_ = f.MarkHidden("timeout")
	g.reset.addFlags(f)
	bindActions(cmd, conn,
		action{"list", "list groups", "", "state type timeout", g.list},
		action{"describe", "show a group's offsets and lag", "group|all-groups", "state members offsets verbose timeout", withView((*ops.Client).View, g.describe)},
		action{"delete", "delete groups that have no members", "group|all-groups", "yes timeout", g.delete},
		action{"delete-offsets", "delete a group's offsets in a topic", "group topic", "timeout", withView((*ops.Client).View, g.deleteOffsets)},
		action{"reset-offsets", "move a stopped group's offsets", "group|all-groups " + resetTargets,
			"topic all-topics type execute dry-run export timeout", withView((*ops.Client).View, g.resetOffsets)},
	)
	cmd.MarkFlagsMutuallyExclusive("state", "members", "offsets")
	cmd.MarkFlagsMutuallyExclusive("topic", "all-topics", "from-file")
	cmd.MarkFlagsMutuallyExclusive("execute", "dry-run")
	conn.completeFrom(cmd, "group", (*ops.Client).GroupNames)
	conn.completeFrom(cmd, "topic", (*ops.Client).TopicNames)
	return cmd
}

// optionalValues takes the words of "--state stable --type classic", which the
// flag parser leaves over because those flags may also stand alone.
func (g *groupsTool) optionalValues(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		first, _, _ := strings.Cut(strings.ToLower(arg), ",")
		switch {
		case g.kind == noValue && slices.Contains(groupTypes(), first):
			g.kind = arg
		case g.state == noValue:
			g.state = arg
		default:
			return noArgs(cmd, []string{arg})
		}
	}
	return nil
}

func groupTypes() []string {
	return []string{ops.ClassicGroup, ops.ConsumerGroup, ops.ShareGroup, ops.StreamsGroup}
}

func groupStates() []string {
	return []string{"preparingrebalance", "completingrebalance", "assigning", "reconciling", "stable", "notready", "empty", "dead"}
}

// filterOf returns a test for the comma-separated words in a flag's value.
func filterOf(flag, value string, known []string) (func(string) bool, error) {
	words := config.SplitList(strings.ToLower(value))
	for _, word := range words {
		if word != noValue && !slices.Contains(known, word) {
			return nil, usagef("--%s %s: write some of %s", flag, word, strings.Join(known, ", "))
		}
	}
	return func(word string) bool {
		return value == "" || value == noValue || slices.Contains(words, strings.ToLower(word))
	}, nil
}

func (g *groupsTool) selected(ctx context.Context, cl *ops.Client) ([]string, error) {
	if g.allGroups {
		return cl.GroupNames(ctx)
	}
	return slices.Compact(slices.Sorted(slices.Values(g.groups))), nil
}

func (g *groupsTool) list(ctx context.Context, cl *ops.Client) error {
	inState, stateErr := filterOf("state", g.state, groupStates())
	ofType, typeErr := filterOf("type", g.kind, groupTypes())
	if err := errors.Join(stateErr, typeErr); err != nil {
		return err
	}
	groups, err := cl.ConsumerGroups(ctx) // With a broker down, the others' groups are still worth showing.
	listed := []map[string]string{}
	var rows [][]any
	for _, group := range groups {
		if !inState(group.State) || !ofType(group.GroupType) {
			continue
		}
		listed = append(listed, map[string]string{"group": group.Group, "type": group.GroupType, "state": group.State})
		rows = append(rows, g.listColumns(group.Group, capitalized(group.GroupType), group.State))
	}
	g.result(listed, func() {
		if g.state+g.kind != "" {
			header := fmt.Sprintln(g.listColumns("GROUP", "TYPE", "STATE")...)
			g.out.Table(strings.Join(strings.Fields(header), "\t"), rows)
			return
		}
		for _, row := range rows {
			g.out.Printf("%s\n", row...)
		}
	})
	return err
}

func capitalized(word string) string {
	first := min(len(word), 1)
	return strings.ToUpper(word[:first]) + word[first:]
}

func (g *groupsTool) listColumns(group, kind, state string) []any {
	columns := []any{group}
	if g.kind != "" {
		columns = append(columns, kind)
	}
	if g.state != "" {
		columns = append(columns, state)
	}
	return columns
}

func (g *groupsTool) delete(ctx context.Context, cl *ops.Client) error {
	names, err := g.selected(ctx, cl)
	if err != nil {
		return err
	}
	if g.allGroups && len(names) > 0 {
		g.log.Printf("The groups are: %s\n", strings.Join(names, ", "))
		if err := g.confirm(ctx, g.yes, "delete "+english.Plural(len(names), "group", "")); err != nil {
			return err
		}
	}
	results, err := cl.Admin.DeleteGroups(ctx, names...)
	errs, deleted := []error{ops.WithHint(err)}, []string{}
	for _, r := range results.Sorted() {
		switch {
		case errors.Is(r.Err, kerr.GroupIDNotFound):
			errs = append(errs, noSuchGroup(r.Group))
		case r.Err != nil:
			errs = append(errs, fmt.Errorf("group '%s' could not be deleted: %w", r.Group, ops.WithHint(r.Err)))
		default:
			deleted = append(deleted, r.Group)
		}
	}
	g.result(map[string]any{"deleted": deleted}, func() {
		if len(deleted) > 0 {
			g.out.Printf("Deletion of requested consumer groups ('%s') was successful.\n", strings.Join(deleted, "', '"))
		}
	})
	return errors.Join(errs...)
}

func noSuchGroup(name string) error {
	return fmt.Errorf("consumer group '%s' does not exist: see `tidemark groups --list`", name)
}

// namedPartitions returns the partitions that the --topic flags name.
func (g *groupsTool) namedPartitions(view *cluster.View) ([]cluster.PartitionID, error) {
	var ids []cluster.PartitionID
	for _, arg := range g.topics {
		name, list, some := strings.Cut(arg, ":")
		topic, err := view.RequireTopic(name)
		if err != nil {
			return nil, err
		}
		if !some {
			for _, p := range topic.Partitions {
				ids = append(ids, p.PartitionID)
			}
			continue
		}
		numbers, err := parseIDs(list, ",")
		if err != nil {
			return nil, err
		}
		for _, number := range numbers {
			p, err := view.RequirePartition(cluster.PartitionID{Topic: name, Partition: number})
			if err != nil {
				return nil, err
			}
			ids = append(ids, p.PartitionID)
		}
	}
	slices.SortFunc(ids, cluster.PartitionID.Compare)
	return slices.Compact(ids), nil
}

func (g *groupsTool) deleteOffsets(ctx context.Context, cl *ops.Client, view *cluster.View) error {
	if len(g.groups) != 1 {
		return usagef("--delete-offsets takes one --group")
	}
	ids, err := g.namedPartitions(view)
	if err != nil {
		return err
	}
	results, err := g.deleteOffsetsIn(ctx, cl, ids)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return noSuchGroup(g.groups[0])
	} else if err != nil {
		return ops.WithHint(err)
	}
	var errs []error
	var rows [][]any
	deleted := []cluster.PartitionID{}
	for _, id := range ids {
		if err := results[id.Topic][id.Partition]; err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", id, ops.WithHint(err)))
			continue
		}
		deleted, rows = append(deleted, id), append(rows, []any{id.Topic, id.Partition, "Successful"})
	}
	g.result(map[string]any{"deleted": deleted}, func() { g.out.Table("TOPIC\tPARTITION\tSTATUS", rows) })
	return errors.Join(errs...)
}

func (g *groupsTool) deleteOffsetsIn(ctx context.Context, cl *ops.Client, ids []cluster.PartitionID) (kadm.DeleteOffsetsResponses, error) {
	// Deleting is allowed to some who may not describe, and the deletion reports any other failure.
	if group, _ := cl.DescribeGroup(ctx, g.groups[0]); group == nil || group.Type != ops.ShareGroup {
		return cl.Admin.DeleteOffsets(ctx, g.groups[0], ops.ByTopic(ids))
	}
	if slices.ContainsFunc(g.topics, func(arg string) bool { return strings.Contains(arg, ":") }) {
		return nil, usagef("a share group's offsets are deleted for a whole topic: leave out the partitions")
	}
	return cl.DeleteShareOffsets(ctx, g.groups[0], ids)
}
