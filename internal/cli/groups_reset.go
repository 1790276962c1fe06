package cli

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/cli/planfile"
	"github.com/tidemark-log/tidemark/internal/cli/screen"
	"github.com/tidemark-log/tidemark/internal/ops"
)

// offsetReset says where --reset-offsets moves a group.
type offsetReset struct {
	flags                   *pflag.FlagSet
	offset, shift           int64
	datetime, ago, file     string
	execute, dryRun, export bool
}

const resetTargets = "to-earliest|to-latest|to-current|to-offset|shift-by|to-datetime|by-duration|from-file"

func (r *offsetReset) addFlags(f *pflag.FlagSet) {
	r.flags = f
	f.Bool("to-earliest", false, "reset to the oldest record")
	f.Bool("to-latest", false, "reset to the end")
	f.Bool("to-current", false, "reset to where the group is")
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
	case r.flags.Changed("to-earliest"):
		return atStart, nil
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
	return atEnd, nil
}

var isoDuration = regexp.MustCompile(`^p(?:(\d{1,5})d)?(?:t((?:[\d.]+[hms])+))?$`)

// parseDuration reads ISO 8601's form, as Kafka does, and Go's.
func parseDuration(text string) (time.Duration, error) {
	plain := strings.ToLower(text)
	if match := isoDuration.FindStringSubmatch(plain); match != nil && plain != "p" {
		days, _ := strconv.Atoi(match[1])
		plain = fmt.Sprintf("%dh%s", days*24, match[2])
	}
	d, err := time.ParseDuration(plain)
	if err != nil || d < 0 {
		return 0, usagef("--by-duration %s: write it as P2DT1H30M or 90m", text)
	}
	return d, nil
}

type newOffset struct {
	Group string `json:"group"`
	ops.PartitionID
	Offset int64 `json:"newOffset"`
}

func (g *groupsTool) resetOffsets(ctx context.Context, cl *cluster) error {
	if len(g.topics) == 0 && !g.allTopics && g.reset.file == "" {
		return usagef("with --reset-offsets, give --topic or --all-topics")
	}
	names, err := g.selected(ctx, cl)
	if err != nil {
		return err
	}
	l, err := cl.ops.Layout(ctx)
	if err != nil {
		return err
	}
	// Every group is planned before any is changed.
	plans := make([][]newOffset, len(names))
	for i, name := range names {
		if plans[i], err = g.planReset(ctx, cl, l, name, len(names) > 1); err != nil {
			return err
		}
	}
	if g.reset.execute {
		for _, plan := range plans {
			if err := cl.commit(ctx, plan); err != nil {
				return err
			}
		}
	}
	offsets := append([]newOffset{}, slices.Concat(plans...)...)
	g.result(map[string]any{"executed": g.reset.execute, "offsets": offsets}, func() { g.printReset(offsets, len(g.groups) != 1) })
	if !g.reset.execute && !g.reset.dryRun {
		g.log.Printf("Nothing was changed. Add --execute to reset these offsets.\n")
	}
	return nil
}

func (g *groupsTool) planReset(ctx context.Context, cl *cluster, l *ops.Layout, name string, several bool) ([]newOffset, error) {
	group, err := cl.describeGroup(ctx, name)
	if err != nil {
		return nil, err
	}
	if group != nil && len(group.Members) > 0 {
		return nil, fmt.Errorf("group '%s' has %s, and would overwrite the reset: stop its consumers first", name, count(len(group.Members), "active member"))
	}
	committed, err := cl.committedOffsets(ctx, name)
	if err != nil {
		return nil, err
	}
	wanted, err := g.wantedOffsets(ctx, cl, l, name, committed)
	if err != nil {
		return nil, err
	}
	if len(wanted) == 0 && !several {
		return nil, fmt.Errorf("there are no offsets to reset for group '%s': check its name, or name topics with --topic", name)
	}
	ids := slices.SortedFunc(maps.Keys(wanted), ops.PartitionID.Compare)
	starts, ends := cl.listOffsets(ctx, l, ids, atStart), cl.listOffsets(ctx, l, ids, atEnd)
	var plan []newOffset
	for _, id := range ids {
		start, hasStart := starts[id]
		end, hasEnd := ends[id]
		if !hasStart || !hasEnd {
			return nil, noLeaderAnswers(id)
		}
		offset := min(max(wanted[id], start), end)
		if offset != wanted[id] && wanted[id] != pastEnd {
			g.log.Printf("%s %s holds offsets %d to %d, so %d becomes %d.\n", g.log.Warn("Warning:"), id, start, end, wanted[id], offset)
		}
		plan = append(plan, newOffset{name, id, offset})
	}
	return plan, nil
}

func noLeaderAnswers(id ops.PartitionID) error {
	return fmt.Errorf("nothing was changed, because no leader of %s answers: see `tidemark status`", id)
}

// pastEnd stands for the end of a log, wherever that is.
const pastEnd = 1 << 62

func (g *groupsTool) wantedOffsets(ctx context.Context, cl *cluster, l *ops.Layout, group string, committed map[ops.PartitionID]int64) (map[ops.PartitionID]int64, error) {
	r := &g.reset
	if r.file != "" {
		return offsetsFromFile(l, r.file, group)
	}
	ids, err := g.namedPartitions(l)
	if g.allTopics {
		ids = slices.DeleteFunc(slices.Collect(maps.Keys(committed)), func(id ops.PartitionID) bool { return l.Partitions[id] == nil })
	}
	timestamp, timeErr := r.timestamp(time.Now())
	if err := errors.Join(err, timeErr); err != nil {
		return nil, err
	}
	listed := cl.listOffsets(ctx, l, ids, timestamp)
	wanted := make(map[ops.PartitionID]int64)
	for _, id := range ids {
		current, hasCurrent := committed[id]
		found, answered := listed[id]
		switch shifts := r.flags.Changed("shift-by"); {
		case !answered:
			return nil, noLeaderAnswers(id)
		case r.flags.Changed("to-offset"):
			wanted[id] = r.offset
		case shifts && !hasCurrent:
			return nil, fmt.Errorf("group '%s' has no offset in %s to shift: use --to-offset", group, id)
		case shifts, r.flags.Changed("to-current") && hasCurrent:
			wanted[id] = current + min(r.shift, pastEnd)
		case found < 0 || timestamp == atEnd:
			wanted[id] = pastEnd
		default:
			wanted[id] = found
		}
	}
	return wanted, nil
}

func offsetsFromFile(l *ops.Layout, path, group string) (map[ops.PartitionID]int64, error) {
	rows, err := planfile.ReadOffsets(path)
	wanted := make(map[ops.PartitionID]int64)
	for _, row := range rows {
		id := ops.PartitionID{Topic: row.Topic, Partition: row.Partition}
		if row.Group != "" && row.Group != group {
			continue
		}
		if _, err := l.Partition(id); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, row.Line, err)
		}
		wanted[id] = row.Offset
	}
	return wanted, err
}

// commit stores the offsets of one group.
func (c *cluster) commit(ctx context.Context, plan []newOffset) error {
	if len(plan) == 0 {
		return nil
	}
	offsets := make(kadm.Offsets)
	for _, o := range plan {
		offsets.AddOffset(o.Topic, o.Partition, o.Offset, -1)
	}
	results, err := c.admin.CommitOffsets(ctx, plan[0].Group, offsets)
	if err := errors.Join(err, results.Error()); err != nil {
		return fmt.Errorf("reset group '%s': %w", plan[0].Group, explained(err))
	}
	return nil
}

func (g *groupsTool) printReset(offsets []newOffset, withGroup bool) {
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
