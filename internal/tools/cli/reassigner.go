package cli

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

// defaultThrottle leaves most of a gigabit link to the clients.
const defaultThrottle = 50 << 20

// reassigner shows a reassignment plan and executes it, for the commands that make one.
type reassigner struct {
	*app
	dryRun, yes bool
	throttle    byteRate
	// disks is set if each broker's directories are balanced too.
	disks bool
}

// reassignerFlags are the names of the flags that newReassigner adds.
const reassignerFlags = "dry-run throttle yes"

func (a *app) newReassigner(f *pflag.FlagSet) *reassigner {
	m := &reassigner{app: a, throttle: defaultThrottle}
	f.BoolVar(&m.dryRun, "dry-run", false, "show the plan of moves, and change nothing")
	f.Var(&m.throttle, "throttle", "the most `bytes` per second that a broker copies, such as 200MiB; 0 for no limit")
	f.BoolVarP(&m.yes, "yes", "y", false, "do not ask")
	return m
}

// movePlan is a plan as it is shown.
type movePlan struct {
	Moves    []ops.Move    `json:"moves"`
	LogMoves []ops.LogMove `json:"logMoves,omitempty"`
	Bytes    int64         `json:"bytes"`
	Brokers  []ops.Load    `json:"brokers"`
	Executed bool          `json:"executed"`

	view    *cluster.View
	selects func(*cluster.Partition) bool
}

// plan shows the moves that meet the goals, and returns them once the user agrees.
func (m *reassigner) plan(ctx context.Context, view *cluster.View, goals ops.Goals) (*movePlan, error) {
	moves, err := ops.Plan(view, goals)
	if err != nil {
		return nil, err
	}
	plan := &movePlan{Moves: moves, Brokers: ops.Loads(view, moves), view: view, selects: goals.Selects}
	if m.disks && len(moves) == 0 { // Otherwise they are planned once the replicas have arrived.
		plan.setLogMoves(view)
	}
	fresh, shrinks := len(plan.LogMoves), 0
	for _, move := range moves {
		if plan.Bytes += move.Bytes; move.Started {
			continue
		}
		if fresh++; len(move.To) < len(move.From) {
			shrinks++
		}
	}
	if !m.json {
		m.printPlan(plan)
	}
	switch {
	case m.dryRun:
		m.result(plan, func() { m.out.Printf("This was a dry run: nothing was changed.\n") })
	case shrinks > 0:
		err = m.confirm(ctx, m.yes, "delete copies of "+english.Plural(shrinks, "partition", ""))
	case fresh > 0 && m.interactive: // A move loses nothing, so a script need not say --yes.
		err = m.confirm(ctx, m.yes, "move "+english.Plural(fresh, "partition", ""))
	}
	return plan, err
}

func (m *reassigner) printPlan(plan *movePlan) {
	if len(plan.LogMoves) > 0 {
		m.printLogMoves(plan.LogMoves)
		return
	}
	if len(plan.Moves) == 0 {
		m.out.Printf("No replica needs to move.\n")
		return
	}
	size := func(n int64) string { return fmt.Sprint(screen.Bytes(n)) }
	rate := func(n int64) string { return size(n) + "/s" }
	var moves, loads [][]any
	for _, move := range plan.Moves {
		moves = append(moves, []any{move.PartitionID, move.From, move.To, screen.Bytes(move.Bytes), move.Reason})
	}
	for _, load := range plan.Brokers {
		loads = append(loads, []any{load.Broker, load.Rack, load.Replicas, load.Leaders, load.Bytes.In(size), load.Traffic.In(rate)})
	}
	m.printTruncated("PARTITION\tFROM\tTO\tCOPY\tREASON", moves)
	m.out.Printf("\n")
	m.out.Table("BROKER\tRACK\tREPLICAS\tLEADERS\tDATA\tTRAFFIC", loads)
	m.out.Printf("\n%s to change, and %s to copy %s.\n", english.Plural(len(plan.Moves), "partition", ""), screen.Bytes(plan.Bytes), m.pace())
	if m.disks && slices.ContainsFunc(plan.view.Brokers, func(b *cluster.Broker) bool { return len(b.Dirs) > 1 }) {
		m.out.Printf("Each broker's directories are balanced after that.\n")
	}
}

func (m *reassigner) pace() string {
	if m.throttle == 0 {
		return "with no throttle"
	}
	return "at up to " + m.throttle.String() + " for each broker"
}

// execute runs the plan, and shows its progress.
func (m *reassigner) execute(ctx context.Context, cl *ops.Client, plan *movePlan) error {
	bar := m.log.Bar()
	var first ops.Progress
	var began time.Time
	err := cl.ExecuteReassignment(ctx, plan.view, ops.Reassignment{
		Moves: plan.Moves, Rate: int64(m.throttle), Selects: plan.selects, Warn: m.warn,
		Report: func(p ops.Progress) {
			if began.IsZero() {
				first, began = p, time.Now()
			}
			fraction := float64(p.Done) / float64(p.Moves)
			if p.Bytes > 0 {
				fraction = float64(p.Copied) / float64(p.Bytes)
			}
			bar.Show(fraction, describeProgress(p, p.Copied-first.Copied, time.Since(began)))
		},
	})
	if bar.Close(); err != nil {
		m.log.Printf("The moves that were started go on, and their throttles stay. Run the same command again to finish.\n")
	}
	plan.Executed = err == nil
	return err
}

// describeProgress takes the time left from the pace of this run.
func describeProgress(p ops.Progress, copied int64, elapsed time.Duration) string {
	text := fmt.Sprintf("%d/%d moved, %s of %s", p.Done, p.Moves, screen.Bytes(p.Copied), screen.Bytes(p.Bytes))
	switch {
	case p.WaitingFor != "":
		return text + ", waiting: " + p.WaitingFor
	case copied > 0 && elapsed >= time.Second && p.Copied < p.Bytes:
		seconds := min(elapsed.Seconds()*float64(p.Bytes-p.Copied)/float64(copied), math.MaxInt32)
		return fmt.Sprintf("%s, %s left", text, time.Duration(math.Ceil(seconds))*time.Second)
	}
	return text
}

// run is plan and execute, for a command that has nothing to add.
func (m *reassigner) run(ctx context.Context, cl *ops.Client, view *cluster.View, goals ops.Goals) error {
	plan, err := m.plan(ctx, view, goals)
	if err != nil || m.dryRun {
		return err
	}
	if err := m.execute(ctx, cl, plan); err != nil {
		return err
	}
	if m.disks {
		if err := m.balanceDisks(ctx, cl, plan); err != nil {
			return err
		}
	}
	m.result(plan, func() {
		if len(plan.Moves) > 0 {
			m.out.Printf("%s: %s changed.\n", m.out.Good("Done"), english.Plural(len(plan.Moves), "partition", ""))
		}
		if len(plan.LogMoves) > 0 {
			m.out.Printf("%s: %s moved between directories.\n", m.out.Good("Done"), english.Plural(len(plan.LogMoves), "replica", ""))
		}
	})
	return nil
}

// within selects the partitions of these topics.
func within(topics []*cluster.Topic) func(*cluster.Partition) bool {
	names := make(map[string]bool)
	for _, t := range topics {
		names[t.Name] = true
	}
	return func(p *cluster.Partition) bool { return names[p.Topic] }
}
