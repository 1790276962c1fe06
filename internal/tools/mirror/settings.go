package mirror

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

const flushMessages, flushMillis = "flush.messages", "flush.ms"

// inherits reports whether a copy takes a value that its source has from its brokers,
// in place of its own. A setting that protects records is taken only if it is the safer.
func inherits(key, source, target string) bool {
	switch key {
	case "min.insync.replicas", "retention.ms", "retention.bytes", "delete.retention.ms", "min.compaction.lag.ms":
		return magnitude(source) > magnitude(target)
	case flushMessages, flushMillis:
		return magnitude(source) < magnitude(target)
	case "unclean.leader.election.enable":
		return source == "false"
	case "cleanup.policy", "max.compaction.lag.ms", "max.message.bytes", "compression.type":
		return true
	}
	return strings.HasPrefix(key, "message.timestamp.")
}

// magnitude orders numeric settings, in which a negative value sets no limit.
func magnitude(value string) int64 {
	n, _ := strconv.ParseInt(value, 10, 64) // A broker has checked it.
	if n < 0 {
		return math.MaxInt64
	}
	return n
}

func isFlush(c kadm.Config) bool { return c.Key == flushMessages || c.Key == flushMillis }

func isOwn(c kadm.Config) bool { return c.Source == kmsg.ConfigSourceDynamicTopicConfig }

func isStated(c kadm.Config) bool { return c.Source != kmsg.ConfigSourceDefaultConfig }

// describe returns the topics' settings, by name.
func describe(ctx context.Context, cl *ops.Client, side string, topics []*topic) (map[string][]kadm.Config, error) {
	settings, err := cl.TopicSettings(ctx, names(topics))
	return settings, wrap("read the "+side+"'s settings", err, "")
}

func setting(settings []kadm.Config, key string) (*kadm.Config, bool) {
	if i := slices.IndexFunc(settings, func(c kadm.Config) bool { return c.Key == key }); i >= 0 {
		return &settings[i], true
	}
	return new(kadm.Config), false
}

func (r *run) copySettings(ctx context.Context, topics []*topic) error {
	source, err := describe(ctx, r.From, "source", topics)
	for _, t := range topics {
		if changes := r.changes(t, source[t.name]); err == nil && len(changes) > 0 {
			err = r.alter(ctx, t, changes)
		}
	}
	return err
}

// changes returns the source's settings that the target lacks, and notes those that it cannot have.
func (r *run) changes(t *topic, source []kadm.Config) (changes []kadm.AlterConfig) {
	t.uncopied = nil
	for _, want := range source {
		if !t.lacks(want, source) {
			continue
		}
		value := want.MaybeValue()
		if err := checkCopyable(want.Key, value); err != nil {
			t.uncopied = append(t.uncopied, r.differ("The setting %s of %s is not copied. %v", want.Key, t.name, err))
			continue
		}
		changes = append(changes, kadm.AlterConfig{Name: want.Key, Value: &value})
	}
	return changes
}

// checkCopyable leaves tiering to the operator: the target may have no bucket.
func checkCopyable(key, value string) error {
	if (key == config.TieredKey || key == config.BackupKey) && strings.EqualFold(value, "true") {
		return errcode.New(kerr.InvalidConfig, "Set it on the target, if that has a bucket.")
	}
	return config.ValidateTopic(map[string]string{key: value})
}

// lacks reports whether the copy is yet to be given one of the source's settings.
func (t *topic) lacks(want kadm.Config, source []kadm.Config) bool {
	have, known := setting(t.settings, want.Key)
	same := known && have.MaybeValue() == want.MaybeValue()
	switch {
	case want.Key == config.MirrorKey || want.Key == config.RestoreKey || strings.HasSuffix(want.Key, ".throttled.replicas"): // They speak of the source's brokers.
		return false
	case isOwn(want):
		return !same || !isOwn(*have)
	case !known:
		return false
	case isFlush(want) && !slices.ContainsFunc(t.settings, func(c kadm.Config) bool { return isFlush(c) && isStated(c) }):
		// The copy syncs every write until either key is stated. So one that is weaker
		// comes along only if the topic's own has put an end to that.
		everyWrite := want.Key == flushMessages && want.MaybeValue() == "1"
		return isStated(want) && (everyWrite || slices.ContainsFunc(source, func(c kadm.Config) bool { return isFlush(c) && isOwn(c) }))
	}
	return !same && inherits(want.Key, want.MaybeValue(), have.MaybeValue())
}

func (r *run) alter(ctx context.Context, t *topic, changes []kadm.AlterConfig) error {
	results, err := r.to.AlterTopicConfigs(ctx, changes, t.name)
	subject := "change the target's settings of " + t.name
	if err != nil || len(results) == 0 {
		return wrap(subject, err, "")
	}
	return wrap(subject, results[0].Err, results[0].ErrMessage)
}
