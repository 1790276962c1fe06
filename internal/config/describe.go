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
// minISR is the one in force, which depends on the topic's copies.
func (n *Node) DescribeTopic(overrides map[string]string, minISR int) []Entry {
	var entries []Entry
	for _, k := range topicKeys(new(Topic)) {
		e := Entry{Name: k.name, Source: kmsg.ConfigSourceDefaultConfig, Type: k.field.kind, Doc: k.doc}
		text, set := overrides[k.name]
		switch {
		case set:
			e.Synonyms = []Synonym{{k.name, new(text), kmsg.ConfigSourceDynamicTopicConfig}}
		case strings.HasPrefix(k.name, "internal.") || strings.HasPrefix(k.name, "tidemark."):
			continue
		case k.name == minISRKey:
			text = strconv.Itoa(minISR)
		case k.name == flushMessagesKey:
			text = strconv.FormatInt(n.Topic(overrides).FlushMessages, 10)
		default:
			text = n.layers.resolve(k.from, k.def).text
		}
		e.Value = &text
		e.Synonyms = append(e.Synonyms, n.layers.overruling(k.from, k.def)...)
		for _, s := range k.from {
			e.Synonyms = append(e.Synonyms, n.layers.values(s.name)...)
		}
		if len(k.from) > 0 {
			last := k.from[len(k.from)-1]
			if len(e.Synonyms) == 0 {
				k.def = text // Some defaults depend on the topic.
			}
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
	entries := keys.describe(n.layers, slices.Compact(names))
	for _, k := range sharedKeys() {
		i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == k.name() })
		entries[i].showInForce(n.layers, k)
	}
	return entries
}

// showInForce corrects a broker's entry where other keys or brokers decide it.
func (e *Entry) showInForce(l layers, k sharedKey) {
	if overruling := l.overruling(k.from, k.def); len(overruling) > 0 {
		e.Synonyms = append(overruling, e.Synonyms...)
		// A dynamic setting that is overruled is still there to be deleted.
		if e.Source != kmsg.ConfigSourceDynamicBrokerConfig {
			e.Source = overruling[0].Source
		}
	} else if e.Value == nil {
		return
	}
	e.Value = new(l.resolve(k.from, k.def).text)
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
			ReadOnly: (k.name != name || k.scope == static || k.scope == perListener) && !storeKey(name), Sensitive: k.sensitive(),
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
