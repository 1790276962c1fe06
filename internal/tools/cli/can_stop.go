package cli

import (
	"context"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/base/wait"
)

// maxListed is how many items of a long list are printed. --json has them all.
const maxListed = 20

func (a *app) canStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "can-stop ID...",
		Short: "Say whether nodes can be stopped without an outage",
		Long: `Say whether stopping these nodes, together, would leave a partition with fewer
replicas in sync than min.insync.replicas, or the controllers without a majority.
The exit code is 0 for yes and 4 for no.`,
		Example: `  tidemark can-stop 2
  tidemark can-stop 2 --wait 10m && systemctl restart tidemark
  tidemark can-stop 1 4 7`,
		Args: needsIDs,
	}
	conn := a.connectionFlags(cmd)
	cmd.ValidArgsFunction = conn.completion((*ops.Client).BrokerNames)
	timeout := cmd.Flags().Duration("wait", 0, "while the answer is no, ask again for this `long`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		nodes, err := parseIDs(strings.Join(args, ","), ",")
		if err != nil {
			return err
		}
		verdict, err := awaitSafeStop(cmd.Context(), conn, nodes, *timeout)
		if err != nil {
			return err
		}
		if a.result(verdict, func() { a.printStopVerdict(verdict) }); !verdict.Safe {
			return &exitError{code: exitNo}
		}
		return nil
	}
	return cmd
}

func awaitSafeStop(ctx context.Context, conn *connection, nodes cluster.IDs, timeout time.Duration) (verdict cluster.StopVerdict, err error) {
	for deadline := time.Now().Add(timeout); ; {
		var view *cluster.View
		if view, err = conn.view(ctx); err == nil {
			if verdict, err = view.CanStop(nodes); err != nil && view.TopicsErr == nil {
				return verdict, err // No wait will make the node known.
			}
		}
		if err == nil && verdict.Safe || !time.Now().Before(deadline) {
			return verdict, err
		}
		if err := wait.Sleep(ctx, 500*time.Millisecond); err != nil {
			return verdict, err
		}
	}
}

func (a *app) printStopVerdict(v cluster.StopVerdict) {
	if v.Safe {
		a.out.Printf("%s: without %s, every partition keeps enough replicas in sync, and the cluster keeps a controller.\n", a.out.Good("Yes"), named("node", v.Nodes))
		return
	}
	a.out.Printf("%s: do not stop %s now.\n", a.out.Bad("No"), named("node", v.Nodes))
	if v.Quorum != "" {
		a.out.Printf("%s\n", v.Quorum)
	}
	if len(v.Partitions) == 0 {
		return
	}
	a.out.Printf("%s would have too few replicas in sync:\n\n", english.Plural(len(v.Partitions), "partition", ""))
	var rows [][]any
	for _, p := range v.Partitions {
		rows = append(rows, []any{p.PartitionID, p.Left, p.MinISR})
	}
	a.printTruncated("PARTITION\tLEFT-IN-SYNC\tNEEDED", rows)
	a.out.Printf("\nWait for the replicas that `tidemark status` shows out of sync, or add copies with `tidemark topics --alter --replication-factor`.\n")
}

// printTruncated prints the first rows of a table that may be long.
func (a *app) printTruncated(header string, rows [][]any) {
	a.out.Table(header, rows[:min(len(rows), maxListed)])
	if more := len(rows) - maxListed; more > 0 {
		a.out.Printf("... and %d more; --json lists them all.\n", more)
	}
}
