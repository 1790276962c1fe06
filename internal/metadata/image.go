// Package metadata owns what a cluster knows about itself: the records that
// the controller decides, and the Image that they build, as in KRaft (KIP-631).
//
// An Image and everything reached through it is immutable, so it is shared
// between goroutines without a lock. Callers must not write to the slices,
// maps and structs that it returns. Apply makes a new Image that shares all
// that did not change with the old one.
package metadata

import (
	"cmp"
	"iter"

	"github.com/tidwall/btree"
)

// Position orders images. It means the same with every metadata store.
type Position struct {
	ControllerEpoch int64 `json:"controllerEpoch"`
	Sequence        int64 `json:"sequence"`
}

// Compare returns -1, 0 or 1 as p is before, at or after q.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.ControllerEpoch, q.ControllerEpoch), cmp.Compare(p.Sequence, q.Sequence))
}

// Image is the cluster's metadata at one moment.
type Image struct {
	// ClusterID is empty until the cluster is founded.
	ClusterID string
	// Position and ControllerID say where the image came from. Records do not
	// carry them: whoever stores or streams records sets them with At.
	Position     Position
	ControllerID int32
	// NextProducerID is the lowest producer id that was never handed out.
	NextProducerID int64
	// FeaturesEpoch rises whenever a feature level changes.
	FeaturesEpoch int64

	features    btree.Map[string, int16]
	brokers     btree.Map[int32, *Broker]
	topics      btree.Map[string, *Topic]
	topicsByID  btree.Map[string, *Topic]
	configs     btree.Map[string, *ConfigRecord]
	acls        sortedSet[ACL]
	credentials btree.Map[string, *Credential]
	tokens      btree.Map[string, *Token]
	quotas      sortedSet[quota]
	history     history

	// Derived from the above, so that no question needs a scan.
	defaultMinISR   int // 0 if none is stored
	aclsByPrincipal sortedSet[principalACL]
	aclPatterns     sortedSet[ResourcePattern]
	replicaCounts   replicaCounts
	dotted          btree.Map[string, string] // names with a dot, by their undotted form
}

// Empty returns the image of a cluster that has not been founded.
func Empty() *Image { return &Image{ControllerID: NoBroker} }

// At returns the same metadata, marked with its position and its controller.
func (m *Image) At(position Position, controllerID int32) *Image {
	next := *m
	next.Position, next.ControllerID = position, controllerID
	return &next
}

// Broker returns a registered broker, or nil.
func (m *Image) Broker(id int32) *Broker {
	b, _ := m.brokers.Get(id)
	return b
}

// Brokers yields the registered brokers, fenced ones too, by ascending id.
func (m *Image) Brokers() iter.Seq[*Broker] { return values(&m.brokers) }

// Topic returns the topic of that name, or nil.
func (m *Image) Topic(name string) *Topic {
	t, _ := m.topics.Get(name)
	return t
}

// TopicByID returns the topic with that id, or nil.
func (m *Image) TopicByID(id [16]byte) *Topic {
	t, _ := m.topicsByID.Get(string(id[:]))
	return t
}

// Topics yields all topics in order of name.
func (m *Image) Topics() iter.Seq[*Topic] { return values(&m.topics) }

// TopicsFrom yields, in order of name, the topics whose names are not before first.
func (m *Image) TopicsFrom(first string) iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		m.topics.Ascend(first, func(_ string, t *Topic) bool { return yield(t) })
	}
}

// NumTopics returns how many topics exist.
func (m *Image) NumTopics() int { return m.topics.Len() }

// Partition returns a partition, or nil if it or its topic does not exist.
func (m *Image) Partition(id PartitionID) *Partition {
	return m.TopicByID(id.TopicID).Partition(id.Index)
}

func values[K cmp.Ordered, V any](tree *btree.Map[K, V]) iter.Seq[V] {
	return func(yield func(V) bool) {
		tree.Scan(func(_ K, v V) bool { return yield(v) })
	}
}
