package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-log/tidemark/internal/ops"
)

// say prints a step as Kafka's tool does. Under --json only the result is printed.
func (r *reassignTool) say(format string, args ...any) {
	if !r.json {
		r.out.Printf(format, args...)
	}
}

func partitionsOf(moves []ops.Move) []ops.PartitionID {
	ids := []ops.PartitionID{}
	for _, m := range moves {
		ids = append(ids, m.PartitionID)
	}
	slices.SortFunc(ids, ops.PartitionID.Compare)
	return ids
}

func (r *reassignTool) execute(ctx context.Context, cl *cluster) error {
	plan, err := r.load(ctx, cl)
	if err == nil {
		err = r.vet(plan)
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
	if err := cl.ops.Reassign(ctx, plan.moves); err != nil {
		return err
	}
	started := partitionsOf(plan.moves)
	r.say("Successfully started partition %s for %s\n", plural(len(started), "reassignment"), joinPartitions(started, ","))
	for _, log := range plan.logs {
		if err := cl.ops.MoveLog(ctx, log.Broker, log.PartitionID, log.Dir); err != nil {
			return err
		}
		r.say("Successfully started moving log directory to %s for replica %s with broker id: %d\n", log.Dir, log.PartitionID, log.Broker)
	}
	r.result(map[string]any{"started": started, "rollback": rollback}, func() {})
	return nil
}

func (r *reassignTool) setThrottles(ctx context.Context, cl *cluster, plan *reassignment) error {
	if r.throttle+r.logDirThrottle > 0 {
		r.say("Warning: You must run --verify periodically, until the reassignment completes, to ensure the throttle is removed.\n")
	}
	if r.throttle > 0 {
		if err := cl.ops.Throttle(ctx, plan.Inventory, plan.moves, int64(r.throttle)); err != nil {
			return err
		}
		r.say("The inter-broker throttle limit was set to %d B/s\n", r.throttle)
	}
	if r.logDirThrottle > 0 {
		var brokers ops.IDs
		for _, log := range plan.logs {
			brokers = append(brokers, log.Broker)
		}
		if err := cl.ops.ThrottleLogDirs(ctx, brokers, int64(r.logDirThrottle)); err != nil {
			return err
		}
		r.say("The replica-alter-dir throttle limit was set to %d B/s\n", r.logDirThrottle)
	}
	return nil
}

// verification sorts a plan's partitions and replicas by how their moves stand.
type verification struct {
	Completed  []string `json:"completed"`
	InProgress []string `json:"inProgress"`
	Failed     []string `json:"failed"`
}

func (r *reassignTool) verify(ctx context.Context, cl *cluster) error {
	plan, err := r.load(ctx, cl)
	if err != nil {
		return err
	}
	v := verification{[]string{}, []string{}, []string{}}
	note := func(list *[]string, name, format string, args ...any) {
		*list = append(*list, name)
		r.say(format+"\n", append([]any{name}, args...)...)
	}
	r.say("Status of partition reassignment:\n")
	for _, move := range plan.moves {
		switch p := plan.Partitions[move.PartitionID]; {
		case p.Moving():
			note(&v.InProgress, p.String(), "Reassignment of partition %s is still in progress.")
		case slices.Equal(p.Replicas, move.To):
			note(&v.Completed, p.String(), "Reassignment of partition %s is completed.")
		default:
			note(&v.Failed, p.String(), "There is no active reassignment of partition %s, but replica set is %s rather than %s.", p.Replicas, move.To)
		}
	}
	for _, wanted := range plan.logs {
		switch log := plan.Log(wanted.Broker, wanted.PartitionID); {
		case log.Dir == wanted.Dir:
			note(&v.Completed, wanted.replica(), "Reassignment of replica %s completed successfully.")
		case log.MovingTo == wanted.Dir:
			note(&v.InProgress, wanted.replica(), "Reassignment of replica %s is still in progress.")
		default:
			note(&v.Failed, wanted.replica(), "Replica %s is not in %s, and is not being moved there.", wanted.Dir)
		}
	}
	r.say("\n")
	if len(v.InProgress) == 0 {
		err = r.clearThrottles(ctx, cl, plan.Inventory, plan.moves)
	}
	if r.result(v, func() {}); len(v.Failed) > 0 {
		err = errors.Join(err, fmt.Errorf("not as planned, and not moving: %s; the plan was cancelled, or has not been run with --execute", strings.Join(v.Failed, ", ")))
	}
	return err
}

func (r *reassignTool) clearThrottles(ctx context.Context, cl *cluster, inv *ops.Inventory, moves []ops.Move) error {
	if r.keepThrottles {
		return nil
	}
	var names []string
	for _, m := range moves {
		names = append(names, m.Topic)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	topics, err := cl.ops.Throttled(ctx, inv)
	if err != nil {
		return err
	}
	topics = slices.DeleteFunc(topics, func(t *ops.Topic) bool { return !slices.Contains(names, t.Name) })
	if err := cl.ops.Unthrottle(ctx, inv, topics); err != nil {
		return fmt.Errorf("remove the throttles: %w", err)
	}
	if inv.Busy() {
		r.log.Printf("The brokers' throttles stay, because other moves are under way.\n")
		return nil
	}
	r.say("Clearing broker-level throttles on %s\n", named("broker", inv.MemberIDs()))
	r.say("Clearing topic-level throttles on %s %s\n", plural(len(names), "topic"), strings.Join(names, ","))
	return nil
}

func (r *reassignTool) cancel(ctx context.Context, cl *cluster) error {
	plan, err := r.load(ctx, cl)
	if err != nil {
		return err
	}
	var undo []ops.Move
	for _, move := range plan.moves {
		if plan.Partitions[move.PartitionID].Moving() {
			undo = append(undo, ops.Move{PartitionID: move.PartitionID})
		}
	}
	if err := cl.ops.Reassign(ctx, undo); err != nil {
		return err
	}
	cancelled := partitionsOf(undo)
	if len(cancelled) == 0 {
		r.say("None of the specified partition reassignments are active.\n")
	} else {
		r.say("Successfully cancelled partition %s for: %s\n", plural(len(cancelled), "reassignment"), joinPartitions(cancelled, ","))
	}
	inv, err := cl.ops.Inventory(ctx)
	if err != nil {
		return err
	}
	for _, wanted := range plan.logs {
		// Asking for the directory that it is in ends a move.
		if log := inv.Log(wanted.Broker, wanted.PartitionID); log.MovingTo != "" {
			if err := cl.ops.MoveLog(ctx, wanted.Broker, wanted.PartitionID, log.Dir); err != nil {
				return err
			}
			m, _ := inv.Member(wanted.Broker)
			m.Logs[wanted.PartitionID] = ops.Log{Bytes: log.Bytes, Dir: log.Dir}
			r.say("Successfully cancelled the move of replica %s to %s\n", wanted.replica(), log.MovingTo)
		}
	}
	r.result(map[string]any{"cancelled": cancelled}, func() {})
	return r.clearThrottles(ctx, cl, inv, plan.moves)
}

func (r *reassignTool) list(ctx context.Context, cl *cluster) error {
	l, err := cl.ops.LayoutWithMoves(ctx)
	if err != nil {
		return err
	}
	moving := []*ops.Partition{}
	for _, id := range l.Select((*ops.Partition).Moving) {
		moving = append(moving, l.Partitions[id])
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
