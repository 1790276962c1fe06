package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// step prints a step as Kafka's tool does. Under --json only the result is printed.
func (r *reassignTool) step(format string, args ...any) {
	if !r.json {
		r.out.Printf(format, args...)
	}
}

func partitionsOf(moves []ops.Move) []cluster.PartitionID {
	ids := []cluster.PartitionID{}
	for _, m := range moves {
		ids = append(ids, m.PartitionID)
	}
	slices.SortFunc(ids, cluster.PartitionID.Compare)
	return ids
}

func (r *reassignTool) execute(ctx context.Context, cl *ops.Client) error {
	plan, err := r.load(ctx, cl)
	if err == nil {
		err = r.validate(plan)
	}
	if err != nil {
		return fmt.Errorf("%w\nnothing was changed", err)
	}
	rollback := planOf(plan.moves, origin)
	if !r.json {
		r.out.Printf("Current partition replica assignment\n\n")
		r.printPlan(rollback)
		r.out.Printf("\nSave this to use as the --reassignment-json-file option during rollback\n")
	}
	if err := r.setThrottles(ctx, cl, plan); err != nil {
		return fmt.Errorf("set the throttles: %w", err)
	}
	if err := cl.Reassign(ctx, plan.moves); err != nil {
		return err
	}
	started := partitionsOf(plan.moves)
	r.step("Successfully started partition %s for %s\n", english.PluralWord(len(started), "reassignment", ""), joinPartitions(started, ","))
	for _, log := range plan.logs {
		if err := cl.MoveLog(ctx, log.Broker, log.PartitionID, log.Dir); err != nil {
			return err
		}
		r.step("Successfully started moving log directory to %s for replica %s with broker id: %d\n", log.Dir, log.PartitionID, log.Broker)
	}
	r.result(map[string]any{"started": started, "rollback": rollback}, func() {})
	return nil
}

func (r *reassignTool) setThrottles(ctx context.Context, cl *ops.Client, plan *reassignment) error {
	if r.throttle+r.logDirThrottle > 0 {
		r.step("Warning: You must run --verify periodically, until the reassignment completes, to ensure the throttle is removed.\n")
	}
	if r.throttle > 0 {
		if err := cl.Throttle(ctx, plan.View, plan.moves, int64(r.throttle)); err != nil {
			return err
		}
		r.step("The inter-broker throttle limit was set to %d B/s\n", r.throttle)
	}
	if r.logDirThrottle > 0 {
		var brokers cluster.IDs
		for _, log := range plan.logs {
			brokers = append(brokers, log.Broker)
		}
		if err := cl.ThrottleLogDirs(ctx, brokers, int64(r.logDirThrottle)); err != nil {
			return err
		}
		r.step("The replica-alter-dir throttle limit was set to %d B/s\n", r.logDirThrottle)
	}
	return nil
}

// verification sorts a plan's moves by how they stand. An item is an
// cluster.PartitionID, or a logMove for a move between directories.
type verification struct {
	Completed  []fmt.Stringer `json:"completed"`
	InProgress []fmt.Stringer `json:"inProgress"`
	Failed     []fmt.Stringer `json:"failed"`
}

func (r *reassignTool) verify(ctx context.Context, cl *ops.Client) error {
	plan, err := r.load(ctx, cl)
	if err != nil {
		return err
	}
	v := verification{[]fmt.Stringer{}, []fmt.Stringer{}, []fmt.Stringer{}}
	note := func(list *[]fmt.Stringer, name fmt.Stringer, format string, args ...any) {
		*list = append(*list, name)
		r.step(format+"\n", append([]any{name}, args...)...)
	}
	r.step("Status of partition reassignment:\n")
	for _, move := range plan.moves {
		switch p := plan.Partition(move.PartitionID); {
		case p.Moving():
			note(&v.InProgress, p.PartitionID, "Reassignment of partition %s is still in progress.")
		case slices.Equal(p.Replicas, move.To):
			note(&v.Completed, p.PartitionID, "Reassignment of partition %s is completed.")
		default:
			note(&v.Failed, p.PartitionID, "There is no active reassignment of partition %s, but replica set is %s rather than %s.", p.Replicas, move.To)
		}
	}
	for _, wanted := range plan.logs {
		switch log := plan.Log(wanted.Broker, wanted.PartitionID); {
		case log.Dir == wanted.Dir:
			note(&v.Completed, wanted, "Reassignment of replica %s completed successfully.")
		case log.MovingTo == wanted.Dir:
			note(&v.InProgress, wanted, "Reassignment of replica %s is still in progress.")
		default:
			note(&v.Failed, wanted, "Replica %s is not in %s, and is not being moved there.", wanted.Dir)
		}
	}
	r.step("\n")
	if len(v.InProgress) == 0 {
		err = r.clearThrottles(ctx, cl, plan.View, plan.moves)
	}
	if r.result(v, func() {}); len(v.Failed) > 0 {
		err = errors.Join(err, fmt.Errorf("not as planned, and not moving: %s; the plan was cancelled, or has not been run with --execute", joinPartitions(v.Failed, ", ")))
	}
	return err
}

func (r *reassignTool) clearThrottles(ctx context.Context, cl *ops.Client, view *cluster.View, moves []ops.Move) error {
	if r.keepThrottles {
		return nil
	}
	var names []string
	for _, m := range moves {
		names = append(names, m.Topic)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	topics, err := cl.Throttled(ctx, view)
	if err != nil {
		return err
	}
	topics = slices.DeleteFunc(topics, func(t *cluster.Topic) bool { return !slices.Contains(names, t.Name) })
	if err := cl.Unthrottle(ctx, view, topics); err != nil {
		return fmt.Errorf("remove the throttles: %w", err)
	}
	if view.Moving() {
		r.log.Printf("The brokers' throttles stay, because other moves are under way.\n")
		return nil
	}
	r.step("Clearing broker-level throttles on %s\n", named("broker", view.BrokerIDs()))
	r.step("Clearing topic-level throttles on %s %s\n", english.PluralWord(len(names), "topic", ""), strings.Join(names, ","))
	return nil
}

func (r *reassignTool) cancel(ctx context.Context, cl *ops.Client) error {
	plan, err := r.load(ctx, cl)
	if err != nil {
		return err
	}
	var undo []ops.Move
	for _, move := range plan.moves {
		if plan.Partition(move.PartitionID).Moving() {
			undo = append(undo, ops.Move{PartitionID: move.PartitionID})
		}
	}
	if err := cl.Reassign(ctx, undo); err != nil {
		return err
	}
	cancelled := partitionsOf(undo)
	if len(cancelled) == 0 {
		r.step("None of the specified partition reassignments are active.\n")
	} else {
		r.step("Successfully cancelled partition %s for: %s\n", english.PluralWord(len(cancelled), "reassignment", ""), joinPartitions(cancelled, ","))
	}
	view, err := cl.ViewWithLogDirs(ctx)
	if err != nil {
		return err
	}
	for _, wanted := range plan.logs {
		// Asking for the directory that it is in ends a move.
		if log := view.Log(wanted.Broker, wanted.PartitionID); log.MovingTo != "" {
			if err := cl.MoveLog(ctx, wanted.Broker, wanted.PartitionID, log.Dir); err != nil {
				return err
			}
			view.Broker(wanted.Broker).Logs[wanted.PartitionID] = cluster.Log{Bytes: log.Bytes, Dir: log.Dir}
			r.step("Successfully cancelled the move of replica %s to %s\n", wanted, log.MovingTo)
		}
	}
	r.result(map[string]any{"cancelled": cancelled}, func() {})
	return r.clearThrottles(ctx, cl, view, plan.moves)
}

func (r *reassignTool) list(_ context.Context, _ *ops.Client, view *cluster.View) error {
	moving := []*cluster.Partition{}
	for _, id := range view.Select((*cluster.Partition).Moving) {
		moving = append(moving, view.Partition(id))
	}
	r.result(moving, func() {
		if len(moving) == 0 {
			r.out.Printf("No partition reassignments found.\n")
			return
		}
		r.out.Printf("Current partition reassignments:\n")
		for _, p := range moving {
			r.out.Printf("%s: replicas: %s.", p.PartitionID, p.Replicas)
			if len(p.Adding) > 0 {
				r.out.Printf(" adding: %s.", p.Adding)
			}
			if len(p.Removing) > 0 {
				r.out.Printf(" removing: %s.", p.Removing)
			}
			r.out.Printf("\n")
		}
	})
	return nil
}
