package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/tools/manifest"
)

type topicsTool struct {
	*app
	pattern, id     string
	partitions      int32
	factor          int16
	assignment      string
	configs         []string
	ifExists        bool
	ifNotExists     bool
	excludeInternal bool
	reassigner      *reassigner
	only            partitionFilter
}

func (a *app) topicsCommand() *cobra.Command {
	t := &topicsTool{app: a}
	cmd := &cobra.Command{
		Use:   "topics",
		Short: "Create, list, describe, alter and delete topics",
		Long: `Create, list, describe, alter and delete topics, with the flags of kafka-topics.
Except with --create, --topic is a regular expression.`,
		Example: `  tidemark topics --create --topic orders --partitions 6 --replication-factor 3 --config min.insync.replicas=2
  tidemark topics --describe --under-replicated-partitions
  tidemark topics --alter --topic orders --replication-factor 3 --dry-run
  tidemark topics --delete --topic 'test-.*' --yes`,
		Args: noArgs,
	}
	conn := a.connectionFlags(cmd).orZooKeeper(cmd)
	f := cmd.Flags()
	f.StringVar(&t.pattern, "topic", "", "the topic's `name`, or a regular expression")
	f.StringVar(&t.id, "topic-id", "", "describe the topic with this `id`")
	f.Int32Var(&t.partitions, "partitions", 0, "the `number` of partitions (default: the broker's num.partitions)")
	f.Int16Var(&t.factor, "replication-factor", 0, "the `number` of copies (default: the broker's default.replication.factor)")
	f.StringVar(&t.assignment, "replica-assignment", "", "each partition's `brokers`, as 1:2:3,2:3:1")
	f.StringArrayVar(&t.configs, "config", nil, "a setting of the new topic, as `key=value`; repeatable")
	f.BoolVar(&t.ifExists, "if-exists", false, "succeed if no topic matches")
	f.BoolVar(&t.ifNotExists, "if-not-exists", false, "succeed if the topic exists")
	f.BoolVar(&t.excludeInternal, "exclude-internal", false, "leave out internal topics")
	t.reassigner = a.newReassigner(f)
	f.Int("partition-size-limit-per-response", 0, "")
	_ = f.MarkHidden("partition-size-limit-per-response")
	t.only.addFlags(f)
	files := a.newApplier(f, "the settings that the file's topics lack; no topic is ever deleted")
	bindActions(cmd, conn,
		action{"create", "create a topic", "topic", "partitions replication-factor replica-assignment config if-not-exists", t.create},
		action{"list", "list topics", "", "topic exclude-internal", withView((*ops.Client).View, t.list)},
		action{"describe", "show topics' settings, leaders and replicas", "",
			"topic topic-id if-exists exclude-internal partition-size-limit-per-response " + filterFlags, withView((*ops.Client).View, t.describe)},
		action{"alter", "add partitions, or change the replication factor", "topic partitions|replication-factor",
			"replica-assignment if-exists exclude-internal " + reassignerFlags, t.alter},
		action{"delete", "delete topics and their records", "topic", "if-exists exclude-internal yes", t.delete},
		exportAction(files, "all topics and their settings", manifest.ExportTopics),
		applyAction(files, "the topics", manifest.PlanTopics),
	)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if f.Changed("partitions") && t.partitions < 1 || f.Changed("replication-factor") && t.factor < 1 {
			return errors.New("--partitions and --replication-factor must be at least 1")
		}
		if f.Changed("partitions") && (f.Changed("dry-run") || f.Changed("throttle")) {
			return errors.New("--dry-run and --throttle go with --alter --replication-factor")
		}
		return nil
	}
	conn.completeFrom(cmd, "topic", (*ops.Client).TopicNames)
	return cmd
}

// matching returns the topics that the flags select.
func (t *topicsTool) matching(view *cluster.View, mustExist bool) ([]*cluster.Topic, error) {
	pattern, err := topicPattern(t.pattern)
	if err != nil {
		return nil, err
	}
	topics := slices.DeleteFunc(append([]*cluster.Topic{}, view.Topics...), func(topic *cluster.Topic) bool {
		return t.excludeInternal && topic.Internal || t.id != "" && topic.ID != t.id || t.pattern != "" && !pattern.MatchString(topic.Name)
	})
	if len(topics) == 0 && mustExist && !t.ifExists && t.pattern+t.id != "" {
		return nil, cluster.NoSuchTopic(t.pattern + t.id)
	}
	return topics, nil
}

func (t *topicsTool) list(_ context.Context, _ *ops.Client, view *cluster.View) error {
	topics, err := t.matching(view, false)
	if err != nil {
		return err
	}
	t.result(cluster.Names(topics), func() {
		for _, topic := range topics {
			t.out.Printf("%s\n", topic.Name)
		}
	})
	return nil
}

func (t *topicsTool) replicaAssignment() ([]cluster.IDs, error) {
	if t.assignment == "" {
		return nil, nil
	}
	var assignment []cluster.IDs
	for item := range strings.SplitSeq(t.assignment, ",") {
		replicas, err := parseIDs(item, ":")
		if err != nil {
			return nil, err
		}
		assignment = append(assignment, replicas)
	}
	return assignment, nil
}

func (t *topicsTool) newTopic() (kmsg.CreateTopicsRequestTopic, error) {
	topic := kmsg.CreateTopicsRequestTopic{Topic: t.pattern, NumPartitions: -1, ReplicationFactor: -1}
	if t.partitions > 0 {
		topic.NumPartitions = t.partitions
	}
	if t.factor > 0 {
		topic.ReplicationFactor = t.factor
	}
	if t.assignment != "" && (t.partitions > 0 || t.factor > 0) {
		return topic, usagef("--replica-assignment sets the counts itself: leave out --partitions and --replication-factor")
	}
	assignment, err := t.replicaAssignment()
	for i, replicas := range assignment {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
	}
	settings := make(map[string]string)
	err = errors.Join(err, parsePairs(settings, "--config", t.configs))
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: new(strings.TrimSpace(settings[name]))})
	}
	return topic, err
}

func (t *topicsTool) create(ctx context.Context, cl *ops.Client) error {
	topic, err := t.newTopic()
	if err != nil {
		return err
	}
	err = cl.CreateTopic(ctx, topic, false)
	if err != nil && (!t.ifNotExists || !errors.Is(err, kerr.TopicAlreadyExists)) {
		return err
	}
	t.result(map[string]any{"topic": topic.Topic, "created": err == nil}, func() {
		if err == nil {
			t.out.Printf("Created topic %s.\n", topic.Topic)
		}
	})
	return nil
}

// confirmMatches asks before a change that cannot be undone reaches more than
// the user plainly named.
func (t *topicsTool) confirmMatches(ctx context.Context, topics []*cluster.Topic, verb string) error {
	if len(topics) == 0 {
		return nil
	}
	// In "a.b" the dot matches anything, which its writer seldom means.
	byAccident := legalName.MatchString(t.pattern) && topics[0].Name != t.pattern
	if len(topics) == 1 && !byAccident && !topics[0].Internal {
		return nil
	}
	t.log.Printf("The pattern '%s' matches:\n", t.pattern)
	for _, topic := range topics {
		if topic.Internal {
			t.log.Printf("  %s %s\n", topic.Name, t.log.Warn("(internal: groups or transactions depend on it)"))
		} else {
			t.log.Printf("  %s\n", topic.Name)
		}
	}
	return t.confirm(ctx, t.reassigner.yes, verb+" "+english.Plural(len(topics), "topic", ""))
}

// selectConfirmed returns the topics for a change that cannot be undone.
func (t *topicsTool) selectConfirmed(ctx context.Context, cl *ops.Client, verb string) ([]*cluster.Topic, error) {
	view, err := cl.View(ctx)
	if err != nil {
		return nil, err
	}
	// '.*' must not take every group's offsets with it.
	t.excludeInternal = t.excludeInternal || view.Topic(t.pattern) == nil
	topics, err := t.matching(view, true)
	if err != nil {
		return nil, err
	}
	return topics, t.confirmMatches(ctx, topics, verb)
}

// deletionOf names topics by id where the brokers know ids. So neither a slow answer
// to the question nor a retry deletes a later topic of the same name.
func deletionOf(topics []*cluster.Topic) (req *kmsg.DeleteTopicsRequest, names map[[16]byte]string) {
	req, names = &kmsg.DeleteTopicsRequest{TopicNames: cluster.Names(topics)}, map[[16]byte]string{}
	for _, topic := range topics {
		ref := kmsg.DeleteTopicsRequestTopic{Topic: &topic.Name}
		if id, ok := metadata.ParseID(topic.ID); ok && id != [16]byte{} {
			ref, names[id] = kmsg.DeleteTopicsRequestTopic{TopicID: id}, topic.Name
		}
		req.Topics = append(req.Topics, ref)
	}
	return req, names
}

func (t *topicsTool) delete(ctx context.Context, cl *ops.Client) error {
	topics, err := t.selectConfirmed(ctx, cl, "delete")
	if err != nil {
		return err
	}
	deleted := []string{}
	var errs []error
	for chunk := range slices.Chunk(topics, ops.TopicsPerRequest) {
		req, names := deletionOf(chunk)
		req.TimeoutMillis = cl.TimeoutMillis()
		resp, err := req.RequestWith(ctx, cl.Any)
		if err != nil {
			return err
		}
		for _, r := range resp.Topics {
			name := cmp.Or(deref(r.Topic), names[r.TopicID])
			if err := ops.ReplyError(r.ErrorCode, r.ErrorMessage); err != nil {
				errs = append(errs, fmt.Errorf("delete %s: %w", name, err))
			} else {
				deleted = append(deleted, name)
			}
		}
	}
	t.result(map[string]any{"deleted": deleted}, func() {})
	return errors.Join(errs...)
}
