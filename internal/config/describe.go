package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Entry is one setting as DescribeConfigs reports it.
type Entry struct {
	Name      string
	Value     *string // nil if unset or sensitive
	Source    kmsg.ConfigSource
	Type      kmsg.ConfigType
	ReadOnly  bool
	Sensitive bool
	Doc       string
	Synonyms  []Synonym // every value that applies, the winner first
}

// Synonym is what one source says of a setting, perhaps under another name.
type Synonym struct {
	Name   string
	Value  *string // nil if sensitive
	Source kmsg.ConfigSource
}

// DescribeTopic returns every setting of a topic with these overrides, by name.
func (n *Node) DescribeTopic(overrides map[string]string) []Entry {
	var entries []Entry
	for _, k := range topicKeys(new(Topic)) {
		e := Entry{Name: k.name, Source: kmsg.ConfigSourceDefaultConfig, Type: k.field.kind, Doc: k.doc}
		text, set := overrides[k.name]
		switch {
		case set:
			e.Synonyms = []Synonym{{k.name, new(text), kmsg.ConfigSourceDynamicTopicConfig}}
		case strings.HasPrefix(k.name, "internal.") || k.name == MirrorKey:
			continue
		default:
			text, _ = n.layers.inherited(k)
		}
		e.Value = &text
		for _, s := range k.from {
			e.Synonyms = append(e.Synonyms, n.layers.values(s.name)...)
		}
		if len(k.from) > 0 {
			last := k.from[len(k.from)-1]
			e.Synonyms = append(e.Synonyms, Synonym{last.name, new(last.inOwnUnit(k.def)), kmsg.ConfigSourceDefaultConfig})
		}
		if len(e.Synonyms) > 0 {
			e.Source = e.Synonyms[0].Source
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

// inOwnUnit converts a default of the topic's key.
func (s synonym) inOwnUnit(def string) string {
	if v, err := strconv.ParseInt(def, 10, 64); err == nil {
		return strconv.FormatInt(v/s.scale, 10)
	}
	return def
}

// DescribeBroker returns every setting of the node, by name.
func (n *Node) DescribeBroker() []Entry {
	keys := scratchTable()
	names := slices.Concat(keys.names(), slices.Collect(maps.Keys(n.layers.static)),
		slices.Collect(maps.Keys(n.layers.cluster)), slices.Collect(maps.Keys(n.layers.broker)))
	slices.Sort(names)
	return keys.describe(n.layers, slices.Compact(names))
}

// DescribeDefaults returns the cluster's dynamic defaults, by name.
func DescribeDefaults(defaults map[string]string) []Entry {
	return scratchTable().describe(layers{cluster: defaults}, slices.Sorted(maps.Keys(defaults)))
}

func (t table) describe(l layers, names []string) []Entry {
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		k, known := t.find(name)
		e := Entry{
			Name: name, Source: kmsg.ConfigSourceDefaultConfig, Type: k.field.kind, Doc: k.doc, Synonyms: l.values(name),
			ReadOnly: k.name != name || k.scope == static || k.scope == perListener, Sensitive: k.sensitive(),
		}
		if !known {
			e.Type, e.Doc = kmsg.ConfigTypeString, noEffect
			e.ReadOnly = !slices.Contains(strings.Fields(tunableAtRunTime), name)
			e.Sensitive = e.ReadOnly // Nothing says what a foreign key holds.
		}
		if k.def != "" {
			e.Synonyms = append(e.Synonyms, Synonym{k.name, &k.def, kmsg.ConfigSourceDefaultConfig})
		}
		if e.Sensitive {
			for i := range e.Synonyms {
				e.Synonyms[i].Value = nil
			}
		}
		if len(e.Synonyms) > 0 {
			e.Value, e.Source = e.Synonyms[0].Value, e.Synonyms[0].Source
		}
		entries = append(entries, e)
	}
	return entries
}
