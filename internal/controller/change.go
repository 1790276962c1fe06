package controller

import (
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// change is a partition's next state in the making. Every change to a partition
// goes through settle, which restores these rules:
//
//   - The ISR holds only usable replicas, and the leader if there is one.
//   - Members of the ISR and the ELR have every committed record.
//   - At min ISR the high watermark can move, so the ELR and the last known ELR
//     are empty. Below it, it stands still and they stay true.
//   - Only their members are awaited in Missing.
type change struct {
	metadata.Partition
	id    metadata.PartitionID
	image *metadata.Image
	topic *metadata.Topic
	old   *metadata.Partition

	// why completes sentences such as "Broker 2 left the ISR of orders-3: ...".
	why string
	// proposed is set if the leader asked for the new ISR. It knows why, and
	// explains the change itself.
	proposed bool
	// preferred and forceUnclean ask for those elections.
	preferred, forceUnclean bool
	// raiseLeaderEpoch does so even if the leader stays.
	raiseLeaderEpoch bool
}

func newChange(image *metadata.Image, t *metadata.Topic, index int32, why string) *change {
	p := t.Partition(index)
	return &change{Partition: *p, id: metadata.PartitionID{TopicID: t.ID, Index: index}, image: image, topic: t, old: p, why: why}
}

// changeOf starts a change to a partition, or returns nil if it does not exist.
func (d *decision) changeOf(id metadata.PartitionID, why string) *change {
	image := d.image()
	if image.Partition(id) == nil {
		return nil
	}
	return newChange(image, image.TopicByID(id.TopicID), id.Index, why)
}

func (c *change) usable(id int32) bool {
	return c.image.Broker(id).Active() && !slices.Contains(c.Offline, id)
}

// eligibleIn returns the members of the ELR whose logs are at hand.
func eligibleIn(p *metadata.Partition) []int32 { return without(p.ELR, missingBrokers(p)...) }

// trusted returns the replicas that have every committed record, or had before they crashed.
func (c *change) trusted() []int32 { return slices.Concat(c.ISR, c.ELR, c.LastKnownELR) }

// retire takes replicas whose logs are intact out of the ISR.
func (c *change) retire(ids ...int32) {
	c.ELR = with(c.ELR, within(c.ISR, ids)...)
	c.ISR = without(c.ISR, ids...)
}

// doubt withdraws the trust in a replica that may have lost its latest records.
func (c *change) doubt(id int32) {
	if slices.Contains(c.trusted(), id) {
		c.forget(id)
		c.LastKnownELR = with(c.LastKnownELR, id)
	}
}

// forget withdraws all trust in replicas.
func (c *change) forget(ids ...int32) {
	c.ISR, c.ELR, c.LastKnownELR = without(c.ISR, ids...), without(c.ELR, ids...), without(c.LastKnownELR, ids...)
}

// drop removes replicas from the assignment.
func (c *change) drop(ids ...int32) {
	c.forget(ids...)
	c.Replicas, c.Offline = without(c.Replicas, ids...), without(c.Offline, ids...)
}

// settle completes a change: it elects a leader if one is needed, finishes a
// move that is done, and writes and explains the outcome if there is any.
func (d *decision) settle(c *change) {
	c.retire(without(c.ISR, only(c.ISR, c.usable)...)...)
	c.reviewMissing()
	if len(c.trusted()) == 0 {
		// With nobody left to go by, the best log could be anywhere.
		c.LastKnownELR = c.Replicas
	}
	c.finishMove()
	b := d.ballot(c)
	leader, basis := elect(b)
	c.install(leader, basis)
	if c.finishMove() { // the winner may be all that the move was waiting for
		c.Leader, _ = elect(d.ballot(c))
	}
	if len(c.ISR) >= c.image.MinISR(c.topic, &c.Partition) {
		c.ELR, c.LastKnownELR = nil, nil
	}
	c.reviewMissing()

	lossy := basis == bestLog || basis == unclean
	if c.raiseLeaderEpoch || lossy || c.Leader != c.old.Leader || len(without(c.old.Replicas, c.Replicas...)) > 0 {
		c.LeaderEpoch++
	}
	if lossy {
		c.LossEpoch = c.LeaderEpoch
	}
	// By proposing the ISR as it is, a leader voids its earlier proposals.
	if !c.proposed && c.Equal(c.old) {
		return
	}
	c.PartitionEpoch++
	d.write(&metadata.PartitionRecord{PartitionID: c.id, Partition: c.Partition})
	delete(d.recoveries, c.id)
	d.explain(c, basis, b.logs)
}

func (d *decision) ballot(c *change) ballot {
	b := ballot{Partition: &c.Partition, usable: c.usable, preferred: c.preferred}
	if len(c.ISR) == 0 {
		b.logs, b.patient = d.reportsFor(c)
		b.unclean, b.forced = c.forceUnclean || d.allowsUnclean(c), c.forceUnclean
	}
	return b
}

func (c *change) install(leader int32, basis basis) {
	c.Leader = leader
	if basis == noWinner || basis == inSync {
		return
	}
	if basis == unclean {
		// History now follows the winner, whatever the others hold.
		c.ELR, c.LastKnownELR = nil, nil
	}
	c.forget(leader)
	c.ISR = []int32{leader}
	// A lone replica has no ISR to grow, and is spared the round trip.
	c.Recovering = c.Recovering || basis != eligible && len(c.Replicas) > 1
}

// settleAll settles the partitions that match, or all of them if match is nil.
func (d *decision) settleAll(why string, match func(*metadata.Partition) bool) {
	d.changeAll(why, match, func(*change) {})
}

// changeAll edits and settles the partitions that match.
func (d *decision) changeAll(why string, match func(*metadata.Partition) bool, edit func(*change)) {
	image := d.image()
	for t := range image.Topics() {
		for index, p := range t.Partitions() {
			if match == nil || match(p) {
				c := newChange(image, t, index, why)
				edit(c)
				d.settle(c)
			}
		}
	}
}

// holds matches the partitions that have a replica on the broker.
func holds(broker int32) func(*metadata.Partition) bool {
	return func(p *metadata.Partition) bool { return slices.Contains(p.Replicas, broker) }
}

func leaderless(p *metadata.Partition) bool { return p.Leader == metadata.NoBroker }
