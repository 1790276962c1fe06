package metadata

import (
	"iter"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Settings that the controller and the leaders must agree on.
const (
	MinISRKey          = "min.insync.replicas"
	UncleanElectionKey = "unclean.leader.election.enable"
	CordonedDirsKey    = "cordoned.log.dirs"
)

// StatedKeys lists the settings that a broker reports in Registration.Stated.
func StatedKeys() []string { return []string{MinISRKey, UncleanElectionKey, CordonedDirsKey} }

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

// MinISR returns how many in-sync replicas a partition needs to commit. Both
// the controller and the leader must take it from here, never from a node's own
// file: were they to disagree, eligible leader replicas could miss commits.
//
// It is min.insync.replicas, capped by the number of replicas. Those that a
// move is still adding do not count, so starting a move never stops writes.
func (m *Image) MinISR(t *Topic, p *Partition) int {
	return max(1, min(m.TopicMinISR(t), len(p.Replicas)-len(p.Adding)))
}

// TopicMinISR returns the topic's min.insync.replicas, own or inherited.
func (m *Image) TopicMinISR(t *Topic) int {
	if t.minISR > 0 {
		return t.minISR
	}
	return m.defaultMinISR
}

// DefaultMinISR returns the cluster's min.insync.replicas.
func (m *Image) DefaultMinISR() int { return m.defaultMinISR }

// MinISRIn returns the min.insync.replicas that the settings state, or 0.
func MinISRIn(config map[string]string) int {
	n, err := strconv.ParseInt(strings.TrimSpace(config[MinISRKey]), 10, 32)
	if err != nil {
		return 0
	}
	return int(max(n, 0))
}
