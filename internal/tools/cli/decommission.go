package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

func (a *app) decommissionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decommission ID...",
		Short: "Move every replica off brokers, and retire them",
		Long: `Keep new replicas off these brokers, and move those that they hold to the others.
A broker that is down is then unregistered. One that is running would only register
again: stop it, and run the command once more.
If it is interrupted, the moves go on: run it again to finish.`,
		Example: `  tidemark decommission 4 --dry-run
  tidemark decommission 4 5 --throttle 200MiB`,
		Args: needsIDs,
	}
	conn := a.connectionFlags(cmd)
	cmd.ValidArgsFunction = conn.completion((*ops.Client).BrokerNames)
	m := a.newReassigner(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		leaving, err := parseIDs(strings.Join(args, ","), ",")
		if err != nil {
			return err
		}
		err = conn.with(cmd.Context(), withView((*ops.Client).ViewWithLogDirs, func(ctx context.Context, cl *ops.Client, view *cluster.View) error {
			return m.decommission(ctx, cl, view, leaving)
		}))
		if err == nil {
			a.warnOfVoters(cmd.Context(), conn, leaving)
		}
		return err
	}
	return cmd
}

func (m *reassigner) decommission(ctx context.Context, cl *ops.Client, view *cluster.View, leaving cluster.IDs) error {
	for _, id := range leaving {
		if _, err := view.RequireBroker(id); err != nil {
			return err
		}
	}
	holds := func(p *cluster.Partition) bool { return slices.ContainsFunc(p.Replicas, leaving.Has) }
	plan, err := m.plan(ctx, view, ops.Goals{Selects: holds, Leaving: leaving})
	if err != nil || m.dryRun {
		return err
	}
	if err := cl.Cordon(ctx, leaving); err != nil {
		return fmt.Errorf("keep new replicas away: %w", err)
	}
	if err := m.execute(ctx, cl, plan); err != nil {
		return err
	}
	if view, err = cl.ViewWithLogDirs(ctx); err != nil {
		return err
	}
	if late := view.Select(holds); len(late) > 0 {
		return fmt.Errorf("%s came to %s after the plan was made: run the command again", late[0], named("broker", leaving))
	}
	// One that is not fenced still runs, even if it does not answer us.
	running := slices.DeleteFunc(slices.Clone(leaving), func(id int32) bool { return view.Broker(id) == nil || view.Broker(id).State == cluster.Stopped })
	gone := leaving.Without(running...)
	for _, id := range gone {
		if err := cl.Unregister(ctx, id); err != nil {
			return fmt.Errorf("unregister broker %d: %w", id, err)
		}
	}
	m.result(struct {
		*movePlan
		Unregistered cluster.IDs `json:"unregistered"`
		Running      cluster.IDs `json:"running"`
	}{plan, gone, running}, func() {
		for _, id := range gone {
			m.out.Printf("Broker %d holds nothing, and is no longer registered.\n", id)
		}
		for _, id := range running {
			m.out.Printf("Broker %d holds nothing, and takes no new replicas. Stop it, then run `tidemark decommission %d` again to unregister it.\n", id, id)
		}
	})
	return nil
}

// warnOfVoters reminds the user of the other role that a retired node may have.
func (a *app) warnOfVoters(ctx context.Context, conn *connection, leaving cluster.IDs) {
	view, err := conn.view(ctx)
	if err != nil || view.ZooKeeper {
		return
	}
	for _, c := range view.Controllers {
		if leaving.Has(c.ID) {
			a.log.Printf("%s node %d is still a controller. Add another with `tidemark controllers add`, then run `tidemark controllers remove %d`.\n", a.log.Warn("Note:"), c.ID, c.ID)
		}
	}
}
