package manifest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// Configs is the manifest of `tidemark configs`. A part that is nil is left alone.
type Configs struct {
	BrokerDefaults Settings            `json:"brokerDefaults"`
	Brokers        map[int32]Settings  `json:"brokers"`
	Groups         map[string]Settings `json:"groups"`
	Quotas         []ops.Quota         `json:"quotas"`
}

func brokerDefaults() ops.Resource { return ops.Resource{Type: kmsg.ConfigResourceTypeBroker} }

// ExportConfigs returns the dynamic settings of brokers and groups, and the quotas. Only a
// broker can tell its settings, so it fails while one is down.
func ExportConfigs(ctx context.Context, cl *ops.Client) (c Configs, err error) {
	view, err := cl.View(ctx)
	if err != nil {
		return c, err
	}
	c.Brokers = map[int32]Settings{}
	for _, b := range view.Brokers {
		if b.Down() {
			return c, fmt.Errorf("broker %d is down, and only it can tell its settings: start it, or decommission it", b.ID)
		}
		own, err := dynamicSettings(ctx, cl, ops.BrokerResource(b.ID), kmsg.ConfigSourceDynamicBrokerConfig)
		if err != nil {
			return c, err
		} else if len(own) > 0 {
			c.Brokers[b.ID] = own
		}
	}
	if c.Groups, err = exportGroups(ctx, cl); err != nil {
		return c, err
	}
	if c.BrokerDefaults, err = dynamicSettings(ctx, cl, brokerDefaults(), kmsg.ConfigSourceDynamicDefaultBrokerConfig); err == nil {
		c.Quotas, err = cl.Quotas(ctx)
	}
	return c, err
}

func exportGroups(ctx context.Context, cl *ops.Client) (map[string]Settings, error) {
	ids, err := cl.ConfiguredGroups(ctx)
	if err != nil {
		return nil, err
	}
	groups := map[string]Settings{}
	for _, id := range ids {
		if groups[id], err = dynamicSettings(ctx, cl, ops.GroupResource(id), kmsg.ConfigSourceGroupConfig); err != nil {
			return nil, err
		}
	}
	return groups, nil
}

func dynamicSettings(ctx context.Context, cl *ops.Client, r ops.Resource, source kmsg.ConfigSource) (Settings, error) {
	entries, err := cl.DescribeConfigs(ctx, r)
	settings := Settings{}
	for _, e := range entries {
		if e.Source != source || transient(e.Name) {
			continue
		}
		// Another broker's setting may overrule this one. The synonym is what was set.
		if i := slices.IndexFunc(e.ConfigSynonyms, func(s kmsg.DescribeConfigsResponseResourceConfigConfigSynonym) bool {
			return s.Name == e.Name && s.Source == source
		}); i >= 0 {
			settings[e.Name] = (*Value)(e.ConfigSynonyms[i].Value)
		} else if len(e.ConfigSynonyms) == 0 {
			settings[e.Name] = (*Value)(e.Value)
		}
	}
	return settings, err
}

// PlanConfigs changes the dynamic settings of brokers and groups, and the quotas.
func PlanConfigs(ctx context.Context, cl *ops.Client, want Configs, prune bool) (*Plan, error) {
	if want.BrokerDefaults == nil && want.Brokers == nil && want.Groups == nil && want.Quotas == nil {
		return nil, errors.New(`the file has none of "brokerDefaults", "brokers", "groups" and "quotas"`)
	}
	have, err := ExportConfigs(ctx, cl)
	if err != nil {
		return nil, err
	}
	p := newPlan(prune)
	if want.BrokerDefaults != nil {
		err = p.configure(cl, brokerDefaults(), have.BrokerDefaults, want.BrokerDefaults)
	}
	if want.Brokers != nil {
		for _, id := range keysOfBoth(have.Brokers, want.Brokers) {
			err = errors.Join(err, p.configure(cl, ops.BrokerResource(id), have.Brokers[id], want.Brokers[id]))
		}
	}
	if want.Groups != nil {
		for _, id := range keysOfBoth(have.Groups, want.Groups) {
			err = errors.Join(err, p.configure(cl, ops.GroupResource(id), have.Groups[id], want.Groups[id]))
		}
	}
	if want.Quotas != nil {
		err = errors.Join(err, p.setQuotas(cl, have.Quotas, want.Quotas))
	}
	return p, err
}

func keysOfBoth[K int32 | string, V any](a, b map[K]V) []K {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (p *Plan) setQuotas(cl *ops.Client, existing, wanted []ops.Quota) error {
	have, want := map[string]ops.Quota{}, map[string]ops.Quota{}
	for _, q := range existing {
		have[q.Who()] = q
	}
	for i, q := range wanted {
		if _, twice := want[q.Who()]; twice || len(q.Entity) == 0 {
			return fmt.Errorf(`quota %d of the file needs an "entity" of its own, such as {"user": "shop"}`, i+1)
		}
		if err := checkQuota(q); err != nil {
			return fmt.Errorf("quota %d of the file: %w", i+1, err)
		}
		want[q.Who()] = q
	}
	for _, who := range keysOfBoth(have, want) {
		q, edits := want[who], p.compare("quota of "+who, limitsOf(have[who]), limitsOf(want[who]))
		if len(edits) == 0 {
			continue
		} else if q.Entity == nil {
			q.Entity = have[who].Entity
		}
		maps.DeleteFunc(edits, func(_ string, value *string) bool { return value != nil })
		p.steps = append(p.steps, func(ctx context.Context) error {
			return about("quota of "+who, cl.AlterQuota(ctx, q, slices.Collect(maps.Keys(edits))...))
		})
	}
	return nil
}

func checkQuota(q ops.Quota) error {
	for kind, name := range q.Entity {
		if !slices.Contains([]string{"user", "client-id", "ip"}, kind) {
			return fmt.Errorf(`an entity has "user", "client-id" or "ip", and no %q`, kind)
		} else if name != nil && *name == "" {
			return fmt.Errorf("the %s is empty: for the default, write null", kind)
		}
	}
	for key, value := range q.Limits {
		if value <= 0 { // Null is read as 0.
			return fmt.Errorf("%s needs a number above 0: for no limit, leave it out", key)
		}
	}
	return nil
}

func limitsOf(q ops.Quota) Settings {
	limits := Settings{}
	for key, value := range q.Limits {
		limits[key] = new(Value(strconv.FormatFloat(value, 'f', -1, 64)))
	}
	return limits
}
