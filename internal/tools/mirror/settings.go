package mirror

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
)

// shapesData reports whether a setting decides which records a topic takes and keeps.
func shapesData(key string) bool {
	return strings.HasPrefix(key, "message.timestamp.") || slices.Contains([]string{
		"cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms",
		"min.compaction.lag.ms", "max.compaction.lag.ms", "max.message.bytes", "compression.type",
	}, key)
}

// describe returns the topics' settings, by name.
func describe(ctx context.Context, admin *kadm.Client, side string, topics []*topic) (map[string][]kadm.Config, error) {
	described, err := admin.DescribeTopicConfigs(ctx, names(topics)...)
	if err != nil {
		return nil, about("read the "+side+"'s settings", err, "")
	}
	settings := map[string][]kadm.Config{}
	for _, d := range described {
		if d.Err != nil {
			return nil, about("read the "+side+"'s settings of "+d.Name, d.Err, d.ErrMessage)
		}
		settings[d.Name] = d.Configs
	}
	return settings, nil
}

func setting(settings []kadm.Config, key string) (*kadm.Config, bool) {
	if i := slices.IndexFunc(settings, func(c kadm.Config) bool { return c.Key == key }); i >= 0 {
		return &settings[i], true
	}
	return new(kadm.Config), false
}

func (r *run) copySettings(ctx context.Context, topics []*topic) error {
	source, err := describe(ctx, r.from, "source", topics)
	for _, t := range topics {
		if changes := r.changes(t, source[t.name]); err == nil && len(changes) > 0 {
			err = r.alter(ctx, t, changes)
		}
	}
	return err
}

// changes returns the topic's own settings that the target lacks. Those that shape
// the data count even if the topic has them from its brokers, which the target's may not match.
func (r *run) changes(t *topic, source []kadm.Config) (changes []kadm.AlterConfig) {
	for _, want := range source {
		own, value := want.Source == kmsg.ConfigSourceDynamicTopicConfig, want.MaybeValue()
		have, known := setting(t.settings, want.Key)
		switch {
		case want.Key == config.MirrorKey || strings.HasSuffix(want.Key, ".throttled.replicas"): // They speak of the source's brokers.
		case !own && (!known || !shapesData(want.Key)):
		case known && have.MaybeValue() == value && (!own || have.Source == want.Source):
		default:
			if err := config.ValidateTopic(map[string]string{want.Key: value}); err != nil {
				r.warn("The setting %s of %s is not copied. %v", want.Key, t.name, err)
				continue
			}
			changes = append(changes, kadm.AlterConfig{Name: want.Key, Value: &value})
		}
	}
	return changes
}

func (r *run) alter(ctx context.Context, t *topic, changes []kadm.AlterConfig) error {
	results, err := r.to.AlterTopicConfigs(ctx, changes, t.name)
	subject := "change the target's settings of " + t.name
	if err != nil || len(results) == 0 {
		return about(subject, err, "")
	}
	return about(subject, results[0].Err, results[0].ErrMessage)
}
