package config

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// layers holds a node's settings as text. An earlier field overrides a later.
type layers struct {
	broker  map[string]string
	cluster map[string]string
	static  map[string]setting
	// agreed holds the cluster's value of each sharedKey, and overrides them all.
	agreed map[string]value
}

// value is what the layers make of one setting.
type value struct {
	text   string
	source kmsg.ConfigSource
	stated bool // it has Kafka's meaning, not that of a key left out
}

// values returns what each layer says of a key, the winner first.
func (l layers) values(name string) []Synonym {
	var values []Synonym
	if text, ok := l.broker[name]; ok {
		values = append(values, Synonym{name, &text, kmsg.ConfigSourceDynamicBrokerConfig})
	}
	if text, ok := l.cluster[name]; ok {
		values = append(values, Synonym{name, &text, kmsg.ConfigSourceDynamicDefaultBrokerConfig})
	}
	if s, ok := l.static[name]; ok {
		values = append(values, Synonym{name, new(s.value), kmsg.ConfigSourceStaticBrokerConfig})
	}
	return values
}

func (l layers) get(name string) (string, bool) {
	if values := l.values(name); len(values) > 0 {
		return *values[0].Value, true
	}
	return "", false
}

// own returns the node's value for the first of the keys that is set, whatever
// other brokers state.
func (l layers) own(keys []synonym, def string) value {
	for _, s := range keys {
		if values := l.values(s.name); len(values) > 0 {
			return value{rescale(strings.TrimSpace(*values[0].Value), s.scale), values[0].Source, true}
		}
	}
	if len(keys) > 0 && keys[0].name == nodeFlushMessagesKey && l.own(flushIntervalSynonyms(), "").stated {
		def = maxLong // As in Kafka, the timer is then all there is.
	}
	return value{text: def, source: kmsg.ConfigSourceDefaultConfig}
}

// resolve returns the value in force.
func (l layers) resolve(keys []synonym, def string) value {
	if len(keys) > 0 {
		if agreed, ok := l.agreed[keys[0].name]; ok {
			return agreed
		}
	}
	return l.own(keys, def)
}

// overruling returns the cluster's value for a setting, if that is not the
// node's own.
func (l layers) overruling(keys []synonym, def string) []Synonym {
	v := l.resolve(keys, def)
	if v.text == l.own(keys, def).text {
		return nil
	}
	if v.source == kmsg.ConfigSourceDynamicBrokerConfig {
		v.source = kmsg.ConfigSourceDynamicDefaultBrokerConfig // It is another broker's, and serves as the default of all.
	}
	return []Synonym{{keys[0].name, &v.text, v.source}}
}

// States reports whether the node's file, environment or flags set a key.
func (n *Node) States(name string) bool {
	_, ok := n.layers.static[name]
	return ok
}

// WithDynamic returns n with the settings held in the cluster's metadata (KIP-226),
// in place of any that it had. Like Topic, it skips what is not valid.
func (n *Node) WithDynamic(clusterDefaults, brokerOverrides map[string]string) *Node {
	next := *n
	next.layers.agreed = nil
	scratch := scratchTable()
	next.layers.cluster = scratch.valid(clusterDefaults, false)
	next.layers.broker = scratch.valid(brokerOverrides, true)
	keys := newTable(&draft{Node: &next})
	for _, changed := range []map[string]string{n.layers.cluster, n.layers.broker, next.layers.cluster, next.layers.broker} {
		for name := range changed {
			k, known := keys[name]
			text, set := next.layers.get(name)
			if !set {
				text = k.def
			}
			if known && !slices.Contains(listenerListKeys(), name) { // Those are for WithListeners.
				_ = k.field.parse(text) // Only an unset synonym can fail, and it fills no field.
			}
		}
	}
	next.topic = next.topicDefaults()
	return &next
}

func (t table) valid(settings map[string]string, perBroker bool) map[string]string {
	kept := make(map[string]string, len(settings))
	for name, text := range settings {
		if t.checkDynamic(name, text, perBroker) == nil {
			kept[name] = text
		}
	}
	return kept
}
