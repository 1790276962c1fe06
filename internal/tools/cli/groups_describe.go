package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

func (g *groupsTool) describe(ctx context.Context, cl *ops.Client, view *cluster.View) error {
	names, err := g.selected(ctx, cl)
	if err != nil {
		return err
	}
	var errs []error
	groups := []*ops.Group{}
	for _, name := range names {
		group, err := cl.DescribeGroup(ctx, name)
		if group != nil {
			err = cl.LoadLag(ctx, view, group)
			groups = append(groups, group)
		} else if err == nil && !g.allGroups {
			err = noSuchGroup(name)
		}
		errs = append(errs, err)
	}
	g.result(groups, func() {
		for _, group := range groups {
			g.printGroup(group)
		}
	})
	return errors.Join(errs...)
}

func (g *groupsTool) printGroup(group *ops.Group) {
	if len(group.Members) == 0 {
		kind := strings.Replace(group.Type, ops.ClassicGroup, ops.ConsumerGroup, 1)
		g.log.Printf("\n%s group '%s' has no active members.\n", capitalized(kind), group.Name)
	}
	g.out.Printf("\n")
	var rows [][]any
	switch {
	case g.state != "":
		coordinator := fmt.Sprintf("%s (%d)", group.CoordinatorAddress, group.Coordinator)
		rows = [][]any{{group.Name, coordinator, group.Assignor, group.State, len(group.Members)}}
		g.out.Table("GROUP\tCOORDINATOR (ID)\tASSIGNMENT-STRATEGY\tSTATE\t#MEMBERS", rows)
	case g.members && group.Type == ops.StreamsGroup:
		g.printTasks(group)
	case g.members:
		g.printMembers(group)
	case group.Type == ops.ShareGroup:
		g.printQueue(group)
	default:
		for _, o := range group.Offsets {
			rows = append(rows, []any{group.Name, o.Topic, o.Partition, known(o.Committed), known(o.End), known(o.Lag), o.Member.ID, o.Member.Host, o.Member.ClientID})
		}
		g.out.Table("GROUP\tTOPIC\tPARTITION\tCURRENT-OFFSET\tLOG-END-OFFSET\tLAG\tCONSUMER-ID\tHOST\tCLIENT-ID", rows)
		g.noteGaps(group)
	}
}

// noteGaps says what Kafka's table has no column for.
func (g *groupsTool) noteGaps(group *ops.Group) {
	for _, o := range group.Offsets {
		if o.Missed > 0 {
			g.log.Printf("%s: %d of its lag of %d were deleted before the group read them.\n", o.PartitionID, o.Missed, *o.Lag)
		}
		if o.Committed != nil && o.End != nil && *o.Committed > *o.End {
			g.log.Printf("%s: the commit is past the end of the log.\n", o.PartitionID)
		}
	}
	for _, u := range group.Uncommitted {
		if waiting := deref(u.Waiting); waiting > 0 {
			g.log.Printf("%s: no commit, and %s.\n", u.PartitionID, english.Plural(int(waiting), "record waits", "records wait"))
		}
	}
}

func (g *groupsTool) printQueue(group *ops.Group) {
	var rows [][]any
	for _, o := range group.Offsets {
		counts := []any{"", "", ""}
		if o.ShareCounts != nil {
			counts = []any{o.InFlight, o.Redeliveries, o.DeadLetters}
		}
		rows = append(rows, append([]any{group.Name, o.Topic, o.Partition, known(o.Committed), known(o.End), known(o.Lag)}, counts...))
	}
	g.out.Table("GROUP\tTOPIC\tPARTITION\tSTART-OFFSET\tLOG-END-OFFSET\tLAG\tIN-FLIGHT\tREDELIVERIES\tDEAD-LETTERS", rows)
}

func (g *groupsTool) printMembers(group *ops.Group) {
	header := "GROUP\tCONSUMER-ID\tHOST\tCLIENT-ID\t#PARTITIONS"
	if g.verbose {
		header += "\tCURRENT-ASSIGNMENT"
	}
	var rows [][]any
	for _, m := range group.Members {
		row := []any{group.Name, m.ID, m.Host, m.ClientID, len(m.Assigned)}
		if g.verbose {
			var topics []string
			for _, t := range ops.ByTopic(m.Assigned).Sorted() {
				topics = append(topics, t.Topic+":"+cluster.IDs(t.Partitions).String())
			}
			row = append(row, strings.Join(topics, ";"))
		}
		rows = append(rows, row)
	}
	g.out.Table(header, rows)
}

func (g *groupsTool) printTasks(group *ops.Group) {
	var rows [][]any
	for _, m := range group.Members {
		rows = append(rows, []any{
			group.Name, m.ID, m.Process, m.Host, m.ClientID, strings.Join(m.Active, ","), strings.Join(m.Standby, ","), strings.Join(m.Warmup, ","),
		})
	}
	g.out.Table("GROUP\tMEMBER\tPROCESS\tHOST\tCLIENT-ID\tACTIVE\tSTANDBY\tWARM-UP", rows)
}

// known returns a table's cell for a number that may be missing.
func known(n *int64) any {
	if n == nil {
		return ""
	}
	return *n
}
