package manifest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// Topics is the manifest of `tidemark topics`.
type Topics struct {
	Topics []Topic `json:"topics"`
}

// Topic is a topic with its own settings. A count of 0 is the default for a new topic,
// and leaves an existing one alone.
type Topic struct {
	Name       string   `json:"name"`
	Partitions int32    `json:"partitions"`
	Factor     int16    `json:"replicationFactor"`
	Configs    Settings `json:"configs"`
}

// ExportTopics returns all topics but the internal ones.
func ExportTopics(ctx context.Context, cl *ops.Client) (Topics, error) {
	view, err := cl.View(ctx)
	if err != nil {
		return Topics{}, err
	}
	all, names := []Topic{}, []string{}
	for _, t := range view.Topics {
		if t.Internal {
			continue
		}
		factor := math.MaxInt16
		for _, p := range t.Partitions {
			factor = min(factor, len(p.Replicas)) // One that is being moved has extra replicas.
		}
		all, names = append(all, Topic{t.Name, int32(len(t.Partitions)), int16(factor), Settings{}}), append(names, t.Name)
	}
	settings, err := cl.TopicSettings(ctx, names)
	for _, t := range all {
		for _, c := range settings[t.Name] {
			if c.Source == kmsg.ConfigSourceDynamicTopicConfig && !transient(c.Key) {
				t.Configs[c.Key] = (*Value)(c.Value)
			}
		}
	}
	return Topics{all}, err
}

// PlanTopics creates topics, adds partitions and changes settings. It never deletes a topic.
func PlanTopics(ctx context.Context, cl *ops.Client, want Topics, prune bool) (*Plan, error) {
	if want.Topics == nil {
		return nil, errors.New(`the file has no "topics"`)
	}
	exported, err := ExportTopics(ctx, cl)
	if err != nil {
		return nil, err
	}
	p, have, seen := newPlan(prune), map[string]Topic{}, map[string]bool{}
	for _, t := range exported.Topics {
		have[t.Name] = t
	}
	var errs []error
	for i, t := range want.Topics {
		switch old, exists := have[t.Name]; {
		case t.Name == "" || t.Partitions < 0 || t.Factor < 0:
			errs = append(errs, fmt.Errorf(`topic %d of the file needs a "name", and no negative count`, i+1))
		case seen[t.Name]:
			errs = append(errs, fmt.Errorf("the file has the topic %s twice", t.Name))
		case exists:
			errs = append(errs, p.alterTopic(cl, old, t))
		default:
			errs = append(errs, p.createTopic(ctx, cl, t))
		}
		seen[t.Name] = true
	}
	for _, t := range exported.Topics {
		if !seen[t.Name] {
			p.Kept = append(p.Kept, "topic "+t.Name)
		}
	}
	return p, errors.Join(errs...)
}

func topicResource(t Topic) ops.Resource {
	return ops.Resource{Type: kmsg.ConfigResourceTypeTopic, Name: t.Name}
}

// createTopic has the cluster check the topic at once.
func (p *Plan) createTopic(ctx context.Context, cl *ops.Client, t Topic) error {
	if err := checkSettings(topicResource(t), nil, t.Configs); err != nil {
		return err
	}
	topic, counts := kmsg.CreateTopicsRequestTopic{Topic: t.Name, NumPartitions: -1, ReplicationFactor: -1}, ""
	if t.Partitions > 0 {
		topic.NumPartitions, counts = t.Partitions, fmt.Sprint(", partitions=", t.Partitions)
	}
	if t.Factor > 0 {
		topic.ReplicationFactor, counts = t.Factor, fmt.Sprint(counts, ", replicationFactor=", t.Factor)
	}
	p.note("+ topic %s%s", t.Name, counts)
	settings := p.compare("topic "+t.Name, nil, t.Configs)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: settings[key]})
	}
	create := func(ctx context.Context, validateOnly bool) error {
		req := kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: cl.TimeoutMillis(), ValidateOnly: validateOnly}
		resp, err := req.RequestWith(ctx, cl.Any)
		if err == nil && len(resp.Topics) > 0 {
			err = ops.ReplyError(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
		}
		return about(topicResource(t).String(), err)
	}
	p.steps = append(p.steps, func(ctx context.Context) error { return create(ctx, false) })
	return create(ctx, true)
}

func (p *Plan) alterTopic(cl *ops.Client, have, want Topic) error {
	switch {
	case want.Partitions != 0 && want.Partitions < have.Partitions:
		return fmt.Errorf("the topic %s has %d partitions, and cannot go back to %d", want.Name, have.Partitions, want.Partitions)
	case want.Factor != 0 && want.Factor != have.Factor:
		return fmt.Errorf("the topic %s has a replication factor of %d. Changing that moves data, so first run "+
			"`tidemark topics --alter --topic %[1]s --replication-factor %[3]d`", want.Name, have.Factor, want.Factor)
	case want.Partitions > have.Partitions:
		p.note("~ topic %s: partitions=%d (was %d), which changes the partition of most keys", want.Name, want.Partitions, have.Partitions)
		p.steps = append(p.steps, func(ctx context.Context) error {
			req := kmsg.CreatePartitionsRequest{TimeoutMillis: cl.TimeoutMillis(), Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: want.Name, Count: want.Partitions}}}
			resp, err := req.RequestWith(ctx, cl.Any)
			if err == nil && len(resp.Topics) > 0 {
				err = ops.ReplyError(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
			}
			return about(topicResource(want).String(), err)
		})
	}
	return p.configure(cl, topicResource(want), have.Configs, want.Configs)
}

func about(subject string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", subject, err)
	}
	return nil
}
