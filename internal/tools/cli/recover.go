package cli

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/node"
	"github.com/tidemark-log/tidemark/internal/protocol/wire"
)

// recoverTool is one run of `tidemark controllers recover` or `take-back`.
type recoverTool struct {
	*app
	where       node.RecoveryOptions
	overrides   []string
	without     []int32
	dryRun, yes bool
}

func (a *app) recoverCommand() *cobra.Command {
	r := &recoverTool{app: a}
	cmd := &cobra.Command{
		Use:   "recover [server.properties]",
		Short: "Rebuild metadata that was lost, or replaced by a backup",
		Long: `Rebuild the metadata from the brokers' copies of it and from the controllers that
survive. It first shows what it found and what it will do, and asks.

With Raft, stop one controller, run this on its machine with its settings, and
start it again. It founds a new quorum, which takes the other controllers in and
fences the old one. With ZooKeeper, run it on any broker's machine. Either way,
leave the other nodes running, so that they can be asked.`,
		Example: `  tidemark controllers recover server.properties --dry-run
  tidemark controllers recover server.properties --brokers k1.example.com:9092 --without 3`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), strings.Join(args, "")) },
	}
	r.nodeFlags(cmd)
	f := cmd.Flags()
	f.StringArrayVar(&r.where.Copies, "copy", nil, "the metadata.copy `file` of a broker that is not running")
	f.BoolVar(&r.dryRun, "dry-run", false, "show the plan, and change nothing")
	f.BoolVarP(&r.yes, "yes", "y", false, "do not ask")
	return cmd
}

func (r *recoverTool) nodeFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringSliceVar(&r.where.Brokers, "brokers", nil, "inter-broker listeners to ask, as `host:port`, if no controller knows any")
	f.Int32SliceVar(&r.without, "without", nil, "go on without the brokers with these `ids`, and give up what only they have")
	f.StringArrayVar(&r.overrides, "override", nil, "set `key=value`, as for tidemark server")
}

func (r *recoverTool) nodeOptions(path string) (node.Options, error) {
	cfg, _, err := config.Load(path, r.overrides, r.Environ)
	logger := slog.New(slog.NewTextHandler(r.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return node.Options{Config: cfg, FS: vfs.OS(), Network: wire.TCP(), Logger: logger}, err
}

func (r *recoverTool) run(ctx context.Context, path string) error {
	options, err := r.nodeOptions(path)
	if err != nil {
		return err
	}
	plan, err := node.PlanRecovery(ctx, options, r.where)
	if err != nil {
		return err
	}
	for _, problem := range plan.Problems {
		r.warn("%v", problem)
	}
	r.show(plan, options.Config.ID)
	if !r.dryRun {
		if err := r.apply(ctx, plan); err != nil {
			return err
		}
	}
	r.result(map[string]any{
		"clusterId": plan.Image.ClusterID, "base": plan.Base.String(), "topics": plan.Image.NumTopics(), "regained": plan.Regained,
		"unheard": plan.Unreached, "diverged": plan.Diverged, "displaced": plan.Displaced, "applied": !r.dryRun,
	}, func() {
		switch {
		case r.dryRun:
			r.out.Printf("Nothing was changed.\n")
		case len(plan.Controllers) == 0:
			r.out.Printf("The metadata is recovered. Brokers that are running take it up by themselves.\n")
		default:
			r.out.Printf("The metadata is recovered. Start node %d, and do not run this on another.\n", options.Config.ID)
		}
	})
	return nil
}

func (r *recoverTool) apply(ctx context.Context, plan *node.Recovery) error {
	if err := plan.Check(r.without); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if err := r.confirm(ctx, r.yes, "replace the cluster's metadata"); err != nil {
		return err
	}
	return plan.Apply(ctx, r.without)
}

// show prints the plan. Under --json it goes to standard error, so that nobody confirms it unseen.
func (r *recoverTool) show(plan *node.Recovery, self int32) {
	out := r.out
	if r.json {
		out = r.log
	}
	var rows [][]any
	for _, s := range plan.Sources {
		if at := s.Image.Position; s.Image.Level() == 0 {
			rows = append(rows, []any{s.String(), "-", "-", "-"})
		} else {
			rows = append(rows, []any{s.String(), at.ControllerEpoch, at.Sequence, s.Image.NumTopics()})
		}
	}
	out.Table("SOURCE\tEPOCH\tCHANGE\tTOPICS", rows)
	out.Printf("\nCluster %s goes on from the metadata of %s, with %s.\n", plan.Image.ClusterID, plan.Base.String(), english.Plural(plan.Image.NumTopics(), "topic", ""))
	if len(plan.Regained) > 0 {
		out.Printf("Taken back in: %s.\n", strings.Join(plan.Regained, ", "))
	}
	if len(plan.Unreached) > 0 {
		out.Printf("Brokers not heard: %s. What only they have seen is given up, and their logs of it are set aside.\n", cluster.IDs(plan.Unreached))
	}
	if len(plan.Diverged) > 0 {
		out.Printf("Brokers on another history: %s. They stop, and once started again, copy their replicas anew and set the old logs aside.\n", cluster.IDs(plan.Diverged))
	}
	if len(plan.Displaced) > 0 {
		out.Printf("Their topics whose name is taken, and whose logs are set aside: %s.\n", strings.Join(plan.Displaced, ", "))
	}
	var learners cluster.IDs
	for _, c := range plan.Controllers {
		if c.ID != self {
			learners = append(learners, c.ID)
		}
	}
	if len(learners) > 0 {
		out.Printf("Controller %d founds a new quorum. These get its log in place of theirs, and vote once they run: %s.\n", self, learners)
	}
}
