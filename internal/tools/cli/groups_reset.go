package cli

import (
	"context"
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/tools/cli/planfile"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

// offsetReset says where --reset-offsets moves a group.
type offsetReset struct {
	flags                   *pflag.FlagSet
	offset, shift           int64
	datetime, ago, file     string
	earliest, current       bool
	execute, dryRun, export bool
}

const resetTargets = "to-earliest|to-latest|to-current|to-offset|shift-by|to-datetime|by-duration|from-file"

func (r *offsetReset) addFlags(f *pflag.FlagSet) {
	r.flags = f
	f.BoolVar(&r.earliest, "to-earliest", false, "reset to the oldest record")
	f.Bool("to-latest", false, "reset to the end")
	f.BoolVar(&r.current, "to-current", false, "reset to where the group is")
	f.Int64Var(&r.offset, "to-offset", 0, "reset to this `offset`")
	f.Int64Var(&r.shift, "shift-by", 0, "move by this `number` of records, back if negative")
	f.StringVar(&r.datetime, "to-datetime", "", "reset to this `time`, such as 2026-03-01T09:30:00 (UTC unless it has a zone)")
	f.StringVar(&r.ago, "by-duration", "", "reset to this `long` ago, such as PT1H30M or 90m")
	f.StringVar(&r.file, "from-file", "", "reset to the offsets in this CSV `file`, as --export writes it")
	f.BoolVar(&r.execute, "execute", false, "carry out the reset")
	f.BoolVar(&r.dryRun, "dry-run", false, "only show the new offsets (default)")
	f.BoolVar(&r.export, "export", false, "print the new offsets as CSV")
}

// timestamp returns what to ask ListOffsets for.
func (r *offsetReset) timestamp(now time.Time) (int64, error) {
	switch {
	case r.earliest:
		return ops.AtStart, nil
	case r.flags.Changed("by-duration"):
		ago, err := parseDuration(r.ago)
		return max(now.Add(-ago).UnixMilli(), 0), err
	case r.flags.Changed("to-datetime"):
		for _, form := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05"} {
			if t, err := time.Parse(form, strings.Replace(r.datetime, " ", "T", 1)); err == nil {
				return max(t.UnixMilli(), 0), nil
			}
		}
		return 0, usagef("--to-datetime %s: write it as 2026-03-01T09:30:00, with a zone such as +01:00 unless it is UTC", r.datetime)
	}
	return ops.AtEnd, nil
}

// parseDuration reads ISO 8601's form, as Kafka does, and Go's.
func parseDuration(text string) (time.Duration, error) {
	if d, ok := config.ParseISODuration(text); ok {
		return d, nil
	}
	d, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || d < 0 {
		return 0, usagef("--by-duration %s: write it as P2DT1H30M or 90m", text)
	}
	return d, nil
}

func (g *groupsTool) resetOffsets(ctx context.Context, cl *ops.Client, view *cluster.View) error {
	if len(g.topics) == 0 && !g.allTopics && g.reset.file == "" {
		return usagef("with --reset-offsets, give --topic or --all-topics")
	}
	share := strings.EqualFold(g.kind, ops.ShareGroup)
	if g.kind != "" && (!share || g.allGroups) {
		return usagef("with --reset-offsets, --type can only be share, for a --group that does not exist yet")
	}
	names, err := g.selected(ctx, cl)
	if err != nil {
		return err
	}
	// Every group is planned before any is changed.
	plans := make([][]ops.NewOffset, len(names))
	for i, name := range names {
		reset, err := g.readReset(view, name)
		if err != nil {
			return err
		}
		reset.Share = share
		if plans[i], err = cl.PlanReset(ctx, view, name, reset, g.warn); err != nil {
			return err
		}
		if len(plans[i]) == 0 && len(names) == 1 {
			return fmt.Errorf("there are no offsets to reset for group '%s': check its name, or name topics with --topic", name)
		}
	}
	if g.reset.execute {
		for _, plan := range plans {
			if err := cl.CommitReset(ctx, plan); err != nil {
				return err
			}
		}
	}
	offsets := append([]ops.NewOffset{}, slices.Concat(plans...)...)
	g.result(map[string]any{"executed": g.reset.execute, "offsets": offsets}, func() { g.printReset(offsets, len(g.groups) != 1) })
	if !g.reset.execute && !g.reset.dryRun {
		g.log.Printf("Nothing was changed. Add --execute to reset these offsets.\n")
	}
	return nil
}

// readReset returns the reset that the flags ask for.
func (g *groupsTool) readReset(view *cluster.View, group string) (reset ops.Reset, err error) {
	r := &g.reset
	if r.file != "" {
		return resetFromFile(view, r.file, group)
	}
	if reset.Partitions, err = g.namedPartitions(view); err != nil {
		return reset, err
	}
	switch {
	case r.flags.Changed("to-offset"):
		reset.To = func(cluster.PartitionID) int64 { return r.offset }
	case r.flags.Changed("shift-by"):
		reset.Shift = &r.shift
	}
	reset.Keep = r.current
	reset.Timestamp, err = r.timestamp(time.Now())
	return reset, err
}

func resetFromFile(view *cluster.View, path, group string) (ops.Reset, error) {
	rows, err := planfile.ReadOffsets(path)
	ids, wanted := []cluster.PartitionID{}, make(map[cluster.PartitionID]int64)
	for _, row := range rows {
		id := cluster.PartitionID{Topic: row.Topic, Partition: row.Partition}
		if row.Group != "" && row.Group != group {
			continue
		}
		if _, err := view.RequirePartition(id); err != nil {
			return ops.Reset{}, fmt.Errorf("%s:%d: %w", path, row.Line, err)
		}
		ids, wanted[id] = append(ids, id), row.Offset
	}
	slices.SortFunc(ids, cluster.PartitionID.Compare)
	return ops.Reset{Partitions: slices.Compact(ids), Timestamp: ops.AtEnd, To: func(id cluster.PartitionID) int64 { return wanted[id] }}, err
}

func (g *groupsTool) printReset(offsets []ops.NewOffset, withGroup bool) {
	if !g.reset.export {
		var rows [][]any
		for _, o := range offsets {
			rows = append(rows, []any{o.Group, o.Topic, o.Partition, o.Offset})
		}
		g.out.Printf("\n")
		g.out.Table("GROUP\tTOPIC\tPARTITION\tNEW-OFFSET", rows)
		return
	}
	for _, o := range offsets {
		fields := []string{screen.Clean(o.Group), o.Topic, fmt.Sprint(o.Partition), fmt.Sprint(o.Offset)}
		if !withGroup {
			fields = fields[1:]
		}
		var line strings.Builder
		_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // A Builder takes any write.
		g.out.Printf("%s\n", strings.TrimSuffix(line.String(), "\n"))
	}
}
