package cli

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/tools/cli/screen"
)

// statusPartitions is how many partitions in trouble fit on one screen.
const statusPartitions = 8

type statusTool struct {
	*app
	conn     *connection
	topic    string
	all      bool
	watch    bool
	interval time.Duration

	pattern *regexp.Regexp
	known   []string // the brokers' addresses at the last refresh, for when the seeds die
}

func (a *app) statusCommand() *cobra.Command {
	s := &statusTool{app: a}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster's nodes, and whatever is wrong",
		Long: `Show brokers, controllers, disk use, and the partitions in trouble with each
replica's offset and lag. Any node answers, also when the controller quorum is lost.
The exit code is 4 if a node is missing or a partition lacks a replica.`,
		Example: `  tidemark status
  tidemark status --watch
  tidemark status --topic orders`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd.Context()) },
	}
	s.conn = a.connectionFlags(cmd)
	f := cmd.Flags()
	f.StringVar(&s.topic, "topic", "", "show every replica of the topics that match this `pattern`")
	f.BoolVar(&s.all, "all", false, "show every partition in trouble, not just a screenful")
	f.BoolVarP(&s.watch, "watch", "w", false, "show it again and again, until Ctrl-C")
	f.DurationVar(&s.interval, "interval", time.Second, "with --watch, the `time` between looks")
	s.conn.completeFrom(cmd, "topic", (*ops.Client).TopicNames)
	return cmd
}

func (s *statusTool) run(ctx context.Context) (err error) {
	if s.interval <= 0 {
		return usagef("--interval must be above zero")
	}
	if s.pattern, err = topicPattern(s.topic); err != nil {
		return err
	}
	for first := true; ; first = false {
		report, err := s.collect(ctx)
		if s.watch && ctx.Err() != nil {
			return nil
		}
		if err != nil && first {
			return err
		}
		if s.watch && !s.json {
			s.out.Clear()
			s.out.Printf("%s\n", time.Now().Format(time.DateTime))
		}
		if err != nil {
			s.printError(err)
		} else {
			s.result(report, func() { s.print(report) })
		}
		if !s.watch && !report.Healthy {
			return &exitError{code: exitNo}
		}
		if !s.watch || s.out.Err() != nil || wait.Sleep(ctx, s.interval) != nil {
			return nil
		}
	}
}

type statusReport struct {
	Healthy bool `json:"healthy"`
	*cluster.View
	Problems []string                  `json:"problems"`
	Topics   *int                      `json:"topics"` // nil if they cannot be counted
	Counts   map[cluster.Condition]int `json:"partitionCounts"`
	// Partitions are those in trouble, or else those of --topic.
	Partitions []*cluster.PartitionHealth `json:"partitions"`

	omitted int
}

func (s *statusTool) collect(ctx context.Context) (*statusReport, error) {
	view, err := s.conn.view(ctx, s.known...)
	if err != nil {
		return nil, err
	}
	s.known = nil
	for _, b := range view.Brokers {
		s.known = append(s.known, b.Address)
	}
	r := &statusReport{View: view, Problems: view.Problems(), Counts: make(map[cluster.Condition]int), Partitions: view.Health()}
	if view.TopicsErr == nil { // Otherwise "0 topics" would read as their loss.
		r.Topics = new(len(view.Topics))
	}
	for _, condition := range cluster.Conditions() {
		r.Counts[condition] = 0
	}
	for _, p := range r.Partitions {
		r.Counts[p.Condition]++
	}
	r.Healthy = len(r.Problems) == 0 && r.Counts[cluster.Healthy]+r.Counts[cluster.Moving] == len(r.Partitions)
	r.Partitions = slices.DeleteFunc(r.Partitions, func(p *cluster.PartitionHealth) bool {
		if s.topic != "" {
			return !s.pattern.MatchString(p.Topic)
		}
		return p.Condition == cluster.Healthy
	})
	if s.topic != "" && len(r.Partitions) == 0 && view.TopicsErr == nil {
		return nil, cluster.NoSuchTopic(s.topic)
	}
	if !s.all && !s.json && s.topic == "" {
		r.omitted = max(len(r.Partitions)-statusPartitions, 0)
		r.Partitions = r.Partitions[:len(r.Partitions)-r.omitted]
	}
	return r, s.conn.loadReplicas(ctx, view, r.Partitions)
}

func (s *statusTool) print(r *statusReport) {
	verdict := s.out.Good("healthy")
	if r.Controller < 0 || r.Counts[cluster.Offline]+r.Counts[cluster.UnderMinISR] > 0 {
		verdict = s.out.Bad("failing")
	} else if !r.Healthy {
		verdict = s.out.Warn("degraded")
	}
	total, troubles := 0, ""
	for _, condition := range cluster.Conditions() {
		if total += r.Counts[condition]; condition != cluster.Healthy && r.Counts[condition] > 0 {
			troubles += fmt.Sprintf(", %d %s", r.Counts[condition], condition)
		}
	}
	contents := "its topics cannot be counted"
	if r.Topics != nil {
		contents = english.Plural(*r.Topics, "topic", "") + ", " + english.Plural(total, "partition", "") + troubles
	}
	s.out.Printf("Cluster %s is %s: %s.\n", cmp.Or(r.ClusterID, "(not joined yet)"), verdict, contents)
	for _, problem := range r.Problems {
		s.out.Printf("%s %s\n", s.out.Warn("!"), problem)
	}
	s.printUpgradeHint(r.View)
	s.out.Printf("\n")
	s.printBrokers(r.Brokers)
	s.out.Printf("\n")
	s.printControllers(r.View)
	if len(r.Partitions) > 0 {
		s.out.Printf("\n")
		s.printReplicas(r.Partitions)
	}
	if r.omitted > 0 {
		s.out.Printf("... and %d more; --all shows them.\n", r.omitted)
	}
}

func (s *statusTool) printBrokers(brokers []*cluster.Broker) {
	var rows [][]any
	for _, b := range brokers {
		state := s.out.Bad(string(b.State))
		if b.State == cluster.Up {
			state = s.out.Good(string(b.State))
		}
		var logs int64
		var fullest float64 // Directories may share a disk, so their sizes cannot be added.
		data, disk := "", ""
		for _, dir := range b.Dirs {
			logs += dir.Logs
			data = screen.Bytes(logs)
			if used := 1 - float64(dir.Free)/float64(max(dir.Total, 1)); dir.Total > 0 && used >= fullest {
				fullest, disk = used, fmt.Sprintf("%.0f%% (%s free)", 100*used, screen.Bytes(dir.Free))
			}
		}
		in, out := "", ""
		if b.Rate != nil {
			in, out = screen.Bytes(b.Rate.BytesIn), screen.Bytes(b.Rate.BytesOut)
		}
		rows = append(rows, []any{b.ID, b.Address, b.Rack, state, b.Leaders, b.Replicas, data, disk, b.Version, in, out})
	}
	s.out.Table("BROKER\tADDRESS\tRACK\tSTATE\tLEADERS\tREPLICAS\tDATA\tDISK\tVERSION\tIN/S\tOUT/S", rows)
}

func (a *app) printControllers(view *cluster.View) {
	if view.ZooKeeper {
		a.out.Printf("Controller: %s, elected in ZooKeeper.\n", leaderName(view.Controller))
		return
	}
	var rows [][]any
	for _, c := range view.Controllers {
		var state any = "voter"
		switch {
		case c.Missing:
			state = a.out.Bad("missing")
		case c.Empty:
			state = a.out.Bad("no-metadata")
		case c.ID == view.Controller:
			state = a.out.Good("active")
		case !c.Voter:
			state = a.out.Warn("catching-up")
		}
		rows = append(rows, []any{c.ID, c.Address, state, ifKnown(c.Lag)})
	}
	a.out.Table("CONTROLLER\tADDRESS\tSTATE\tLAG", rows)
}

func (s *statusTool) printReplicas(partitions []*cluster.PartitionHealth) {
	var rows [][]any
	var problems []string
	for _, p := range partitions {
		for _, r := range p.Replicas {
			var state any = s.out.Warn("out-of-sync")
			switch {
			case r.Broker == p.Leader:
				state = "leader"
			case r.InSync:
				state = "in-sync"
			case r.Adding:
				state = "copying"
			}
			since, size := "", ""
			if r.Bytes >= 0 {
				size = screen.Bytes(r.Bytes)
			}
			if at := r.OutOfSyncSince; !at.IsZero() {
				since = fmt.Sprintf("%s (%s)", at.Local().Format(time.DateTime), time.Since(at).Round(time.Second))
			}
			if rows = append(rows, []any{p.PartitionID, p.Condition, r.Broker, state, ifKnown(r.Offset), ifKnown(r.Lag), since, size}); r.Problem != "" {
				problems = append(problems, fmt.Sprintf("%s on broker %d: %s", p.PartitionID, r.Broker, r.Problem))
			}
		}
	}
	s.out.Table("PARTITION\tCONDITION\tBROKER\tREPLICA\tOFFSET\tLAG\tOUT-OF-SYNC-SINCE\tSIZE", rows)
	for _, problem := range problems {
		s.out.Printf("%s %s\n", s.out.Warn("!"), problem)
	}
}

// ifKnown returns a table's cell for a number that is negative when not known.
func ifKnown(n int64) any {
	if n < 0 {
		return ""
	}
	return n
}
