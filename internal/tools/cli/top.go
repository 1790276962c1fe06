package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

// membersInterval is how often top looks for brokers that have come or gone.
const membersInterval = 30 * time.Second

type topTool struct {
	*app
	conn        *connection
	interval    time.Duration
	count, rows int
	sort        string

	nodes  ops.Nodes
	view   *cluster.View
	viewed time.Time
}

func (a *app) topCommand() *cobra.Command {
	t := &topTool{app: a}
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show the busiest topics, partitions and clients",
		Long: `Show what clients write and read each second, by topic, partition and client, and the
size of one copy. On a terminal it goes on until Ctrl-C. Otherwise it measures once.`,
		Example: `  tidemark top
  tidemark top --sort size --rows 20 --count 1`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("count") && !a.out.Terminal() {
				t.count = 1
			}
			return t.run(cmd.Context())
		},
	}
	t.conn = a.connectionFlags(cmd)
	f := cmd.Flags()
	f.DurationVar(&t.interval, "interval", 2*time.Second, "the `time` that each measurement takes")
	f.IntVarP(&t.count, "count", "n", 0, "stop after this `number` of measurements; 0 is never")
	f.IntVar(&t.rows, "rows", 8, "the `number` of rows in each table")
	f.StringVar(&t.sort, "sort", "traffic", "the `measure` to rank by: traffic, in, out or size")
	completeWords(cmd, "sort", "traffic", "in", "out", "size")
	return cmd
}

func (t *topTool) measure() func(*cluster.Usage) float64 {
	return map[string]func(*cluster.Usage) float64{
		"traffic": func(u *cluster.Usage) float64 { return u.BytesIn + u.BytesOut },
		"in":      func(u *cluster.Usage) float64 { return u.BytesIn },
		"out":     func(u *cluster.Usage) float64 { return u.BytesOut },
		"size":    func(u *cluster.Usage) float64 { return float64(u.Size) },
	}[t.sort]
}

func (t *topTool) run(ctx context.Context) (err error) {
	switch {
	case t.measure() == nil:
		return usagef("--sort %s: write traffic, in, out or size", t.sort)
	case t.interval <= 0 || t.rows <= 0 || t.count < 0:
		return usagef("--interval and --rows must be above zero, and --count not below")
	}
	if t.nodes, t.view, err = t.conn.members(ctx); err != nil {
		return err
	}
	t.viewed = time.Now()
	before, err := t.read(ctx)
	if len(before) == 0 && err != nil {
		return err
	}
	for shown := 0; (t.count == 0 || shown < t.count) && t.out.Err() == nil && wait.Sleep(ctx, t.interval) == nil; shown++ {
		after, err := t.read(ctx)
		if ctx.Err() != nil {
			break
		}
		busiest := cluster.Between(before, after)
		busiest.Keep(t.rows, t.measure())
		t.result(busiest, func() { t.print(busiest) })
		t.warnOfGaps(t.view, err)
		before = after
	}
	return nil
}

func (t *topTool) read(ctx context.Context) (map[int32]cluster.Reading, error) {
	if time.Since(t.viewed) > membersInterval {
		var known []string
		for _, b := range t.view.Brokers {
			known = append(known, b.Address)
		}
		if _, view, err := t.conn.members(ctx, known...); err == nil {
			t.view, t.viewed = view, time.Now()
		}
	}
	return t.nodes.Readings(ctx, t.view)
}

// warnOfGaps names the brokers whose part is missing from a result.
func (a *app) warnOfGaps(view *cluster.View, failure error) {
	for _, b := range view.Brokers {
		if !b.Answers() {
			a.warn("broker %d is left out: it does not answer", b.ID)
		}
	}
	if failure != nil {
		a.warn("left out: %v", failure)
	}
}

func (t *topTool) print(b cluster.Busiest) {
	if t.count != 1 {
		t.out.Clear()
	}
	t.out.Printf("%s  In: %s/s  Out: %s/s  Size: %s\n\n", time.Now().Format(time.DateTime),
		screen.Bytes(int64(b.Total.BytesIn)), screen.Bytes(int64(b.Total.BytesOut)), screen.Bytes(b.Total.Size))
	const rates = "\tIN/S\tOUT/S\tRECORDS-IN/S\tRECORDS-OUT/S\t"
	table := func(header string, list []*cluster.Usage, ends func(*cluster.Usage) (first []any, last any)) {
		var rows [][]any
		for _, u := range list {
			first, last := ends(u)
			rows = append(rows, append(first, screen.Bytes(int64(u.BytesIn)), screen.Bytes(int64(u.BytesOut)),
				fmt.Sprintf("%.0f", u.RecordsIn), fmt.Sprintf("%.0f", u.RecordsOut), last))
		}
		t.out.Table(header, rows)
	}
	table("TOPIC"+rates+"SIZE", b.Topics, func(u *cluster.Usage) ([]any, any) { return []any{u.Topic}, screen.Bytes(u.Size) })
	t.out.Printf("\n")
	table("PARTITION"+rates+"SIZE", b.Partitions, func(u *cluster.Usage) ([]any, any) {
		return []any{cluster.PartitionID{Topic: u.Topic, Partition: *u.Partition}}, screen.Bytes(u.Size)
	})
	t.out.Printf("\n")
	table("USER\tCLIENT-ID"+rates+"THROTTLED", b.Clients, func(u *cluster.Usage) ([]any, any) {
		return []any{u.User, u.ClientID}, fmt.Sprintf("%.0f%%", 100*u.Throttled)
	})
}
