package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/ops"
	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/tools/manifest"
)

type configsTool struct {
	*app
	// The flags give types and names apart, and they pair up in order.
	types   []string
	names   []*string // nil is the default entity
	all     bool
	add     string
	addFile string
	remove  []string
}

// entityKind is a value of --entity-type.
type entityKind struct {
	plural, flag string
	resource     kmsg.ConfigResourceType // for those that have settings
	own          kmsg.ConfigSource       // of the settings made on such an entity
	quota        string                  // for those that have quotas
}

func entityKinds() []entityKind {
	return []entityKind{
		{plural: "topics", flag: "topic", resource: kmsg.ConfigResourceTypeTopic, own: kmsg.ConfigSourceDynamicTopicConfig},
		{plural: "brokers", flag: "broker", resource: kmsg.ConfigResourceTypeBroker, own: kmsg.ConfigSourceDynamicBrokerConfig},
		{plural: "groups", flag: "group", resource: kmsg.ConfigResourceTypeGroupConfig, own: kmsg.ConfigSourceGroupConfig},
		{plural: "broker-loggers", flag: "broker-logger", resource: kmsg.ConfigResourceTypeBrokerLogger, own: kmsg.ConfigSourceDynamicBrokerLoggerConfig},
		{plural: "client-metrics", flag: "client-metrics", resource: kmsg.ConfigResourceTypeClientMetrics, own: kmsg.ConfigSourceClientMetricsConfig},
		{plural: "users", flag: "user", quota: "user"},
		{plural: "clients", flag: "client", quota: "client-id"},
		{plural: "ips", flag: "ip", quota: "ip"},
	}
}

func (k entityKind) hasDefault() bool {
	return k.quota != "" || k.resource == kmsg.ConfigResourceTypeBroker
}

func (a *app) configsCommand() *cobra.Command {
	c := &configsTool{app: a}
	cmd := &cobra.Command{
		Use:   "configs",
		Short: "Show and change the settings of topics, brokers and groups, and quotas",
		Long: `Show and change the settings of topics, brokers and groups, and the quotas and SCRAM
passwords of users and clients, with the flags of kafka-configs. A change acts at once.`,
		Example: `  tidemark configs --describe --topic orders
  tidemark configs --alter --topic orders --add-config 'retention.ms=86400000,cleanup.policy=[compact,delete]'
  tidemark configs --alter --broker-defaults --add-config log.retention.ms=604800000
  tidemark configs --alter --group workers --add-config share.auto.offset.reset=earliest
  tidemark configs --alter --broker-logger 1 --add-config kafka.request.logger=DEBUG
  tidemark configs --alter --entity-type users --entity-name billing --add-config producer_byte_rate=1048576`,
		Args: noArgs,
	}
	conn := a.connectionFlags(cmd).orZooKeeper(cmd)
	f := cmd.Flags()
	selectors := c.addEntityFlags(f)
	f.BoolVar(&c.all, "all", false, "show inherited and default settings too")
	f.StringVar(&c.add, "add-config", "", "the `settings` to make, as k1=v1,k2=[a,b]")
	f.StringVar(&c.addFile, "add-config-file", "", "a properties `file` of settings to make")
	f.StringSliceVar(&c.remove, "delete-config", nil, "the `keys` to remove, as k1,k2")
	f.Bool("force", false, "")
	_ = f.MarkHidden("force")
	f.Bool("dry-run", false, "with --apply, show the difference and change nothing")
	f.BoolP("yes", "y", false, "with --apply, do not ask")
	files := a.newApplier(f, "the settings and quotas that the file lacks")
	bindActions(cmd, conn,
		action{"describe", "show settings", "", selectors + " all", c.describe},
		action{"alter", "change settings", "", selectors + " add-config add-config-file delete-config force", c.alter},
		exportAction(files, "the settings of brokers and groups, and the quotas", manifest.ExportConfigs),
		applyAction(files, "the settings of brokers and groups, and the quotas", manifest.PlanConfigs),
	)
	cmd.MarkFlagsMutuallyExclusive("add-config", "add-config-file")
	completeWords(cmd, "entity-type", "topics", "brokers", "groups", "users", "clients", "ips", "broker-loggers", "client-metrics")
	conn.completeFrom(cmd, "topic", (*ops.Client).TopicNames)
	conn.completeFrom(cmd, "broker", (*ops.Client).BrokerNames)
	return cmd
}

// addEntityFlags returns the names of the flags.
func (c *configsTool) addEntityFlags(f *pflag.FlagSet) string {
	names := "entity-type entity-name entity-default"
	selects := func(kind string, named bool) func(string) error {
		return func(name string) error {
			if kind != "" {
				c.types = append(c.types, kind)
			}
			if !named {
				c.names = append(c.names, nil)
			} else if c.names = append(c.names, &name); name == "" {
				return errors.New("the name is empty")
			}
			return nil
		}
	}
	f.StringArrayVar(&c.types, "entity-type", nil, "the `kind` of entity: topics, brokers, groups, users, clients, ips, broker-loggers or client-metrics")
	f.Func("entity-name", "the entity's `name` or id", selects("", true))
	f.BoolFunc("entity-default", "the defaults for entities of that kind", selects("", false))
	for _, kind := range entityKinds() {
		f.Func(kind.flag, "short for --entity-type "+kind.plural+" --entity-name `name`", selects(kind.plural, true))
		if names += " " + kind.flag; kind.hasDefault() {
			f.BoolFunc(kind.flag+"-defaults", "short for --entity-type "+kind.plural+" --entity-default", selects(kind.plural, false))
			names += " " + kind.flag + "-defaults"
		}
	}
	return names
}

// entity is one kind, and one of that kind, its default, or all of it.
type entity struct {
	entityKind
	name  *string
	every bool
}

func (c *configsTool) entities() ([]entity, error) {
	if len(c.types) == 0 || len(c.names) > len(c.types) {
		return nil, usagef("say whose settings, as with --topic NAME, --broker ID or --entity-type KIND --entity-name NAME")
	}
	var entities []entity
	for i, plural := range c.types {
		at := slices.IndexFunc(entityKinds(), func(k entityKind) bool { return k.plural == plural })
		if at < 0 {
			return nil, usagef("--entity-type %s: write topics, brokers, groups, users, clients, ips, broker-loggers or client-metrics", plural)
		}
		e := entity{entityKind: entityKinds()[at], every: i >= len(c.names)}
		if !e.every {
			e.name = c.names[i]
		}
		entities = append(entities, e)
	}
	first := entities[0]
	if kinds := slices.Sorted(slices.Values(c.types)); len(kinds) > 1 && !slices.Equal(kinds, []string{"clients", "users"}) {
		return nil, usagef("name one entity; only a user and a client go together")
	}
	if !first.hasDefault() && !first.every && first.name == nil {
		if first.plural == "broker-loggers" || first.plural == "client-metrics" {
			return nil, usagef("%s have no default: give --entity-name", first.plural)
		}
		return nil, usagef("%s take their defaults from the brokers: use --broker-defaults", first.plural)
	}
	if _, err := strconv.ParseUint(deref(first.name), 10, 31); strings.HasPrefix(first.plural, "broker") && first.name != nil && err != nil {
		return nil, usagef("a broker's name is its id, not %q", *first.name)
	}
	return entities, nil
}

// parseSettings reads k1=v1,k2=[a,b]. Brackets keep a value's commas.
func parseSettings(text string) (map[string]string, error) {
	settings := make(map[string]string)
	for text != "" {
		key, rest, found := strings.Cut(text, "=")
		if key = strings.TrimSpace(key); !found || key == "" || strings.Contains(key, ",") {
			return nil, usagef("write --add-config as k1=v1,k2=v2, with a list in brackets: k3=[a,b]")
		}
		var value string
		if list, bracketed := strings.CutPrefix(strings.TrimSpace(rest), "["); bracketed {
			if value, rest, found = strings.Cut(list, "]"); !found {
				return nil, usagef("in --add-config, the bracket after %s is not closed", key)
			}
			text = strings.TrimPrefix(strings.TrimSpace(rest), ",")
		} else {
			value, text, _ = strings.Cut(rest, ",")
		}
		settings[key] = strings.TrimSpace(value)
	}
	return settings, nil
}

// edits returns the new values, with nil for the keys to remove.
func (c *configsTool) edits() (map[string]*string, error) {
	settings, err := parseSettings(c.add)
	if c.addFile != "" {
		settings, err = config.ReadProperties(c.addFile)
	}
	if err != nil {
		return nil, err
	}
	edits := make(map[string]*string)
	for _, key := range c.remove {
		edits[strings.TrimSpace(key)] = nil
	}
	for key, value := range settings {
		if _, removed := edits[key]; removed {
			return nil, usagef("%s is both added and deleted", key)
		}
		edits[key] = &value
	}
	if len(edits) == 0 {
		return nil, usagef("with --alter, give --add-config, --add-config-file or --delete-config")
	}
	return edits, nil
}

func (c *configsTool) alter(ctx context.Context, cl *ops.Client) error {
	entities, err := c.entities()
	if err != nil {
		return err
	}
	edits, err := c.edits()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(entities, func(e entity) bool { return e.every }) {
		return usagef("with --alter, give --entity-name or --entity-default for each --entity-type")
	}
	e := entities[0]
	if e.quota != "" {
		err = alterClient(ctx, cl, entities, edits)
	} else {
		err = cl.AlterConfigs(ctx, ops.Edits{{Type: e.resource, Name: deref(e.name)}: edits})
	}
	if err != nil {
		return err
	}
	c.result(map[string]any{"entityType": e.plural, "entityName": e.name, "altered": slices.Sorted(maps.Keys(edits))}, func() {
		if e.name == nil {
			c.out.Printf("Completed updating default config for %s in the cluster.\n", e.plural)
		} else {
			c.out.Printf("Completed updating config for %s %s.\n", e.flag, *e.name)
		}
	})
	return nil
}
