package cli

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

func (a *app) rebalanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Even out replicas, bytes and traffic over the brokers and their disks",
		Long: `Copy few bytes, so that each partition is spread over the racks, no disk is nearly full,
and the brokers have about the same bytes, traffic, replicas and leaders. Then do the
same for each broker's log directories.
It shows the plan, throttles the copying, waits for it, and removes its throttles.
If it is interrupted, the moves go on: run it again to finish.`,
		Example: `  tidemark rebalance --dry-run
  tidemark rebalance --throttle 200MiB
  tidemark rebalance --topic 'orders.*'`,
		Args: noArgs,
	}
	conn := a.connectionFlags(cmd)
	m := a.newReassigner(cmd.Flags())
	m.disks = true
	topic := cmd.Flags().String("topic", ".*", "move only the topics that match this `pattern`")
	conn.completeFrom(cmd, "topic", (*ops.Client).TopicNames)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		pattern, err := topicPattern(*topic)
		if err != nil {
			return err
		}
		return conn.with(cmd.Context(), withView((*ops.Client).ViewWithOpenDirs, func(ctx context.Context, cl *ops.Client, view *cluster.View) error {
			topics := view.TopicsWhere(func(t *cluster.Topic) bool { return pattern.MatchString(t.Name) })
			if len(topics) == 0 && cmd.Flags().Changed("topic") {
				return cluster.NoSuchTopic(*topic)
			}
			if err := conn.loadTraffic(ctx, view); err != nil {
				return err
			}
			return m.run(ctx, cl, view, ops.Goals{Selects: within(topics), Placement: placement.Balance})
		}))
	}
	return cmd
}

// loadTraffic adds every replica's rates to a view, or none: a broker that did not tell would look idle.
func (c *connection) loadTraffic(ctx context.Context, view *cluster.View) error {
	nodes, _, err := c.nodes()
	if err != nil {
		return err
	}
	if err := nodes.LoadLoads(ctx, view); err != nil && ctx.Err() == nil {
		c.app.warn("Traffic is not considered, since not every broker tells it: %v.", err)
		for _, b := range view.Brokers {
			for id, log := range b.Logs {
				b.Logs[id] = cluster.Log{Bytes: log.Bytes, Dir: log.Dir, MovingTo: log.MovingTo}
			}
		}
	}
	return ctx.Err()
}

// setLogMoves plans the directories as they are in a view. The rates are those from before
// any move, since a new replica has yet to measure its own.
func (p *movePlan) setLogMoves(now *cluster.View) {
	p.LogMoves = ops.PlanLogMoves(now, p.view, p.selects)
	for _, move := range p.LogMoves {
		p.Bytes += move.Bytes
	}
}

func (m *reassigner) printLogMoves(moves []ops.LogMove) {
	var rows [][]any
	var bytes int64
	for _, move := range moves {
		rows, bytes = append(rows, []any{move.PartitionID, move.Broker, move.From, move.To, screen.Bytes(move.Bytes), move.Reason}), bytes+move.Bytes
	}
	m.printTruncated("PARTITION\tBROKER\tFROM\tTO\tCOPY\tREASON", rows)
	m.out.Printf("\n%s to move between directories, and %s to copy %s.\n", english.Plural(len(moves), "replica", ""), screen.Bytes(bytes), m.pace())
}

// balanceDisks follows the moves between brokers.
func (m *reassigner) balanceDisks(ctx context.Context, cl *ops.Client, plan *movePlan) error {
	if len(plan.Moves) > 0 {
		view, err := cl.ViewWithOpenDirs(ctx)
		if err != nil {
			return err
		}
		if plan.setLogMoves(view); len(plan.LogMoves) > 0 && !m.json {
			m.printLogMoves(plan.LogMoves)
		}
	}
	if len(plan.LogMoves) == 0 {
		return nil
	}
	bar := m.log.Bar()
	err := cl.ExecuteLogMoves(ctx, plan.LogMoves, int64(m.throttle), func(done int) {
		bar.Show(float64(done)/float64(len(plan.LogMoves)), fmt.Sprintf("%d/%d moved between directories", done, len(plan.LogMoves)))
	})
	if bar.Close(); err != nil {
		m.log.Printf("Run the same command again to finish.\n")
	}
	return err
}
