package config

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// layers holds a node's settings as text. An earlier field overrides a later.
type layers struct {
	broker  map[string]string
	cluster map[string]string
	static  map[string]setting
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

// inherited returns the value of k for a topic that does not set it, and
// whether a layer states that value.
func (l layers) inherited(k topicKey) (text string, stated bool) {
	for _, s := range k.from {
		if text, ok := l.get(s.name); ok {
			return rescale(strings.TrimSpace(text), s.scale), true
		}
	}
	return k.def, false
}

// WithDynamic returns n with the settings held in the cluster's metadata, in
// place of any that it had. Like Topic, it skips what is not valid.
func (n *Node) WithDynamic(clusterDefaults, brokerOverrides map[string]string) *Node {
	next := *n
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
			if known {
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
