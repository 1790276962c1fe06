package controller

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/config"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// DefaultFactor returns the copies of a topic for which nobody states a factor:
// three, or one for each broker that takes replicas. Brokers that are down count,
// so that an outage does not leave a weak topic behind.
func DefaultFactor(image *metadata.Image) int {
	brokers := 0
	for b := range image.Brokers() {
		if !cordoned(image, b) {
			brokers++
		}
	}
	return max(1, min(brokers, metadata.SafeFactor))
}

// defaultFactor takes default.replication.factor from the controller's file, or
// else the highest that a broker asks for.
func (d *decision) defaultFactor() int {
	if d.config.States(metadata.DefaultFactorKey) {
		return int(d.config.Topics.ReplicationFactor)
	}
	unstated, factor := DefaultFactor(d.image()), 1
	for b := range d.image().Brokers() {
		stated, _ := strconv.Atoi(b.Stated[metadata.DefaultFactorKey]) // 0 if left out
		factor = max(factor, cmp.Or(stated, unstated))
	}
	return factor
}

// checkAddReplicas refuses config.AddReplicasKey on a topic where it would do nothing,
// and at level 1, where a release that does not know the key may read it.
func checkAddReplicas(image *metadata.Image, topic string, settings map[string]string) error {
	_, marked := settings[config.AddReplicasKey]
	if marked && (image.Level() < metadata.Level2 || !(&metadata.Topic{Name: topic}).Internal() && topic != metadata.SchemasTopic) {
		return errcode.New(kerr.InvalidConfig,
			"%s is only for internal topics, from cluster level 2 on. To add copies, use: tidemark topics --alter --replication-factor", config.AddReplicasKey)
	}
	return nil
}

// growInternalTopics adds replicas to the cluster's own topics that were created with
// fewer than three brokers. They are marked with config.AddReplicasKey, so a new
// controller carries on where the last one stopped.
func (d *decision) growInternalTopics() {
	for _, name := range []string{"__consumer_offsets", "__transaction_state", "__share_group_state", metadata.SchemasTopic} {
		t := d.image().Topic(name)
		if t == nil || !strings.EqualFold(strings.TrimSpace(t.Config[config.AddReplicasKey]), "true") {
			continue
		}
		if d.growTo(t, metadata.SafeFactor) {
			settings := maps.Clone(t.Config)
			delete(settings, config.AddReplicasKey)
			d.setConfig(metadata.TopicResource(name), settings)
			d.noteTopic(name, "has gained its %d copies.", metadata.SafeFactor)
		}
	}
}

// growthPeriod is how long a new topic follows the default factor as brokers join.
// Those of a new cluster register moments apart, and clients do not wait for all.
const growthPeriod = 5 * time.Minute

// newTopic is a topic that got the default factor while that was below three.
// Only the controller that created it knows, so a failover ends its growth.
type newTopic struct {
	factor int
	until  time.Time
}

func (d *decision) growNewTopics() {
	maps.DeleteFunc(d.newTopics, func(id [16]byte, t newTopic) bool { return d.now.After(t.until) || d.image().TopicByID(id) == nil })
	factor := min(d.defaultFactor(), metadata.SafeFactor)
	var few [][16]byte
	for id, t := range d.newTopics {
		if t.factor < factor {
			few = append(few, id)
		}
	}
	slices.SortFunc(few, func(a, b [16]byte) int { return bytes.Compare(a[:], b[:]) })
	for _, id := range few {
		if d.growTo(d.image().TopicByID(id), factor) {
			d.newTopics[id] = newTopic{factor, d.newTopics[id].until}
		}
	}
}

// growTo adds replicas to a topic, and reports whether it already has all of them.
func (d *decision) growTo(t *metadata.Topic, factor int) bool {
	done := true
	for index, p := range t.Partitions() {
		done = done && !p.Moving() && len(p.Replicas) >= factor
		if !p.Moving() && !leaderless(p) {
			d.addReplicas(metadata.PartitionID{TopicID: t.ID, Index: index}, p, factor)
		}
	}
	return done
}

// addReplicas starts a reassignment towards the factor, if a broker can take a replica.
func (d *decision) addReplicas(id metadata.PartitionID, p *metadata.Partition, factor int) {
	target := slices.Clone(p.Replicas)
	for len(target) < factor {
		b := nextReplicaBroker(d.image(), target)
		if b == nil {
			break
		}
		target = append(target, b.ID)
	}
	if len(target) > len(p.Replicas) {
		c := d.changePartition(id, "its topic was created with few copies, and brokers have joined")
		c.startReassignment(target)
		d.reconcile(c)
	}
}

// nextReplicaBroker returns the live broker that is best for one more copy, or nil: one
// in another rack than the holders, and then the one with the fewest replicas.
func nextReplicaBroker(image *metadata.Image, holders []int32) *metadata.Broker {
	inRack := func(b *metadata.Broker) int {
		return len(only(holders, func(id int32) bool { h := image.Broker(id); return h != nil && h.Rack == b.Rack }))
	}
	var best *metadata.Broker
	for b := range image.Brokers() {
		if !b.Active() || slices.Contains(holders, b.ID) || cordoned(image, b) {
			continue
		}
		if best == nil || cmp.Or(inRack(b)-inRack(best), image.NumReplicas(b.ID)-image.NumReplicas(best.ID)) < 0 {
			best = b
		}
	}
	return best
}
