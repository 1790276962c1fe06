package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

type levelTool struct {
	*app
	conn        *connection
	yes, dryRun bool
}

func (a *app) clusterLevelCommand() *cobra.Command {
	t := &levelTool{app: a}
	cmd := &cobra.Command{
		Use:   "cluster-level",
		Short: "Show the cluster level, or raise it after an upgrade",
		Long: `Show the cluster level, and the highest that each node's release knows. The level
says which formats the nodes may write. Until it is raised, releases can be mixed
and a node can go back to the older one.`,
		Example: `  tidemark cluster-level
  tidemark cluster-level raise`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return t.show(cmd.Context()) },
	}
	t.conn = a.connectionFlags(cmd)
	raise := &cobra.Command{
		Use:   "raise",
		Short: "Raise the cluster level to the highest that this release knows",
		Long: `Raise the cluster level to the highest that this release knows. Every broker and
every controller must know it too, and every controller must be running. It cannot
be undone: no node can go back to an older release afterwards.`,
		Example: `  tidemark cluster-level raise --dry-run
  tidemark cluster-level raise --yes`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return t.raise(cmd.Context()) },
	}
	raise.Flags().BoolVar(&t.dryRun, "dry-run", false, "only check that it can be raised")
	raise.Flags().BoolVarP(&t.yes, "yes", "y", false, "do not ask")
	cmd.AddCommand(raise)
	return cmd
}

func (t *levelTool) view(ctx context.Context) (*cluster.View, error) {
	view, err := t.conn.view(ctx)
	if err == nil && view.Level == 0 {
		return nil, errors.New("no node that answered has joined the cluster: see `tidemark status`")
	}
	return view, err
}

func (t *levelTool) show(ctx context.Context) error {
	view, err := t.view(ctx)
	if err != nil {
		return err
	}
	t.result(map[string]any{"level": view.Level, "reachableLevel": view.ReachableLevel(), "nodes": view.Levels()}, func() {
		t.out.Printf("The cluster is at level %d.\n", view.Level)
		t.printUpgradeHint(view)
		if lacking := upgradeBlockers(view); lacking != "" && view.Level < metadata.MaxLevel {
			t.out.Printf("It cannot be raised to %d yet: %s.\n", metadata.MaxLevel, lacking)
		}
		var rows [][]any
		for _, n := range view.Levels() {
			var highest any = n.MaxLevel
			if n.MaxLevel == 0 {
				highest = t.out.Bad("missing")
			}
			rows = append(rows, []any{n.ID, n.Role, highest})
		}
		t.out.Printf("\n")
		t.out.Table("NODE\tROLE\tHIGHEST-LEVEL", rows)
	})
	return nil
}

// printUpgradeHint says so if an upgrade lacks only its last step.
func (a *app) printUpgradeHint(view *cluster.View) {
	if to := view.ReachableLevel(); to > view.Level {
		a.out.Printf("Every node knows cluster level %d. To finish the upgrade, run: tidemark cluster-level raise\n", to)
	}
}

// upgradeBlockers names the nodes that keep the cluster from this release's level.
func upgradeBlockers(view *cluster.View) string {
	var reasons []string
	for _, n := range view.Levels() {
		if n.MaxLevel == 0 {
			reasons = append(reasons, fmt.Sprintf("%s %d does not answer", n.Role, n.ID))
		} else if n.MaxLevel < metadata.MaxLevel {
			reasons = append(reasons, fmt.Sprintf("%s %d runs an older release", n.Role, n.ID))
		}
	}
	return strings.Join(reasons, ", ")
}

func (t *levelTool) raise(ctx context.Context) error {
	const to = metadata.MaxLevel
	view, err := t.view(ctx)
	if err != nil {
		return err
	}
	report := func(level int16, text string) {
		t.result(map[string]any{"level": level, "raised": level > view.Level}, func() { t.out.Printf("%s\n", text) })
	}
	if view.Level >= to {
		report(view.Level, fmt.Sprintf("The cluster is at level %d already.", view.Level))
		return nil
	}
	// The controller checks again, but one of an older release would name nobody.
	if lacking := upgradeBlockers(view); lacking != "" {
		return fmt.Errorf("the cluster stays at level %d: %s; upgrade and start every node, or remove those that are gone", view.Level, lacking)
	}
	if err := t.confirm(ctx, t.yes || t.dryRun, fmt.Sprintf("raise the cluster level to %d, after which no node can go back to an older release", to)); err != nil {
		return err
	}
	if err := t.conn.with(ctx, func(ctx context.Context, cl *ops.Client) error { return cl.RaiseLevel(ctx, to, t.dryRun) }); err != nil {
		return fmt.Errorf("raise the cluster level: %w", err)
	}
	if t.dryRun {
		report(view.Level, fmt.Sprintf("The cluster level can be raised from %d to %d. Nothing was changed.", view.Level, to))
	} else {
		report(to, fmt.Sprintf("The cluster is now at level %d.", to))
	}
	return nil
}
