package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
)

// describedEntity is the settings of a topic, of a group, of a broker, or of all brokers by default.
type describedEntity struct {
	Type    string            `json:"entityType"`
	Name    *string           `json:"entityName"`
	Configs []describedConfig `json:"configs"`
}

type describedConfig struct {
	configValue
	Sensitive bool          `json:"sensitive"`
	Synonyms  []configValue `json:"synonyms"`
}

type configValue struct {
	Name   string  `json:"name"`
	Value  *string `json:"value"` // nil if unset or secret
	Source string  `json:"source"`
}

func (v configValue) pair() string {
	if v.Value == nil {
		return v.Name + "=null"
	}
	return v.Name + "=" + *v.Value
}

func (c *configsTool) describe(ctx context.Context, cl *ops.Client) error {
	entities, err := c.entities()
	if err != nil {
		return err
	}
	e := entities[0]
	if e.quota != "" {
		return c.describeClients(ctx, cl, entities)
	}
	names, err := e.resolve(ctx, cl)
	if err != nil {
		return err
	}
	described := []describedEntity{}
	var errs []error
	for _, name := range names {
		entries, err := cl.DescribeConfigs(ctx, ops.Resource{Type: e.resource, Name: deref(name)})
		if errs = append(errs, err); err == nil {
			described = append(described, describedEntity{e.plural, name, c.shown(e, name, entries)})
		}
	}
	c.result(described, func() {
		for _, d := range described {
			c.printConfigs(e, d)
		}
	})
	return errors.Join(errs...)
}

// resolve returns the names that e stands for, with nil for the default.
func (e entity) resolve(ctx context.Context, cl *ops.Client) ([]*string, error) {
	isBroker := e.resource == kmsg.ConfigResourceTypeBroker
	onBroker := isBroker || e.resource == kmsg.ConfigResourceTypeBrokerLogger
	if !e.every && (!onBroker || e.name == nil) {
		return []*string{e.name}, nil
	}
	list := cl.TopicNames
	if onBroker {
		list = cl.BrokerNames
	} else if e.resource != kmsg.ConfigResourceTypeTopic {
		list = func(ctx context.Context) ([]string, error) { return cl.Configured(ctx, e.resource) }
	}
	existing, err := list(ctx)
	switch {
	case err != nil:
		return nil, err
	case !e.every && !slices.Contains(existing, *e.name):
		return nil, fmt.Errorf("only broker %s can tell its settings, and the running brokers are %s", *e.name, strings.Join(existing, ","))
	case !e.every:
		return []*string{e.name}, nil
	}
	var names []*string
	for _, name := range existing {
		names = append(names, &name)
	}
	if isBroker {
		names = append(names, nil)
	}
	return names, nil
}

func (c *configsTool) shown(e entity, name *string, entries []kmsg.DescribeConfigsResponseResourceConfig) []describedConfig {
	configs := []describedConfig{}
	for _, entry := range entries {
		if !c.all && name != nil && entry.Source != e.own {
			continue
		}
		d := describedConfig{configValue{entry.Name, entry.Value, entry.Source.String()}, entry.IsSensitive, []configValue{}}
		for _, s := range entry.ConfigSynonyms {
			d.Synonyms = append(d.Synonyms, configValue{s.Name, s.Value, s.Source.String()})
		}
		configs = append(configs, d)
	}
	return configs
}

func (c *configsTool) printConfigs(e entity, d describedEntity) {
	switch {
	case d.Name == nil:
		c.out.Printf("Default configs for %s in the cluster are:\n", e.plural)
	case c.all:
		c.out.Printf("All configs for %s %s are:\n", e.flag, *d.Name)
	default:
		c.out.Printf("Dynamic configs for %s %s are:\n", e.flag, *d.Name)
	}
	for _, entry := range d.Configs {
		var synonyms []string
		for _, s := range entry.Synonyms {
			synonyms = append(synonyms, s.Source+":"+s.pair())
		}
		c.out.Printf("  %s sensitive=%t synonyms={%s}\n", entry.pair(), entry.Sensitive, strings.Join(synonyms, ", "))
	}
}
