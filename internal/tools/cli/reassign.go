package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/controller/placement"
	"github.com/tidemark-log/tidemark/internal/tools/cli/planfile"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

type reassignTool struct {
	*app
	planFile, topicsFile     string
	brokerList               string
	ignoreRacks              bool
	additional, sameFactor   bool
	keepThrottles            bool
	throttle, logDirThrottle byteRate
}

func (a *app) reassignCommand() *cobra.Command {
	r := &reassignTool{app: a}
	cmd := &cobra.Command{
		Use:   "reassign-partitions",
		Short: "Move replicas by a JSON plan",
		Long: `Move replicas by a JSON plan, with the flags and files of kafka-reassign-partitions.
A plan with any mistake is refused whole. For the usual jobs, rebalance, decommission
and topics --alter --replication-factor do all the steps in one.`,
		Example: `  tidemark reassign-partitions --generate --topics-to-move-json-file topics.json --broker-list 1,2,3 --json > plan.json
  tidemark reassign-partitions --execute --reassignment-json-file plan.json --throttle 50MiB
  tidemark reassign-partitions --verify --reassignment-json-file plan.json`,
		Args: noArgs,
	}
	conn := a.connectionFlags(cmd).orZooKeeper(cmd)
	f := cmd.Flags()
	f.StringVar(&r.planFile, "reassignment-json-file", "", "a `file` of {\"version\":1,\"partitions\":[{\"topic\":\"orders\",\"partition\":0,\"replicas\":[1,2,3]}]}")
	f.StringVar(&r.topicsFile, "topics-to-move-json-file", "", "a `file` of {\"version\":1,\"topics\":[{\"topic\":\"orders\"}]}")
	f.StringVar(&r.brokerList, "broker-list", "", "the `ids` of the brokers to spread the topics over, as 1,2,3")
	f.BoolVar(&r.ignoreRacks, "disable-rack-aware", false, "plan as if there were no racks")
	f.BoolVar(&r.additional, "additional", false, "execute although other moves are under way, or to change their throttle")
	f.BoolVar(&r.sameFactor, "disallow-replication-factor-change", false, "refuse a plan that changes a number of replicas")
	f.BoolVar(&r.keepThrottles, "preserve-throttles", false, "leave the throttles in place")
	f.Var(&r.throttle, "throttle", "the most `bytes` per second that a broker copies from or to others")
	f.Var(&r.logDirThrottle, "replica-alter-log-dirs-throttle", "the most `bytes` per second that a broker copies between its directories")
	f.Lookup("throttle").DefValue, f.Lookup("replica-alter-log-dirs-throttle").DefValue = "", ""
	f.Int("timeout", 0, "")
	_ = f.MarkHidden("timeout")
	bindActions(cmd, conn,
		action{"generate", "propose a plan that moves few replicas", "topics-to-move-json-file broker-list", "disable-rack-aware",
			withView((*ops.Client).ViewWithLogDirs, r.generate)},
		action{"execute", "start a plan's moves", "reassignment-json-file",
			"throttle replica-alter-log-dirs-throttle additional disallow-replication-factor-change timeout", r.execute},
		action{"verify", "show how a plan stands, and once it is done remove its throttles", "reassignment-json-file", "preserve-throttles", r.verify},
		action{"cancel", "undo a plan's unfinished moves", "reassignment-json-file", "preserve-throttles timeout", r.cancel},
		action{"list", "list the moves under way", "", "", withView((*ops.Client).ViewWithMoves, r.list)},
	)
	return cmd
}

// resolveEntries returns the partition of each entry, or what is wrong with the file.
func resolveEntries(view *cluster.View, file string, entries []planfile.Partition) ([]*cluster.Partition, error) {
	var partitions []*cluster.Partition
	for _, entry := range entries {
		p, err := view.RequirePartition(cluster.PartitionID{Topic: entry.Topic, Partition: entry.Partition})
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, entry.Line, err)
		}
		partitions = append(partitions, p)
	}
	return partitions, nil
}

// logMove asks for one replica to be in one directory.
type logMove struct {
	cluster.PartitionID
	Broker int32  `json:"broker"`
	Dir    string `json:"dir"`
}

// String returns the name that Kafka's tool gives to the replica.
func (m logMove) String() string { return fmt.Sprintf("%s-%d", m.PartitionID, m.Broker) }

// reassignment is a plan file, set against the cluster.
type reassignment struct {
	*cluster.View
	moves []ops.Move
	lines []int // of each move
	logs  []logMove
}

func (r *reassignTool) load(ctx context.Context, cl *ops.Client) (*reassignment, error) {
	entries, err := planfile.ReadReassignment(r.planFile)
	if err != nil {
		return nil, err
	}
	view, err := cl.ViewWithLogDirs(ctx)
	if err != nil {
		return nil, err
	}
	partitions, err := resolveEntries(view, r.planFile, entries)
	plan := &reassignment{View: view}
	for i, p := range partitions {
		plan.moves, plan.lines = append(plan.moves, ops.MoveTo(view, p, entries[i].Replicas)), append(plan.lines, entries[i].Line)
		for j, dir := range entries[i].LogDirs {
			if dir != planfile.AnyDir {
				plan.logs = append(plan.logs, logMove{p.PartitionID, entries[i].Replicas[j], dir})
			}
		}
	}
	return plan, err
}

// validate finds what the cluster would refuse, before any of the plan is started.
func (r *reassignTool) validate(plan *reassignment) error {
	lines := make(map[cluster.PartitionID]int)
	for i, move := range plan.moves {
		lines[move.PartitionID] = plan.lines[i]
		if err := r.validateMove(plan, move); err != nil {
			return fmt.Errorf("%s:%d: %s: %w", r.planFile, plan.lines[i], move.PartitionID, err)
		}
	}
	for _, log := range plan.logs {
		where := fmt.Sprintf("%s:%d: %s", r.planFile, lines[log.PartitionID], log.PartitionID)
		m := plan.Broker(log.Broker)
		var dirs []string
		for _, dir := range m.Dirs {
			dirs = append(dirs, dir.Path)
		}
		if m.Down() {
			return fmt.Errorf(`%s: broker %d is down, and cannot take a directory: start it, or write "any"`, where, m.ID)
		} else if !slices.Contains(dirs, log.Dir) {
			return fmt.Errorf(`%s: broker %d has no directory %s: write "any" or one of %s`, where, m.ID, log.Dir, strings.Join(dirs, ", "))
		}
	}
	if !r.additional && len(plan.Select((*cluster.Partition).Moving)) > 0 {
		return errors.New("there is an existing partition assignment under way (see --list): wait for it, or add --additional")
	}
	return nil
}

func (r *reassignTool) validateMove(plan *reassignment, move ops.Move) error {
	p := plan.Partition(move.PartitionID)
	for _, id := range move.To {
		m, err := plan.RequireBroker(id)
		if err != nil {
			return err
		}
		if m.Cordoned && !p.Replicas.Has(id) {
			return fmt.Errorf("broker %d is cordoned: choose another, or delete its setting cordoned.log.dirs", id)
		}
	}
	if r.sameFactor && len(move.To) != len(p.Target()) {
		return fmt.Errorf("the replication factor would change from %d to %d", len(p.Target()), len(move.To))
	}
	return nil
}

// planOf returns the file that gives each partition the replicas that pick chooses.
func planOf(moves []ops.Move, pick func(ops.Move) cluster.IDs) planfile.Plan {
	plan := planfile.Plan{Version: 1}
	for _, m := range moves {
		plan.Partitions = append(plan.Partitions, planfile.Partition{
			Topic: m.Topic, Partition: m.Partition, Replicas: pick(m), LogDirs: slices.Repeat([]string{planfile.AnyDir}, len(pick(m))),
		})
	}
	return plan
}

func origin(m ops.Move) cluster.IDs { return m.From }
func target(m ops.Move) cluster.IDs { return m.To }

// printPlan keeps to one line even on a terminal, since runbooks cut it out by line.
func (r *reassignTool) printPlan(plan planfile.Plan) {
	text, _ := screen.EncodeJSON(plan, "") // Strings and numbers always encode.
	r.out.Printf("%s\n", strings.TrimSpace(text))
}

func (r *reassignTool) generate(_ context.Context, _ *ops.Client, view *cluster.View) error {
	names, err := planfile.ReadTopics(r.topicsFile)
	if err != nil {
		return err
	}
	topics := make([]*cluster.Topic, len(names))
	for i, name := range names {
		if topics[i], err = view.RequireTopic(name); err != nil {
			return fmt.Errorf("%s: %w", r.topicsFile, err)
		}
	}
	brokers, err := r.listedBrokers(view)
	if err != nil {
		return err
	}
	// As in Kafka, the topics are spread evenly whatever else the brokers hold.
	view.Topics = topics
	changes, err := ops.PlanOn(view, brokers, ops.Goals{Selects: within(topics), Placement: placement.Balance})
	if err != nil {
		return fmt.Errorf("%w: add some to --broker-list", err)
	}
	var moves []ops.Move
	for _, id := range view.Select(within(topics)) {
		if len(changes) > 0 && changes[0].PartitionID == id {
			moves, changes = append(moves, changes[0]), changes[1:]
		} else {
			moves = append(moves, ops.MoveTo(view, view.Partition(id), view.Partition(id).Replicas))
		}
	}
	r.result(planOf(moves, target), func() {
		r.out.Printf("Current partition replica assignment\n")
		r.printPlan(planOf(moves, origin))
		r.out.Printf("\nProposed partition reassignment configuration\n")
		r.printPlan(planOf(moves, target))
	})
	return nil
}

func (r *reassignTool) listedBrokers(view *cluster.View) (brokers []placement.Broker, err error) {
	ids, err := parseIDs(r.brokerList, ",")
	for _, id := range ids {
		m, err := view.RequireBroker(id)
		if err != nil {
			return nil, err
		}
		broker := placement.Broker{ID: id}
		if !r.ignoreRacks {
			broker.Rack = m.Rack
		}
		brokers = append(brokers, broker)
	}
	return brokers, err
}
