package config

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// Statement is what one broker says of the settings that have one value across
// the cluster: those that decide what is deleted or acknowledged.
type Statement struct {
	Broker int32
	// File holds those of ClusterWideKeys that its file sets, and Dynamic the
	// dynamic settings of that one broker.
	File, Dynamic map[string]string
	// FileUnknown is set for a release that does not report its file. Leaving a
	// key out is then no choice of the default.
	FileUnknown bool
}

// Disagreement is a cluster-wide setting on which brokers differ.
type Disagreement = status.Disagreement

// sharedKey is a setting with one value across the cluster.
type sharedKey struct {
	from []synonym // the first names the setting
	def  string
	// safer returns a value that keeps whatever either of two would keep.
	safer func(a, b string) string
}

func (k sharedKey) name() string { return k.from[0].name }

// sharedKeys leaves out min.insync.replicas, which the controller stores.
func sharedKeys() []sharedKey {
	rules := map[string]func(a, b string) string{
		retentionKey: longer, "retention.bytes": longer, "cleanup.policy": commonPolicies,
		"delete.retention.ms": longer, "min.compaction.lag.ms": longer, "max.compaction.lag.ms": longer,
		flushMessagesKey: shorter, flushIntervalKey: shorter, "unclean.leader.election.enable": bothTrue,
		BackupKey: eitherTrue,
	}
	var keys []sharedKey
	for _, k := range topicKeys(new(Topic)) {
		if safer := rules[k.name]; safer != nil {
			keys = append(keys, sharedKey{k.from, k.def, safer})
		}
	}
	table := scratchTable()
	for _, name := range []string{"offsets.retention.minutes", "producer.id.expiration.ms", "transactional.id.expiration.ms"} {
		keys = append(keys, sharedKey{from(name), table[name].def, longer})
	}
	return keys
}

// ClusterWideKeys lists the keys of a node's file that belong in its Statement.
func ClusterWideKeys() []string {
	var names []string
	for _, k := range sharedKeys() {
		for _, s := range k.from {
			names = append(names, s.name)
		}
	}
	return names
}

// amount reads a limit, of which a negative one is none.
func amount(text string) int64 {
	if v, err := strconv.ParseInt(text, 10, 64); err == nil && v >= 0 {
		return v
	}
	return math.MaxInt64
}

func longer(a, b string) string {
	if amount(b) > amount(a) {
		return b
	}
	return a
}

func shorter(a, b string) string {
	if amount(b) < amount(a) {
		return b
	}
	return a
}

func bothTrue(a, b string) string {
	return strconv.FormatBool(strings.EqualFold(a, "true") && strings.EqualFold(b, "true"))
}

func eitherTrue(a, b string) string {
	return strconv.FormatBool(strings.EqualFold(a, "true") || strings.EqualFold(b, "true"))
}

// commonPolicies may be empty: delete and compact each remove records that the
// other keeps.
func commonPolicies(a, b string) string {
	return strings.Join(slices.DeleteFunc([]string{"compact", "delete"}, func(policy string) bool {
		return !slices.Contains(SplitList(a), policy) || !slices.Contains(SplitList(b), policy)
	}), ",")
}

// brokerValue is the value that a broker would use if it were alone.
type brokerValue struct {
	value
	broker int32
}

// brokerValues returns each broker's value for a key. One that leaves the key out
// counts with the default, so that a single file cannot make the cluster less safe.
func (k sharedKey) brokerValues(brokers []brokerLayers) []brokerValue {
	var values []brokerValue
	for _, b := range brokers {
		if v := b.own(k.from, k.def); v.stated || !b.FileUnknown {
			values = append(values, brokerValue{v, b.Broker})
		}
	}
	return values
}

// safest combines values, of which there is at least one.
func (k sharedKey) safest(values []brokerValue) value {
	safest := values[0].value
	anyStated, allStated := false, true
	for _, v := range values {
		safest.text = k.safer(safest.text, v.text)
		anyStated, allStated = anyStated || v.stated, allStated && v.stated
	}
	safest.source = kmsg.ConfigSourceStaticBrokerConfig
	if i := slices.IndexFunc(values, func(v brokerValue) bool { return k.same(v.text, safest.text) }); i >= 0 {
		safest.text, safest.source = values[i].text, values[i].source
	}
	// Retention is safer left out, as it then goes by arrival. A flush count is
	// safer stated, as a topic's flush.ms does not then lift it.
	if safest.stated = allStated; k.name() == nodeFlushMessagesKey {
		safest.stated = anyStated
	}
	return safest
}

// same reports whether two texts mean one value.
func (k sharedKey) same(a, b string) bool {
	if _, err := strconv.ParseInt(a, 10, 64); err == nil {
		return amount(a) == amount(b)
	}
	return k.safer(a, a) == k.safer(b, b)
}

// brokerLayers is a broker with the layers that its statement gives.
type brokerLayers struct {
	Statement
	layers
}

func layersOf(clusterDefaults map[string]string, statements []Statement) []brokerLayers {
	table := scratchTable()
	cluster := table.valid(clusterDefaults, false)
	brokers := make([]brokerLayers, len(statements))
	for i, s := range statements {
		static := map[string]setting{}
		for name, text := range s.File {
			if k, known := table[name]; known && k.field.parse(text) == nil {
				static[name] = setting{name: name, value: text}
			}
		}
		brokers[i] = brokerLayers{s, layers{broker: table.valid(s.Dynamic, true), cluster: cluster, static: static}}
	}
	return brokers
}

// WithStatements returns n with the safest of the brokers' values for each
// cluster-wide setting. Every node that is given the same statements and cluster
// defaults arrives at the same values. Call it after WithDynamic.
func (n *Node) WithStatements(statements []Statement) *Node {
	next := *n
	next.layers.agreed = map[string]value{}
	table := newTable(&draft{Node: &next})
	brokers := layersOf(n.layers.cluster, statements)
	for _, k := range sharedKeys() {
		if values := k.brokerValues(brokers); len(values) > 0 {
			next.layers.agreed[k.name()] = k.safest(values)
		}
		_ = table[k.name()].field.parse(next.layers.resolve(k.from, k.def).text) // Each value was checked.
	}
	next.Groups.OffsetsRetentionStated = next.layers.resolve(from("offsets.retention.minutes"), "").stated
	next.topic = next.topicDefaults()
	return &next
}

// Disagreements returns the cluster-wide settings on which the statements differ.
func Disagreements(clusterDefaults map[string]string, statements []Statement) []Disagreement {
	var found []Disagreement
	brokers := layersOf(clusterDefaults, statements)
	for _, k := range sharedKeys() {
		values := k.brokerValues(brokers)
		if slices.ContainsFunc(values, func(v brokerValue) bool { return !k.same(v.text, values[0].text) }) {
			found = append(found, Disagreement{Key: k.name(), InForce: cmp.Or(k.safest(values).text, "no policy"), Statements: describeValues(values)})
		}
	}
	return found
}

func describeValues(values []brokerValue) []string {
	brokers := map[string][]string{}
	for _, v := range values {
		text := cmp.Or(v.text, "empty")
		if !v.stated {
			text += " (the default)"
		}
		brokers[text] = append(brokers[text], strconv.Itoa(int(v.broker)))
	}
	var lines []string
	for _, text := range slices.Sorted(maps.Keys(brokers)) {
		noun := "brokers"
		if len(brokers[text]) == 1 {
			noun = "broker"
		}
		lines = append(lines, fmt.Sprintf("%s on %s %s", text, noun, strings.Join(brokers[text], ", ")))
	}
	return lines
}
