package config

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// scope says where a node's key may be set besides its file.
type scope int

const (
	static      scope = iota // only at start-up
	dynamic                  // also for one broker or the whole cluster
	brokerOnly               // also for one broker
	clusterOnly              // also for the whole cluster
	perListener              // only at start-up, and listener.name.<name>. can override it
)

func (s scope) allows(perBroker bool) bool {
	return s == dynamic || s == brokerOnly && perBroker || s == clusterOnly && !perBroker
}

// key is one row of the table of a node's settings. An empty default means
// that the key is unset.
type key struct {
	name  string
	def   string
	scope scope
	field field
	doc   string
}

// topicKey is one row of the table of a topic's settings. A topic that does
// not set it inherits from the first of the node's keys in from that is set.
type topicKey struct {
	name  string
	def   string
	from  []synonym
	field field
	doc   string
}

// synonym is a node's key that gives a topic's key its default. One of its
// units is worth scale of the topic key's.
type synonym struct {
	name  string
	scale int64
}

// area is a titled group of keys.
type area struct {
	title string
	keys  []key
}

// draft is a Node being built, with the settings that feed several fields or
// mean something only together.
type draft struct {
	*Node
	brokerID       int32
	roles          []string
	logDir         []string
	advertised     []Listener
	interBroker    string // security.inter.broker.protocol
	foundingVoters []Voter
}

// areas returns the table of a node's keys, bound to the fields of d.
func areas(d *draft) []area {
	return []area{
		{"Identity and directories", identityKeys(d)},
		{"Listeners", listenerKeys(d)},
		{"Connections and requests", networkKeys(&d.Network)},
		{"Controller quorum", quorumKeys(d)},
		{"ZooKeeper", zooKeeperKeys(d.Node)},
		{"Replication", replicationKeys(&d.Replication)},
		{"Topics", creationKeys(&d.Topics)},
		{"Storage", logKeys(&d.Log)},
		{"Tiered storage and backup", remoteKeys(&d.Remote)},
		{"Consumer groups", groupKeys(&d.Groups)},
		{"Share groups", shareGroupKeys(&d.Groups, &d.ShareState)},
		{"Defaults and bounds of a group's keys", groupDefaultKeys(&d.Groups)},
		{"Transactions", transactionKeys(&d.Transactions)},
		{"Authorization and quotas", securityKeys(&d.Security)},
		{"TLS", tlsKeys()},
		{"SASL", saslKeys()},
		{"Console, metrics and schema registry", httpKeys(&d.HTTP)},
	}
}

// table is every key of a node, by name.
type table map[string]key

func newTable(d *draft) table {
	t := make(table, 256)
	for _, a := range areas(d) {
		for _, k := range a.keys {
			t[k.name] = k
		}
	}
	for _, k := range topicDefaultKeys() {
		t[k.name] = k
	}
	return t
}

// scratchTable returns a table to look keys up in and to try values on.
func scratchTable() table { return newTable(&draft{Node: new(Node)}) }

// find returns the row for name, which may carry a listener's prefix and,
// after it, a SASL mechanism's.
func (t table) find(name string) (key, bool) {
	if k, ok := t[name]; ok {
		return k, true
	}
	if base := withoutListener(name); base != name {
		k, ok := t[base]
		return k, ok && k.scope == perListener
	}
	return key{}, false
}

const listenerPrefix = "listener.name."

// withoutListener strips "listener.name.<listener>.[<mechanism>.]" from a key.
func withoutListener(name string) string {
	rest, ok := strings.CutPrefix(name, listenerPrefix)
	if !ok {
		return name
	}
	_, rest, _ = strings.Cut(rest, ".")
	first, after, _ := strings.Cut(rest, ".")
	if slices.Contains([]string{"plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "gssapi"}, first) {
		return after
	}
	return rest
}

// topicDefaultKeys derives the node's keys that give topics their defaults.
// As in Kafka, the first synonym is the dynamic one and the last carries the
// default.
func topicDefaultKeys() []key {
	var keys []key
	for _, tk := range topicKeys(new(Topic)) {
		for i, s := range tk.from {
			k := key{name: s.name, scope: static, field: tk.field, doc: "The default for a topic's `" + tk.name + "`. " + tk.doc}
			if i == 0 {
				k.scope = dynamic
			}
			if s.name == "min.insync.replicas" {
				k.scope = clusterOnly // Brokers that disagree would make eligible leaders unsafe.
			}
			if i == len(tk.from)-1 {
				k.def = s.inOwnUnit(tk.def)
			}
			if s.scale != 1 {
				k.field = scaled(tk.field, s.scale)
			}
			keys = append(keys, k)
		}
	}
	return keys
}

// Sensitive reports whether the value of a key of that name is a secret. It
// goes by the name alone, so that it also covers misspelt and foreign keys.
func Sensitive(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, ".key") || slices.ContainsFunc(
		[]string{"password", "passphrase", "secret", "jaas.config", "certificate", "digest", "credential"},
		func(word string) bool { return strings.Contains(name, word) })
}

func (k key) sensitive() bool { return k.field.kind == kmsg.ConfigTypePassword }
