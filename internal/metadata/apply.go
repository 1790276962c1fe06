package metadata

import (
	"cmp"
	"slices"

	"github.com/tidwall/btree"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Apply returns the image that the records lead to, and what they changed. A
// record about a topic or partition that does not exist changes nothing.
func (m *Image) Apply(records []Record) (*Image, *Delta) {
	next := *m
	b := builder{Image: &next, owned: map[[16]byte]*mutableTopic{}}
	fork(&next.features)
	fork(&next.brokers)
	fork(&next.topics)
	fork(&next.topicsByID)
	fork(&next.configs)
	next.acls.fork()
	next.aclsByPrincipal.fork()
	next.aclPatterns.fork()
	fork(&next.credentials)
	fork(&next.tokens)
	next.quotas.fork()
	fork(&next.history.deletions)
	fork(&next.history.deletedIDs)
	fork(&next.dotted)
	fork(&next.replicaCounts.replicas)
	fork(&next.replicaCounts.preferred)
	fork(&next.replicaCounts.successors)
	for _, r := range records {
		r.apply(&b)
	}
	next.replicaCounts.apply(b.counts)
	for _, id := range b.touched {
		b.delta.compareTopic(m.TopicByID(id), next.TopicByID(id))
	}
	b.delta.inherit(m, &next)
	return &next, &b.delta
}

// fork makes later writes to the tree copy the nodes that they touch.
func fork[K cmp.Ordered, V any](tree *btree.Map[K, V]) { *tree = *tree.Copy() }

// builder is an image that is still being written.
type builder struct {
	*Image
	delta   Delta
	counts  countChanges
	owned   map[[16]byte]*mutableTopic
	touched [][16]byte // the keys of owned, in order
}

// mutableTopic is a topic that the builder has copied, and so may write to.
type mutableTopic struct {
	*Topic
	ownedChunks []bool
}

// edit returns a writable copy of the topic, or nil if there is no such topic.
func (b *builder) edit(id [16]byte) *mutableTopic {
	if d, ok := b.owned[id]; ok {
		return d
	}
	old := b.TopicByID(id)
	if old == nil {
		return nil
	}
	t := *old
	t.chunks = slices.Clone(t.chunks)
	return b.own(&t)
}

func (b *builder) own(t *Topic) *mutableTopic {
	if _, ok := b.owned[t.ID]; !ok {
		b.touched = append(b.touched, t.ID)
	}
	d := &mutableTopic{Topic: t, ownedChunks: make([]bool, len(t.chunks))}
	b.owned[t.ID] = d
	b.topics.Set(t.Name, t)
	b.topicsByID.Set(string(t.ID[:]), t)
	return d
}

func (d *mutableTopic) set(index int32, p *Partition) {
	chunk := int(index / chunkSize)
	if chunk == len(d.chunks) {
		// A topic that has filled one chunk is likely to fill the next.
		d.chunks, d.ownedChunks = append(d.chunks, make([]*Partition, 0, min(chunk, 1)*chunkSize)), append(d.ownedChunks, true)
	} else if !d.ownedChunks[chunk] {
		d.chunks[chunk], d.ownedChunks[chunk] = slices.Clone(d.chunks[chunk]), true
	}
	if index == d.count {
		d.chunks[chunk] = append(d.chunks[chunk], p)
		d.count++
	} else {
		d.chunks[chunk][index%chunkSize] = p
	}
}

func (r *ClusterRecord) apply(b *builder)     { b.ClusterID = r.ID }
func (r *ProducerIDsRecord) apply(b *builder) { b.NextProducerID = r.Next }

func (r *FeatureRecord) apply(b *builder) {
	store(&b.features, r.Name, r.Level, r.Level != 0)
	b.FeaturesEpoch = max(b.FeaturesEpoch, r.Epoch)
	b.delta.Features = true
}

func (r *BrokerRecord) apply(b *builder) {
	b.brokers.Set(r.ID, &r.Broker)
	b.delta.Brokers = true
}

func (r *RemoveBrokerRecord) apply(b *builder) {
	b.brokers.Delete(r.ID)
	b.delta.Brokers = true
}

func (r *TopicRecord) apply(b *builder) {
	if b.Topic(r.Name) == nil && b.TopicByID(r.ID) == nil {
		b.own(&Topic{Name: r.Name, ID: r.ID})
		store(&b.dotted, undotted(r.Name), r.Name, undotted(r.Name) != r.Name)
	}
}

func (r *RemoveTopicRecord) apply(b *builder) {
	t := b.edit(r.ID)
	if t == nil {
		return
	}
	for _, p := range t.Partitions() {
		b.counts.add(p.Replicas, -1)
	}
	b.topics.Delete(t.Name)
	b.dotted.Delete(undotted(t.Name))
	b.topicsByID.Delete(string(r.ID[:]))
	b.owned[r.ID] = nil
}

func (r *PartitionRecord) apply(b *builder) {
	t := b.edit(r.TopicID)
	if t == nil || r.Index < 0 || r.Index > t.count {
		return
	}
	if old := t.Partition(r.Index); old == nil {
		b.counts.add(r.Replicas, 1)
	} else if !slices.Equal(old.Replicas, r.Replicas) {
		b.counts.add(old.Replicas, -1)
		b.counts.add(r.Replicas, 1)
	}
	t.set(r.Index, &r.Partition)
}

func (r *ConfigRecord) apply(b *builder) {
	if r.Resource.Type == kmsg.ConfigResourceTypeTopic {
		if t := b.Topic(r.Resource.Name); t != nil {
			d := b.edit(t.ID)
			d.Config, d.minISR = r.Config, MinISRIn(r.Config)
		}
		return
	}
	store(&b.configs, r.Resource.key(), r, len(r.Config) > 0)
	if r.Resource.Type != kmsg.ConfigResourceTypeBroker {
		return
	}
	if r.Resource == ClusterResource() {
		b.defaultMinISR = MinISRIn(r.Config)
	}
	b.delta.Configs = true
}

func (r *CredentialRecord) apply(b *builder) {
	store(&b.credentials, credentialKey(r.User, r.Mechanism), &r.Credential, !r.Removed)
	b.delta.Credentials = true
}

func (r *QuotaRecord) apply(b *builder) {
	b.quotas.store(newQuota(r.Entity, r.Limits), len(r.Limits) > 0)
	b.delta.Quotas = true
}

func store[V any](tree *btree.Map[string, V], key string, value V, keep bool) {
	if keep {
		tree.Set(key, value)
	} else {
		tree.Delete(key)
	}
}
