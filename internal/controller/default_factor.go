package controller

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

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

// checkAddReplicas refuses the mark of growInternalTopics where it would do nothing,
// and at level 1, where a release that does not know the key may read it.
func checkAddReplicas(image *metadata.Image, topic string, settings map[string]string) error {
	_, marked := settings[config.AddReplicasKey]
	if marked && (image.Level() < metadata.Level2 || !(&metadata.Topic{Name: topic}).Internal()) {
		return errcode.New(kerr.InvalidConfig,
			"%s is only for internal topics, from cluster level 2 on. To add copies, use: tidemark topics --alter --replication-factor", config.AddReplicasKey)
	}
	return nil
}

// growInternalTopics gives further copies to the coordinators' topics that were
// created while brokers were few. It goes by their mark alone, so a new controller
// carries on where the last one stopped.
func (d *decision) growInternalTopics() {
	for _, name := range []string{"__consumer_offsets", "__transaction_state"} {
		t := d.image().Topic(name)
		if t == nil || !strings.EqualFold(strings.TrimSpace(t.Config[config.AddReplicasKey]), "true") {
			continue
		}
		done := true
		for index, p := range t.Partitions() {
			done = done && !p.Moving() && len(p.Replicas) >= metadata.SafeFactor
			if !p.Moving() && !leaderless(p) {
				d.addReplicas(metadata.PartitionID{TopicID: t.ID, Index: index}, p)
			}
		}
		if done {
			settings := maps.Clone(t.Config)
			delete(settings, config.AddReplicasKey)
			d.setConfig(metadata.TopicResource(name), settings)
			d.noteTopic(name, "has gained its %d copies.", metadata.SafeFactor)
		}
	}
}

// addReplicas starts a move towards three copies, if there is a broker to take one.
func (d *decision) addReplicas(id metadata.PartitionID, p *metadata.Partition) {
	target := slices.Clone(p.Replicas)
	for len(target) < metadata.SafeFactor {
		b := nextHolder(d.image(), target)
		if b == nil {
			break
		}
		target = append(target, b.ID)
	}
	if len(target) > len(p.Replicas) {
		c := d.changeOf(id, "its topic was created with few copies, and brokers have joined")
		c.startMove(target)
		d.settle(c)
	}
}

// nextHolder returns the live broker that is best for one more copy, or nil: one
// in another rack than the holders, and then the one with the fewest replicas.
func nextHolder(image *metadata.Image, holders []int32) *metadata.Broker {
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
