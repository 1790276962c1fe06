// Package cluster is the one view of a cluster's state. The commands, the doctor
// and the console all read a View, so they agree on which brokers are down and
// which partitions are in trouble.
//
// The package does no I/O. Package ops fills a View from outside the cluster, and
// package inspect from one of its nodes.
package cluster

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// View is a cluster at one moment. What its source does not tell is left empty.
// The JSON form is that of `tidemark status`.
type View struct {
	ClusterID string `json:"clusterId"`
	ZooKeeper bool   `json:"zookeeper"`
	// Level is the cluster level, or 0 if no node that answered has joined the cluster.
	Level int16 `json:"level"`
	// Controller is the active one, or -1.
	Controller  int32        `json:"controller"`
	Controllers []Controller `json:"controllers"` // by id
	Brokers     []*Broker    `json:"brokers"`     // by id

	// MetadataAge is set while there is no active controller: how long ago, in seconds, the
	// broker that describes the cluster last heard from one. It is 0 if that is not known.
	MetadataAge int64 `json:"metadataAgeSeconds,omitempty"`

	Topics []*Topic `json:"-"` // by name
	// TopicsErr says why the topics could not be listed.
	TopicsErr error `json:"-"`

	WeakWriters []status.WeakWriter `json:"-"`
	// DefaultMinISR is the cluster-wide min.insync.replicas, or 0 if none is set.
	DefaultMinISR int                   `json:"-"`
	Disagreements []status.Disagreement `json:"-"`
	// LeftOut names the topics that do not go to the cluster's bucket, if it has one.
	LeftOut []string `json:"-"`
	// Withheld says what the view lacks for want of the user's rights.
	Withheld []string `json:"-"`
}

// Broker returns a broker, or nil.
func (v *View) Broker(id int32) *Broker {
	if i, found := slices.BinarySearchFunc(v.Brokers, id, func(b *Broker, id int32) int { return cmp.Compare(b.ID, id) }); found {
		return v.Brokers[i]
	}
	return nil
}

// RequireBroker returns a broker, or an error that lists those that exist.
func (v *View) RequireBroker(id int32) (*Broker, error) {
	if b := v.Broker(id); b != nil {
		return b, nil
	}
	return nil, fmt.Errorf("broker %d is unknown: the cluster has %s", id, v.BrokerIDs())
}

// BrokerIDs returns the ids of all brokers, down or not.
func (v *View) BrokerIDs() (ids IDs) {
	for _, b := range v.Brokers {
		ids = append(ids, b.ID)
	}
	return ids
}

// Down reports whether a broker is unknown or down.
func (v *View) Down(id int32) bool {
	b := v.Broker(id)
	return b == nil || b.Down()
}

// Live returns those of the brokers that are not down.
func (v *View) Live(ids IDs) IDs { return slices.DeleteFunc(slices.Clone(ids), v.Down) }

// Topic returns a topic, or nil.
func (v *View) Topic(name string) *Topic {
	if i, found := slices.BinarySearchFunc(v.Topics, name, func(t *Topic, name string) int { return cmp.Compare(t.Name, name) }); found {
		return v.Topics[i]
	}
	return nil
}

// RequireTopic returns a topic, or an error for the user who named it.
func (v *View) RequireTopic(name string) (*Topic, error) {
	if t := v.Topic(name); t != nil {
		return t, nil
	}
	return nil, NoSuchTopic(name)
}

// NoSuchTopic is the error for a name or pattern that matches no topic.
func NoSuchTopic(name string) error {
	return fmt.Errorf("topic '%s' does not exist: see `tidemark topics --list`", name)
}

// Partition returns a partition, or nil.
func (v *View) Partition(id PartitionID) *Partition {
	if t := v.Topic(id.Topic); t != nil {
		if i, found := slices.BinarySearchFunc(t.Partitions, id, func(p *Partition, id PartitionID) int { return p.Compare(id) }); found {
			return t.Partitions[i]
		}
	}
	return nil
}

// RequirePartition returns a partition, or an error for the user who named it.
func (v *View) RequirePartition(id PartitionID) (*Partition, error) {
	if p := v.Partition(id); p != nil {
		return p, nil
	}
	t, err := v.RequireTopic(id.Topic)
	if err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("partition %s does not exist: the topic's partitions are 0 to %d", id, len(t.Partitions)-1)
}

// Partitions yields every partition with its topic, in order.
func (v *View) Partitions() iter.Seq2[*Topic, *Partition] {
	return func(yield func(*Topic, *Partition) bool) {
		for _, t := range v.Topics {
			for _, p := range t.Partitions {
				if !yield(t, p) {
					return
				}
			}
		}
	}
}

// Select returns the partitions that pass a test, in order.
func (v *View) Select(test func(*Partition) bool) (ids []PartitionID) {
	for _, p := range v.Partitions() {
		if test(p) {
			ids = append(ids, p.PartitionID)
		}
	}
	return ids
}

// TopicsWhere returns the topics that pass a test, in order.
func (v *View) TopicsWhere(test func(*Topic) bool) []*Topic {
	return slices.DeleteFunc(append([]*Topic{}, v.Topics...), func(t *Topic) bool { return !test(t) })
}

// Log returns a broker's replica of a partition, or the zero Log if none is known.
func (v *View) Log(broker int32, id PartitionID) Log {
	if b := v.Broker(broker); b != nil {
		return b.Logs[id]
	}
	return Log{}
}

// Moving reports whether any replica is moving, between brokers or directories.
func (v *View) Moving() bool {
	return slices.ContainsFunc(v.Topics, (*Topic).Moving) || slices.ContainsFunc(v.Brokers, func(b *Broker) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(b.Logs)), func(l Log) bool { return l.MovingTo != "" })
	})
}
