package metadata

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/tidwall/btree"
)

// Delta says what differs between an older and a newer image.
type Delta struct {
	// Partitions lists the partitions that are new or changed.
	Partitions []PartitionChange
	// DeletedTopics lists topics as they were in the older image. Handle them
	// first: a new topic may have taken the same name.
	DeletedTopics []*Topic
	// TopicConfigs lists the topics of both images whose own settings, or
	// whose inherited min ISR, changed.
	TopicConfigs []*Topic
	// Each flag says that something of its kind may have changed. Configs is about the
	// brokers' settings, dynamic or stated in their files, and has every replica reconfigured.
	// Credentials includes delegation tokens.
	Brokers, Configs, Features, ACLs, Credentials, Quotas bool
	// Compared is set by Diff. No record was seen to remove what is missing.
	Compared bool
	// Overridden is set on a broker's first image if that Overrides the
	// metadata which the broker last acted on.
	Overridden bool
}

// PartitionChange is a partition that is new or changed.
type PartitionChange struct {
	Topic    *Topic // in the newer image
	Index    int32
	Old, New *Partition // Old is nil for a new partition
}

// Diff compares any two images, for one who got a snapshot in place of records.
func Diff(old, next *Image) *Delta {
	d := &Delta{
		Brokers:     differ(&old.brokers, &next.brokers),
		Configs:     differ(&old.configs, &next.configs),
		Features:    differ(&old.features, &next.features),
		ACLs:        !old.acls.equal(next.acls),
		Credentials: differ(&old.credentials, &next.credentials) || differ(&old.tokens, &next.tokens),
		Quotas:      !old.quotas.equal(next.quotas),
		Compared:    true,
	}
	for t := range old.Topics() {
		if next.TopicByID(t.ID) == nil {
			d.DeletedTopics = append(d.DeletedTopics, t)
		}
	}
	for t := range next.Topics() {
		d.compareTopic(old.TopicByID(t.ID), t)
	}
	d.inherit(old, next)
	return d
}

func differ[K cmp.Ordered, V any](a, b *btree.Map[K, V]) bool {
	keysA, valuesA := a.KeyValues()
	keysB, valuesB := b.KeyValues()
	return !slices.Equal(keysA, keysB) || !reflect.DeepEqual(valuesA, valuesB)
}

// compareTopic notes the differences between two states of a topic. Either may be nil.
func (d *Delta) compareTopic(old, next *Topic) {
	if old == next {
		return
	}
	if next == nil {
		d.DeletedTopics = append(d.DeletedTopics, old)
		return
	}
	if old != nil && !maps.Equal(old.Config, next.Config) {
		d.TopicConfigs = append(d.TopicConfigs, next)
	}
	added := next.count
	if old != nil {
		added = max(0, next.count-old.count)
	}
	d.Partitions = slices.Grow(d.Partitions, int(added))
	for c, chunk := range next.chunks {
		if old != nil && c < len(old.chunks) && &old.chunks[c][0] == &chunk[0] {
			continue // shared, so unchanged
		}
		for i, p := range chunk {
			index := int32(c*chunkSize + i)
			if was := old.Partition(index); was == nil || was != p && !was.Equal(p) {
				d.Partitions = append(d.Partitions, PartitionChange{next, index, was, p})
			}
		}
	}
}

// inherit notes a change in what the brokers' files state, and the topics that a
// new cluster-wide min ISR applies to.
func (d *Delta) inherit(old, next *Image) {
	d.Configs = d.Configs || d.Brokers && !sameFiles(old, next)
	if old.DefaultMinISR() == next.DefaultMinISR() {
		return
	}
	for t := range next.Topics() {
		if was := old.TopicByID(t.ID); was != nil && t.minISR == 0 && maps.Equal(was.Config, t.Config) {
			d.TopicConfigs = append(d.TopicConfigs, t)
		}
	}
}
