package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
)

func (a *app) rebalanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Even out replicas and leaders over the brokers",
		Long: `Move few replicas, so that each partition is spread over the racks and the brokers'
counts of replicas and of leaders differ by at most one wherever racks allow.
It shows the plan, throttles the copying, waits for it, and removes its throttles.
If it is interrupted, the moves go on: run it again to finish.`,
		Example: `  tidemark rebalance --dry-run
  tidemark rebalance --throttle 200MiB
  tidemark rebalance --topic 'orders.*'`,
		Args: noArgs,
	}
	conn := a.connectionFlags(cmd)
	m := a.newReassigner(cmd.Flags())
	topic := cmd.Flags().String("topic", ".*", "move only the topics that match this `pattern`")
	conn.completeFrom(cmd, "topic", (*ops.Client).TopicNames)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		pattern, err := topicPattern(*topic)
		if err != nil {
			return err
		}
		return conn.with(cmd.Context(), withView((*ops.Client).ViewWithLogDirs, func(ctx context.Context, cl *ops.Client, view *cluster.View) error {
			topics := view.TopicsWhere(func(t *cluster.Topic) bool { return pattern.MatchString(t.Name) })
			if len(topics) == 0 && cmd.Flags().Changed("topic") {
				return cluster.NoSuchTopic(*topic)
			}
			return m.run(ctx, cl, view, ops.Goals{Selects: within(topics), Placement: placement.Balance})
		}))
	}
	return cmd
}
