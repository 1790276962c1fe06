package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
)

func (t *topicsTool) alter(ctx context.Context, cl *ops.Client) error {
	if t.factor > 0 {
		return t.changeFactor(ctx, cl)
	}
	topics, err := t.selectConfirmed(ctx, cl, "add partitions to")
	if err != nil {
		return err
	}
	// Adding partitions takes no right to read settings, so a failure here must not stop it.
	_ = cl.LoadConfigs(ctx, topics, config.MirrorKey)
	for _, topic := range topics {
		if state, _ := config.ParseMirror(topic.Configs[config.MirrorKey]); state.Guarded() {
			return fmt.Errorf("nothing was changed, as %s is being mirrored and must keep its source's partitions: add them there, or after the cut-over", topic.Name)
		}
	}
	return t.addPartitions(ctx, cl, topics)
}

func (t *topicsTool) addPartitions(ctx context.Context, cl *ops.Client, topics []*cluster.Topic) error {
	assignment, err := t.replicaAssignment()
	if err != nil {
		return err
	}
	if assignment != nil && len(assignment) != int(t.partitions) {
		return usagef("--replica-assignment lists %s: list all %d, the existing ones first", english.Plural(len(assignment), "partition", ""), t.partitions)
	}
	req := &kmsg.CreatePartitionsRequest{TimeoutMillis: cl.TimeoutMillis()}
	for _, topic := range topics {
		grown := kmsg.CreatePartitionsRequestTopic{Topic: topic.Name, Count: t.partitions}
		for _, replicas := range assignment[min(len(topic.Partitions), len(assignment)):] {
			grown.Assignment = append(grown.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
		}
		req.Topics = append(req.Topics, grown)
	}
	resp, err := req.RequestWith(ctx, cl.Any)
	if err != nil {
		return err
	}
	altered := []string{}
	var errs []error
	for _, r := range resp.Topics {
		if err := ops.ReplyError(r.ErrorCode, r.ErrorMessage); err != nil {
			errs = append(errs, fmt.Errorf("alter %s: %w", r.Topic, err))
		} else {
			altered = append(altered, r.Topic)
		}
	}
	t.result(map[string]any{"altered": altered, "partitions": t.partitions}, func() {})
	return errors.Join(errs...)
}

func (t *topicsTool) changeFactor(ctx context.Context, cl *ops.Client) error {
	if t.assignment != "" {
		return usagef("to choose the brokers yourself, use `tidemark reassign-partitions` in place of --replica-assignment")
	}
	view, err := cl.ViewWithLogDirs(ctx)
	if err != nil {
		return err
	}
	topics, err := t.matching(view, true)
	if err != nil {
		return err
	}
	if err := cl.LoadConfigs(ctx, topics); err != nil {
		return err
	}
	for _, topic := range topics {
		if minISR := topic.MinISRAt(int(t.factor)); int(t.factor) <= minISR {
			t.warn("%s has min.insync.replicas=%d, so at factor %d the loss of one broker stops its writes.", topic.Name, minISR, t.factor)
		}
	}
	return t.reassigner.run(ctx, cl, view, ops.Goals{Selects: within(topics), Factor: int(t.factor)})
}
