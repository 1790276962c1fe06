package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/tools/cli/planfile"
)

type electionTool struct {
	*app
	conn        *connection
	kindName    string
	kind        ops.Election
	topic, file string
	partition   int32
	yes, dryRun bool
}

func (a *app) leaderElectionCommand() *cobra.Command {
	e := &electionTool{app: a}
	cmd := &cobra.Command{
		Use:   "leader-election",
		Short: "Give partitions to their preferred leaders, or force a leader",
		Long: `Elect leaders, with the flags of kafka-leader-election.

A preferred election gives a partition to the first of its replicas, and loses nothing.
An unclean election gives one with no leader to a replica that may lack committed
records. It first shows what is known of those, and asks.`,
		Example: `  tidemark leader-election --election-type preferred --all-topic-partitions
  tidemark leader-election --election-type unclean --topic orders --partition 3 --dry-run`,
		Args: noArgs,
	}
	e.conn = a.connectionFlags(cmd).orZooKeeper(cmd)
	f := cmd.Flags()
	f.StringVar(&e.kindName, "election-type", "", "the `kind`: preferred or unclean")
	f.Bool("all-topic-partitions", false, "elect wherever that is needed")
	f.StringVar(&e.topic, "topic", "", "the topic's `name`")
	f.Int32Var(&e.partition, "partition", -1, "with --topic, the `partition`; -1 means each that needs it")
	f.StringVar(&e.file, "path-to-json-file", "", "a `file` of {\"partitions\":[{\"topic\":\"orders\",\"partition\":0}]}")
	f.BoolVar(&e.dryRun, "dry-run", false, "show what would be elected, and change nothing")
	f.BoolVarP(&e.yes, "yes", "y", false, "do not ask before an unclean election")
	alias(cmd, map[string]string{"admin.config": "command-config"})
	_ = cmd.MarkFlagRequired("election-type")
	completeWords(cmd, "election-type", "preferred", "unclean")
	e.conn.completeFrom(cmd, "topic", (*ops.Client).TopicNames)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		chosen, err := exactlyOne(f, []string{"all-topic-partitions", "topic", "path-to-json-file"})
		if err != nil {
			return err
		}
		if f.Changed("partition") && chosen != "topic" {
			return usagef("--partition needs --topic")
		}
		var known bool
		e.kindName = strings.ToUpper(e.kindName)
		if e.kind, known = (map[string]ops.Election{"PREFERRED": ops.Preferred, "UNCLEAN": ops.Unclean})[e.kindName]; !known {
			return usagef("--election-type is preferred or unclean")
		}
		return e.conn.with(cmd.Context(), withView((*ops.Client).View, e.run))
	}
	return cmd
}

// named returns the partitions that the user listed, or nil for all of a topic or cluster.
func (e *electionTool) named(view *cluster.View) ([]cluster.PartitionID, error) {
	switch {
	case e.file != "":
		entries, err := planfile.ReadElection(e.file)
		if err != nil {
			return nil, err
		}
		partitions, err := resolveEntries(view, e.file, entries)
		var ids []cluster.PartitionID
		for _, p := range partitions {
			ids = append(ids, p.PartitionID)
		}
		return ids, err
	case e.partition != -1:
		id := cluster.PartitionID{Topic: e.topic, Partition: e.partition}
		_, err := view.RequirePartition(id)
		return []cluster.PartitionID{id}, err
	case e.topic != "":
		_, err := view.RequireTopic(e.topic)
		return nil, err
	}
	return nil, nil
}

type electionReport struct {
	Elected   []cluster.PartitionID `json:"elected"`
	NotNeeded []cluster.PartitionID `json:"notNeeded"`
	Failed    []cluster.PartitionID `json:"failed"`
	// Planned are the partitions that a dry run would have tried.
	Planned []cluster.PartitionID `json:"planned,omitempty"`
	Risks   []ops.ElectionRisk    `json:"risks,omitempty"`
}

func (e *electionTool) run(ctx context.Context, cl *ops.Client, view *cluster.View) error {
	ids, err := e.named(view)
	if err != nil {
		return err
	}
	if ids == nil {
		ids = view.Select(func(p *cluster.Partition) bool { return e.kind.Needed(p) && (e.topic == "" || p.Topic == e.topic) })
	}
	report := electionReport{Elected: []cluster.PartitionID{}, NotNeeded: []cluster.PartitionID{}, Failed: []cluster.PartitionID{}}
	if e.kind == ops.Unclean || e.dryRun {
		// Only what the user was shown may be elected.
		ids = slices.DeleteFunc(ids, func(id cluster.PartitionID) bool {
			needless := !e.kind.Needed(view.Partition(id))
			if needless {
				report.NotNeeded = append(report.NotNeeded, id)
			}
			return needless
		})
	}
	if e.kind == ops.Unclean && len(ids) > 0 {
		if report.Risks, err = cl.ElectionRisks(ctx, view, e.offlineReplicas(ctx), ids); err != nil {
			return err
		}
		e.printRisks(report.Risks)
		if err := e.confirm(ctx, e.yes || e.dryRun, "risk those records in "+english.Plural(len(ids), "partition", "")); err != nil {
			return err
		}
	}
	if e.dryRun {
		report.Planned, ids = ids, nil
	}
	err = e.elect(ctx, cl, view, ids, &report)
	e.result(report, func() { e.print(report) })
	return err
}

// offlineReplicas returns the logs of the offline partitions, or nil if the cluster is Kafka.
func (e *electionTool) offlineReplicas(ctx context.Context) []*cluster.PartitionHealth {
	view, err := e.conn.view(ctx)
	if err != nil {
		return nil
	}
	offline := slices.DeleteFunc(view.Health(), func(p *cluster.PartitionHealth) bool { return p.Condition != cluster.Offline })
	_ = e.conn.loadReplicas(ctx, view, offline) // The offsets then stay unknown, which is shown.
	return offline
}

func (e *electionTool) elect(ctx context.Context, cl *ops.Client, view *cluster.View, ids []cluster.PartitionID, report *electionReport) error {
	outcomes, err := cl.Elect(ctx, view, e.kind, ids)
	if err != nil {
		return err
	}
	var errs []error
	for _, id := range slices.SortedFunc(maps.Keys(outcomes), cluster.PartitionID.Compare) {
		switch rejection := outcomes[id]; {
		case rejection == nil:
			report.Elected = append(report.Elected, id)
		case errors.Is(rejection, kerr.ElectionNotNeeded):
			report.NotNeeded = append(report.NotNeeded, id)
		default:
			report.Failed = append(report.Failed, id)
			errs = append(errs, fmt.Errorf("leader election (%s) for partition %s: %w", e.kindName, id, rejection))
		}
	}
	return errors.Join(errs...)
}

func (e *electionTool) print(report electionReport) {
	if len(report.Planned) > 0 {
		e.out.Printf("A leader election (%s) would be held for partitions %s\n", e.kindName, joinPartitions(report.Planned, ", "))
	}
	if len(report.Elected) > 0 {
		e.out.Printf("Successfully completed leader election (%s) for partitions %s\n", e.kindName, joinPartitions(report.Elected, ", "))
	}
	if len(report.NotNeeded) > 0 {
		e.out.Printf("Valid replica already elected for partitions %s\n", joinPartitions(report.NotNeeded, ", "))
	}
}

func (e *electionTool) printRisks(risks []ops.ElectionRisk) {
	for _, r := range risks {
		e.log.Printf("%s has no leader.\n", e.log.Bold(r.String()))
		if len(r.Complete) > 0 {
			e.log.Printf("  Every committed record was on %s. Bringing that back is the way to keep them.\n", named("broker", r.Complete))
		}
		for _, id := range slices.Sorted(maps.Keys(r.Ends)) {
			e.log.Printf("  The log of broker %d ends at offset %d.\n", id, r.Ends[id])
		}
		switch {
		case len(r.Candidates) == 0:
			e.log.Printf("  No replica is running, so none can be elected.\n")
		case len(r.Ends) == 0:
			e.log.Printf("  It is not known how far the logs of %s reach.\n", named("broker", r.Candidates))
		default:
			end := slices.Max(slices.Collect(maps.Values(r.Ends)))
			e.log.Printf("  %s Only the stopped brokers know how many there are.\n", e.log.Warn("Records past the winner's end would be dropped."))
			if r.Consumed > end {
				e.log.Printf("  It is at least %s: group %s has read up to offset %d.\n", english.Plural(int(r.Consumed-end), "record", ""), r.Group, r.Consumed)
			}
		}
	}
	e.log.Printf("A Tidemark broker that returns moves the records that it cuts to the folder set-aside of its log directory.\n")
}
