package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tidemark-log/tidemark/internal/cli/screen"
	"github.com/tidemark-log/tidemark/internal/ops"
)

// defaultThrottle leaves most of a gigabit link to the clients.
const defaultThrottle = 50 << 20

// mover carries out a plan from start to end, for the commands that make one.
type mover struct {
	*app
	dryRun, yes bool
	throttle    byteRate
}

// moverFlags are the names of the flags that newMover adds.
const moverFlags = "dry-run throttle yes"

func (a *app) newMover(f *pflag.FlagSet) *mover {
	m := &mover{app: a, throttle: defaultThrottle}
	f.BoolVar(&m.dryRun, "dry-run", false, "show the plan of moves, and change nothing")
	f.Var(&m.throttle, "throttle", "the most `bytes` per second that a broker copies, such as 200MiB; 0 for no limit")
	f.BoolVarP(&m.yes, "yes", "y", false, "do not ask")
	return m
}

// byteRate is a flag's number of bytes per second.
type byteRate int64

var rateForm = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([kmg])(i?))?b?(?:/s)?$`)

func (r *byteRate) Set(text string) error {
	match := rateForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return errors.New("write bytes per second, as 50000000, 50MB or 50MiB")
	}
	n, _ := strconv.ParseFloat(match[1], 64)
	if match[2] != "" {
		base := map[string]float64{"": 1000, "i": 1024}[match[3]]
		n *= math.Pow(base, float64(1+strings.Index("kmg", match[2])))
	} else if strings.Contains(match[1], ".") {
		return errors.New("write a whole number of bytes, with no separator")
	}
	*r = byteRate(min(math.Ceil(n), 1<<62))
	return nil
}

func (r *byteRate) String() string { return screen.Bytes(int64(*r)) + "/s" }
func (r *byteRate) Type() string   { return "bytes" }

// movePlan is a plan as it is shown.
type movePlan struct {
	Moves    []ops.Move `json:"moves"`
	Bytes    int64      `json:"bytes"`
	Brokers  []ops.Load `json:"brokers"`
	Executed bool       `json:"executed"`

	inventory *ops.Inventory
	selects   func(*ops.Partition) bool
}

// plan shows the moves that grant a wish, and returns them once the user agrees.
func (m *mover) plan(ctx context.Context, inv *ops.Inventory, wish ops.Wish) (*movePlan, error) {
	moves, err := inv.Plan(wish)
	if err != nil {
		return nil, err
	}
	plan := &movePlan{Moves: moves, Brokers: inv.Loads(moves), inventory: inv, selects: wish.Selects}
	fresh, shrinks := 0, 0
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
		err = m.confirm(ctx, m.yes, "delete copies of "+count(shrinks, "partition"))
	case fresh > 0 && m.asks: // A move loses nothing, so a script need not say --yes.
		err = m.confirm(ctx, m.yes, "move "+count(fresh, "partition"))
	}
	return plan, err
}

func (m *mover) printPlan(plan *movePlan) {
	if len(plan.Moves) == 0 {
		m.out.Printf("No replica needs to move.\n")
		return
	}
	var moves, loads [][]any
	for _, move := range plan.Moves {
		moves = append(moves, []any{move.PartitionID, move.From, move.To, screen.Bytes(move.Bytes)})
	}
	for _, load := range plan.Brokers {
		loads = append(loads, []any{load.Broker, load.Rack, load.Replicas, load.Leaders})
	}
	m.printHead("PARTITION\tFROM\tTO\tCOPY", moves)
	m.out.Printf("\n")
	m.out.Table("BROKER\tRACK\tREPLICAS\tLEADERS", loads)
	pace := "with no throttle"
	if m.throttle > 0 {
		pace = "at up to " + m.throttle.String() + " for each broker"
	}
	m.out.Printf("\n%s to change, and %s to copy %s.\n", count(len(plan.Moves), "partition"), screen.Bytes(plan.Bytes), pace)
}

// execute starts the moves, waits for them, and tidies up. Every step can be
// repeated, so running the command again takes up an interrupted one.
func (m *mover) execute(ctx context.Context, cl *cluster, plan *movePlan) error {
	rate := int64(m.throttle)
	if rate == 0 && slices.ContainsFunc(plan.Moves, func(move ops.Move) bool { return move.Started }) {
		rate = math.MaxInt64 // An earlier run may have set one.
	}
	if rate > 0 {
		if err := cl.ops.Throttle(ctx, plan.inventory, plan.Moves, rate); err != nil {
			return fmt.Errorf("set the throttles: %w", err)
		}
	}
	fresh := slices.DeleteFunc(slices.Clone(plan.Moves), func(move ops.Move) bool { return move.Started })
	err := ops.Persist(ctx, func() error { return cl.ops.Reassign(ctx, fresh) })
	if err == nil && len(plan.Moves) > 0 {
		err = m.follow(ctx, cl, plan.Moves)
	}
	if err == nil {
		err = ops.Persist(ctx, func() error { return m.tidy(ctx, cl, plan) })
	}
	if err != nil {
		m.log.Printf("The moves that were started go on, and their throttles stay. Run the same command again to finish.\n")
	}
	plan.Executed = err == nil
	return err
}

func (m *mover) follow(ctx context.Context, cl *cluster, moves []ops.Move) error {
	bar := m.log.Bar()
	defer bar.Close()
	var first ops.Progress
	var began time.Time
	return cl.ops.Follow(ctx, moves, func(p ops.Progress) {
		if began.IsZero() {
			first, began = p, time.Now()
		}
		fraction := float64(p.Done) / float64(p.Moves)
		if p.Bytes > 0 {
			fraction = float64(p.Copied) / float64(p.Bytes)
		}
		bar.Show(fraction, describeProgress(p, p.Copied-first.Copied, time.Since(began)))
	})
}

// describeProgress takes the time left from the pace of this run.
func describeProgress(p ops.Progress, copied int64, elapsed time.Duration) string {
	text := fmt.Sprintf("%d/%d moved, %s of %s", p.Done, p.Moves, screen.Bytes(p.Copied), screen.Bytes(p.Bytes))
	switch {
	case p.Obstacle != "":
		return text + ", waiting: " + p.Obstacle
	case copied > 0 && elapsed >= time.Second && p.Copied < p.Bytes:
		seconds := min(elapsed.Seconds()*float64(p.Bytes-p.Copied)/float64(copied), math.MaxInt32)
		return fmt.Sprintf("%s, %s left", text, time.Duration(math.Ceil(seconds))*time.Second)
	}
	return text
}

// tidy removes the throttles, and gives the partitions to their preferred leaders.
func (m *mover) tidy(ctx context.Context, cl *cluster, plan *movePlan) error {
	inv, err := cl.ops.Inventory(ctx)
	if err != nil {
		return err
	}
	throttled, err := cl.ops.Throttled(ctx, inv)
	if err == nil && len(throttled) > 0 {
		err = cl.ops.Unthrottle(ctx, inv, throttled)
	}
	if err != nil {
		return fmt.Errorf("remove the throttles: %w", err)
	}
	moved := make(map[ops.PartitionID]bool)
	for _, move := range plan.Moves {
		moved[move.PartitionID] = true
	}
	// One whose preferred leader is out of sync is left to the controller's periodic check.
	_, err = cl.ops.Elect(ctx, ops.Preferred, inv.Select(func(p *ops.Partition) bool {
		return p.Needs(ops.Preferred) && (moved[p.PartitionID] || plan.selects(p))
	}))
	return err
}

// run is plan and execute, for a command that has nothing to add.
func (m *mover) run(ctx context.Context, cl *cluster, inv *ops.Inventory, wish ops.Wish) error {
	plan, err := m.plan(ctx, inv, wish)
	if err != nil || m.dryRun {
		return err
	}
	if err := m.execute(ctx, cl, plan); err != nil {
		return err
	}
	m.result(plan, func() {
		if len(plan.Moves) > 0 {
			m.out.Printf("%s: %s changed.\n", m.out.Good("Done"), count(len(plan.Moves), "partition"))
		}
	})
	return nil
}

// within selects the partitions of these topics.
func within(topics []*ops.Topic) func(*ops.Partition) bool {
	names := make(map[string]bool)
	for _, t := range topics {
		names[t.Name] = true
	}
	return func(p *ops.Partition) bool { return names[p.Topic] }
}
