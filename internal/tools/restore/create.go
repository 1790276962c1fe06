package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
)

const (
	policyKey      = "cleanup.policy"
	copyDisableKey = "remote.log.copy.disable"
)

// transient reports whether a setting speaks of work that was under way in the source.
func transient(key string) bool {
	return key == config.MirrorKey || key == config.RestoreKey || strings.Contains(key, ".replication.throttled.")
}

// keepsMore reports whether a topic would lose records if it inherited the target's value and not the source's.
func keepsMore(key, source, target string) bool {
	limit := func(text string) int64 {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= 0 {
			return n
		}
		return math.MaxInt64
	}
	if key == policyKey {
		return source != target
	}
	return limit(source) > limit(target)
}

// settingsOf returns a restored topic's own settings, given those that the target's topics inherit.
func (p *Plan) settingsOf(t *Topic, defaults map[string]string) map[string]string {
	settings := map[string]string{}
	for key, value := range p.backup.TopicDefaults {
		if keepsMore(key, value, defaults[key]) {
			settings[key] = value
		}
	}
	maps.Copy(settings, t.source.Configs)
	maps.DeleteFunc(settings, func(key, _ string) bool { return transient(key) })
	policy, stated := t.source.Configs[policyKey]
	if !stated {
		policy = p.backup.TopicDefaults[policyKey]
	}
	switch {
	case t.LeftOut && t.LastUpload.IsZero():
	case slices.Contains(config.SplitList(policy), "compact"):
		settings[config.BackupKey] = "true"
	default: // Its records are served from the bucket.
		if !strings.EqualFold(settings[config.TieredKey], "true") {
			settings[config.BackupKey] = "true"
		}
		settings[config.TieredKey] = "true"
		delete(settings, copyDisableKey)
	}
	maps.Copy(settings, p.opts.Configs)
	settings[config.RestoreKey] = p.marker(t, false)
	return settings
}

// inherited asks which settings a new topic would have.
func (p *Plan) inherited(ctx context.Context, name string) (map[string]string, error) {
	req := kmsg.CreateTopicsRequest{ValidateOnly: true, TimeoutMillis: p.opts.To.TimeoutMillis()}
	req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 1, ReplicationFactor: 1}}
	resp, err := req.RequestWith(ctx, p.opts.To.Any)
	if err != nil {
		return nil, err
	}
	defaults := map[string]string{}
	for _, t := range resp.Topics {
		err = errors.Join(ops.ReplyError(t.ErrorCode, t.ErrorMessage), kerr.ErrorForCode(t.ConfigErrorCode))
		for _, c := range t.Configs {
			if c.Value != nil {
				defaults[c.Name] = *c.Value
			}
		}
	}
	return defaults, err
}

// create makes the new topics, which then adopt their sources' objects. One that is
// refused does not hold up the others.
func (p *Plan) create(ctx context.Context) (refusals []error, err error) {
	topics := p.inState(New)
	if len(topics) == 0 {
		return nil, nil
	}
	defaults, err := p.inherited(ctx, topics[0].Name)
	if err != nil {
		return nil, fmt.Errorf("topic %s: %w", topics[0].Name, err)
	}
	for chunk := range slices.Chunk(topics, topicsAtOnce) {
		req, byName := kmsg.CreateTopicsRequest{TimeoutMillis: p.opts.To.TimeoutMillis()}, map[string]*Topic{}
		for _, t := range chunk {
			topic := kmsg.CreateTopicsRequestTopic{Topic: t.Name, NumPartitions: t.Partitions, ReplicationFactor: int16(min(t.source.Factor, p.liveBrokers()))}
			for key, value := range p.settingsOf(t, defaults) {
				topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
			}
			req.Topics, byName[t.Name] = append(req.Topics, topic), t
		}
		resp, err := req.RequestWith(ctx, p.opts.To.Any)
		if err != nil {
			return refusals, err
		}
		for _, answer := range resp.Topics {
			if err := ops.ReplyError(answer.ErrorCode, answer.ErrorMessage); err != nil {
				refusals = append(refusals, fmt.Errorf("topic %s: %w", answer.Topic, err))
			} else if t := byName[answer.Topic]; t != nil {
				t.State = Unfinished
			}
		}
	}
	return refusals, nil
}

// topicsAtOnce keeps a request's partitions within what the controller takes at once.
const topicsAtOnce = 20
