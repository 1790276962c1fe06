package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

var errNoReport = errors.New("no broker answers; see `tidemark status`")

type clientsTool struct {
	*app
	conn         *connection
	only         status.Client
	all, metrics bool
}

func (a *app) clientsCommand() *cobra.Command {
	c := &clientsTool{app: a}
	cmd := &cobra.Command{
		Use:   "clients",
		Short: "List who is connected, with what software",
		Long: `List the connections to every broker, with their user, client id, software and traffic.
With --metrics, show what the clients last pushed under a client-metrics subscription.`,
		Example: `  tidemark clients
  tidemark clients --user billing --metrics`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.metrics {
				return c.listMetrics(cmd.Context())
			}
			return c.list(cmd.Context())
		},
	}
	c.conn = a.connectionFlags(cmd)
	f := cmd.Flags()
	f.StringVar(&c.only.User, "user", "", "show only the user of this `name`")
	f.StringVar(&c.only.ClientID, "client-id", "", "show only the clients with this `id`")
	f.BoolVar(&c.all, "all", false, "show the connections between nodes too")
	f.BoolVar(&c.metrics, "metrics", false, "show the clients' own metrics")
	cmd.MarkFlagsMutuallyExclusive("all", "metrics")
	return cmd
}

func (c *clientsTool) omits(client status.Client) bool {
	return c.only.User != "" && client.User != c.only.User || c.only.ClientID != "" && client.ClientID != c.only.ClientID
}

func (c *clientsTool) list(ctx context.Context) error {
	nodes, view, err := c.conn.members(ctx)
	if err != nil {
		return err
	}
	all, err := nodes.Connections(ctx, view)
	if all == nil {
		return cmp.Or(err, errNoReport)
	}
	all = slices.DeleteFunc(all, func(conn status.Connection) bool { return c.omits(conn.Client) || conn.FromNode && !c.all })
	c.result(all, func() {
		var rows [][]any
		for _, conn := range all {
			rows = append(rows, []any{
				conn.User, conn.ClientID, conn.Software, conn.Version, conn.Address, conn.Node, conn.Listener, max(time.Since(conn.Opened), 0).Round(time.Second),
				conn.Requests, screen.Bytes(conn.BytesIn), screen.Bytes(conn.BytesOut), conn.Throttled.Round(time.Millisecond),
			})
		}
		c.out.Table("USER\tCLIENT-ID\tSOFTWARE\tVERSION\tADDRESS\tBROKER\tLISTENER\tAGE\tREQUESTS\tIN\tOUT\tTHROTTLED", rows)
	})
	c.warnOfGaps(view, err)
	return nil
}

func (c *clientsTool) listMetrics(ctx context.Context) error {
	nodes, view, err := c.conn.members(ctx)
	if err != nil {
		return err
	}
	all, err := nodes.Telemetry(ctx, view)
	if all == nil {
		return cmp.Or(err, errNoReport)
	}
	all = slices.DeleteFunc(all, func(t status.Telemetry) bool { return c.omits(t.Client) })
	c.result(all, func() {
		var rows [][]any
		for _, t := range all {
			for _, p := range t.Points {
				rows = append(rows, []any{
					t.User, t.ClientID, t.Instance, strings.TrimPrefix(p.Metric, "org.apache.kafka."), p.Topic, p.Labels, strconv.FormatFloat(p.Value, 'g', 10, 64),
				})
			}
		}
		c.out.Table("USER\tCLIENT-ID\tINSTANCE\tMETRIC\tTOPIC\tLABELS\tVALUE", rows)
		if len(all) == 0 {
			c.log.Printf("No client has pushed metrics. See `tidemark configs --describe --entity-type client-metrics`. A client can take five minutes to learn of a subscription.\n")
		}
	})
	c.warnOfGaps(view, err)
	return nil
}
