package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// stallTimeout is how long a run waits while no partition gets any further.
const stallTimeout = 2 * time.Minute

// Progress is how far a run has come.
type Progress struct {
	Partitions, Ready int
	// Fraction, from 0 to 1, also counts the part that a compacted partition has downloaded.
	Fraction float64
	// Problem is what holds up one of the partitions, if that is known.
	Problem string
}

// Run carries the plan out. The error names all that is not restored.
func (p *Plan) Run(ctx context.Context, report func(Progress)) error {
	if len(p.Obstacles) > 0 {
		return fmt.Errorf("nothing was changed:\n%s", strings.Join(p.Obstacles, "\n"))
	}
	// ACLs come before the topics, so that no record is ever open to more users than it was.
	for _, step := range p.steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	failures, err := p.create(ctx)
	for _, t := range p.inState(NameTaken) {
		failures = append(failures, fmt.Errorf("another topic has the name %s, and was left alone: restore this one with --topic %s --as NAME, "+
			"or delete the other and run this again", t.Name, t.source.Name))
	}
	if err == nil {
		err = p.await(ctx, report)
	}
	return errors.Join(append(failures, err)...)
}

// await finishes each topic as soon as all its partitions have their records.
func (p *Plan) await(ctx context.Context, report func(Progress)) error {
	all := p.inState(Unfinished)
	waiting, backoff := slices.Clone(all), wait.Backoff{Min: 20 * time.Millisecond, Max: time.Second}
	var failures []error
	var furthest float64
	for start, advanced := time.Now(), time.Now(); len(waiting) > 0; {
		leaders := map[cluster.PartitionID]status.Replica{}
		for _, r := range p.opts.Leaders(ctx) {
			leaders[cluster.PartitionID{Topic: r.Topic, Partition: r.Partition}] = r
		}
		waiting = slices.DeleteFunc(waiting, func(t *Topic) bool {
			err := hopeless(t, leaders)
			if err != nil {
				failures = append(failures, err)
			}
			return err != nil
		})
		progress, ends := survey(all, leaders)
		report(progress)
		ready := slices.DeleteFunc(slices.Clone(waiting), func(t *Topic) bool { return ends[t] == nil })
		waiting = slices.DeleteFunc(waiting, func(t *Topic) bool { return ends[t] != nil })
		if failures = append(failures, p.finish(ctx, ready, ends)); progress.Fraction > furthest {
			furthest, advanced = progress.Fraction, time.Now()
		}
		if len(waiting) == 0 {
			break
		}
		if time.Since(advanced) > stallTimeout {
			return errors.Join(append(failures, fmt.Errorf("the restore makes no progress. The brokers keep trying; run this again to finish it. %s", progress.Problem))...)
		}
		if err := wait.Sleep(ctx, backoff.Since(start)); err != nil {
			return err
		}
	}
	return errors.Join(failures...)
}

// hopeless says why a topic can never be finished, or is nil.
func hopeless(t *Topic, leaders map[cluster.PartitionID]status.Replica) error {
	if t.outgrown {
		return fmt.Errorf("%s cannot be finished: its source has gained partitions since the restore began. Delete the unfinished topic, and restore it again", t.Name)
	}
	for i := range t.Partitions {
		id := cluster.PartitionID{Topic: t.Name, Partition: i}
		if r := leaders[id].Remote; r != nil && r.RestoreFailed {
			return fmt.Errorf("%s cannot be finished: %s", id, r.Problem)
		}
	}
	return nil
}

// survey also returns the partitions' ends of each topic that has all its records.
func survey(topics []*Topic, leaders map[cluster.PartitionID]status.Replica) (progress Progress, ends map[*Topic][]int64) {
	ends = map[*Topic][]int64{}
	var done float64
	for _, t := range topics {
		var found []int64
		for i := range t.Partitions {
			id := cluster.PartitionID{Topic: t.Name, Partition: i}
			switch r, led := leaders[id]; {
			case t.State == Restored || r.Remote != nil && r.Remote.Restored:
				found, done = append(found, r.End), done+1
			case !led && progress.Problem == "":
				progress.Problem = fmt.Sprintf("%s has no leader.", id)
			case r.Remote != nil && r.Remote.Problem != "":
				progress.Problem = fmt.Sprintf("%s: %s", id, r.Remote.Problem)
			case r.Remote != nil && r.Remote.RestoreEnd > 0:
				done += min(1, float64(r.End)/float64(r.Remote.RestoreEnd))
			}
		}
		progress.Partitions, progress.Ready = progress.Partitions+int(t.Partitions), progress.Ready+len(found)
		if len(found) == int(t.Partitions) {
			ends[t] = found
		}
	}
	progress.Fraction = done / float64(progress.Partitions)
	return progress, ends
}

// finish commits the groups' offsets while the ends stand still, and then opens the topics to producers.
func (p *Plan) finish(ctx context.Context, topics []*Topic, ends map[*Topic][]int64) error {
	if len(topics) == 0 {
		return nil
	}
	failures := map[*Topic]error{}
	for _, t := range topics {
		for i, end := range ends[t] {
			if end < t.ends[i] {
				failures[t] = fmt.Errorf("partition %d ends at %d, and the bucket has it up to %d. Either the source still runs, or a broker "+
					"saw another bucket, as with a missing mount. Put that right, delete the topic on the target, and run this again", i, end, t.ends[i])
			}
		}
	}
	succeeded := func() []*Topic {
		return slices.DeleteFunc(slices.Clone(topics), func(t *Topic) bool { return failures[t] != nil })
	}
	p.commitGroups(ctx, succeeded(), ends, failures)
	edits := ops.Edits{}
	for _, t := range succeeded() {
		edits[ops.Resource{Type: kmsg.ConfigResourceTypeTopic, Name: t.Name}] = map[string]*string{config.RestoreKey: new(p.marker(t, true))}
	}
	err := p.opts.To.AlterConfigs(ctx, edits)
	errs := []error{err}
	for _, t := range topics {
		if failures[t] != nil {
			errs = append(errs, fmt.Errorf("topic %s takes no writes yet: %w", t.Name, failures[t]))
		} else if err == nil {
			t.State = Restored
		}
	}
	return errors.Join(errs...)
}
