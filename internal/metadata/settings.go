package metadata

import (
	"cmp"
	"iter"
	"maps"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/config"
)

// Settings that the controller and the leaders must agree on.
const (
	MinISRKey          = "min.insync.replicas"
	UncleanElectionKey = "unclean.leader.election.enable"
	CordonedDirsKey    = "cordoned.log.dirs"
	DefaultFactorKey   = "default.replication.factor"
)

// Three copies of which two must be in sync outlast one failure with neither
// loss nor outage. They are the defaults where there are brokers enough.
const (
	SafeFactor = 3
	SafeMinISR = 2
)

// StatedKeys lists the settings that a broker reports in Registration.Stated.
func StatedKeys() []string {
	return append(config.ClusterWideKeys(), MinISRKey, CordonedDirsKey, DefaultFactorKey)
}

// Resource names something that has dynamic settings.
type Resource struct {
	Type kmsg.ConfigResourceType
	Name string
}

// TopicResource names a topic's settings.
func TopicResource(name string) Resource { return Resource{kmsg.ConfigResourceTypeTopic, name} }

// BrokerResource names one broker's settings.
func BrokerResource(id int32) Resource {
	return Resource{kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(id))}
}

// ClusterResource names the defaults for all brokers.
func ClusterResource() Resource { return Resource{Type: kmsg.ConfigResourceTypeBroker} }

func (r Resource) key() string { return string([]byte{byte(r.Type)}) + r.Name }

// Config returns the dynamic settings made on the resource itself, or nil.
func (m *Image) Config(r Resource) map[string]string {
	if r.Type == kmsg.ConfigResourceTypeTopic {
		if t := m.Topic(r.Name); t != nil {
			return t.Config
		}
	} else if c, ok := m.configs.Get(r.key()); ok {
		return c.Config
	}
	return nil
}

// Configs yields every resource but topics that has dynamic settings.
func (m *Image) Configs() iter.Seq2[Resource, map[string]string] {
	return func(yield func(Resource, map[string]string) bool) {
		m.configs.Scan(func(_ string, c *ConfigRecord) bool { return yield(c.Resource, c.Config) })
	}
}

// NumConfigs counts what Configs yields.
func (m *Image) NumConfigs() int { return m.configs.Len() }

// Configured yields, in order, the names of the resources of one type that have
// dynamic settings. The type must not be topics.
func (m *Image) Configured(kind kmsg.ConfigResourceType) iter.Seq[string] {
	return func(yield func(string) bool) {
		m.configs.Ascend(Resource{Type: kind}.key(), func(_ string, c *ConfigRecord) bool {
			return c.Resource.Type == kind && yield(c.Resource.Name)
		})
	}
}

// MinISR returns how many in-sync replicas a partition needs to commit. Both
// the controller and the leader must take it from here, never from a node's own
// file: were they to disagree, eligible leader replicas could miss commits.
//
// It is min.insync.replicas, capped by the number of replicas. Those that a
// move is still adding do not count, so starting a move never stops writes.
func (m *Image) MinISR(t *Topic, p *Partition) int {
	return m.MinISRAt(t, len(p.Replicas)-len(p.Adding))
}

// MinISRAt returns the MinISR of a partition of the topic that has so many copies.
func (m *Image) MinISRAt(t *Topic, copies int) int {
	return max(1, min(cmp.Or(t.minISR, m.InheritedMinISR(copies)), copies))
}

// TopicMinISR returns the topic's min.insync.replicas, own or inherited. If its
// partitions differ in copies, the default is that of the one with the most.
func (m *Image) TopicMinISR(t *Topic) int {
	copies := 0
	for _, p := range t.Partitions() {
		if copies = max(copies, len(p.Replicas)-len(p.Adding)); copies >= SafeFactor {
			break
		}
	}
	return cmp.Or(t.minISR, m.InheritedMinISR(copies))
}

// InheritedMinISR returns the min.insync.replicas of a topic that has so many
// copies and does not set the key.
func (m *Image) InheritedMinISR(copies int) int {
	if stated := m.DefaultMinISR(); stated > 0 {
		return stated
	}
	if copies >= SafeFactor {
		return SafeMinISR
	}
	return 1
}

// DefaultMinISR returns the cluster's min.insync.replicas, or 0 if it goes by each
// partition's copies. It never does at level 1, where a broker may be of a release
// that would take 1.
func (m *Image) DefaultMinISR() int {
	if m.defaultMinISR == 0 && m.Level() < Level2 {
		return 1
	}
	return m.defaultMinISR
}

// Settings returns a node's configuration under this metadata: with the dynamic
// settings, and with the cluster's value of each key that deletes or acknowledges.
func (m *Image) Settings(file *config.Node) *config.Node {
	return file.WithDynamic(m.Config(ClusterResource()), m.Config(BrokerResource(file.ID))).WithStatements(m.statements())
}

// Disagreements returns the cluster-wide settings on which brokers differ.
func (m *Image) Disagreements() []config.Disagreement {
	return config.Disagreements(m.Config(ClusterResource()), m.statements())
}

// statements includes fenced brokers: what a file says holds while its broker is down.
func (m *Image) statements() []config.Statement {
	var all []config.Statement
	for b := range m.Brokers() {
		all = append(all, config.Statement{Broker: b.ID, File: b.Stated, Dynamic: m.Config(BrokerResource(b.ID)), FileUnknown: b.MaxLevel < Level2})
	}
	return all
}

// sameFiles reports whether two images have the same brokers, stating the same.
func sameFiles(a, b *Image) bool {
	for x := range a.Brokers() {
		if y := b.Broker(x.ID); y == nil || x != y && (x.MaxLevel != y.MaxLevel || !maps.Equal(x.Stated, y.Stated)) {
			return false
		}
	}
	return a.brokers.Len() == b.brokers.Len()
}

// MinISRIn returns the min.insync.replicas that the settings state, or 0.
func MinISRIn(settings map[string]string) int {
	n, err := strconv.ParseInt(strings.TrimSpace(settings[MinISRKey]), 10, 32)
	if err != nil {
		return 0
	}
	return int(max(n, 0))
}
