package controller

import (
	"slices"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// partitionChange builds a partition's next state, like Kafka's
// PartitionChangeBuilder, with the eligible leader replicas (ELR) of KIP-966.
// Every change goes through reconcile, which restores these rules:
//
//   - The ISR holds only usable replicas, and the leader if there is one.
//   - Members of the ISR and the ELR have every committed record.
//   - At min ISR the high watermark can move, so the ELR and the last known ELR
//     are empty. Below min ISR it is frozen, so their members stay complete.
//   - Missing lists only members of the ELR and the last known ELR.
type partitionChange struct {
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
	// raiseLeaderEpoch bumps the leader epoch even if the leader stays.
	raiseLeaderEpoch bool
}

func newPartitionChange(image *metadata.Image, t *metadata.Topic, index int32, why string) *partitionChange {
	p := t.Partition(index)
	return &partitionChange{Partition: *p, id: metadata.PartitionID{TopicID: t.ID, Index: index}, image: image, topic: t, old: p, why: why}
}

// changePartition starts a change to a partition, or returns nil if it does not exist.
func (d *decision) changePartition(id metadata.PartitionID, why string) *partitionChange {
	image := d.image()
	if image.Partition(id) == nil {
		return nil
	}
	return newPartitionChange(image, image.TopicByID(id.TopicID), id.Index, why)
}

func (c *partitionChange) usable(id int32) bool {
	return c.image.Broker(id).Active() && !slices.Contains(c.Offline, id)
}

// electableELR returns the members of the ELR whose log directories are not missing.
func electableELR(p *metadata.Partition) []int32 { return without(p.ELR, missingBrokers(p)...) }

// trusted returns the replicas that have every committed record, or had before they crashed.
func (c *partitionChange) trusted() []int32 { return slices.Concat(c.ISR, c.ELR, c.LastKnownELR) }

// moveToELR takes replicas whose logs are intact out of the ISR.
func (c *partitionChange) moveToELR(ids ...int32) {
	c.ELR = with(c.ELR, within(c.ISR, ids)...)
	c.ISR = without(c.ISR, ids...)
}

// moveToLastKnownELR demotes a replica that may have lost its latest records, if it was trusted.
func (c *partitionChange) moveToLastKnownELR(id int32) {
	if slices.Contains(c.trusted(), id) {
		c.disqualify(id)
		c.LastKnownELR = with(c.LastKnownELR, id)
	}
}

// disqualify removes replicas from the ISR, the ELR and the last known ELR.
func (c *partitionChange) disqualify(ids ...int32) {
	c.ISR, c.ELR, c.LastKnownELR = without(c.ISR, ids...), without(c.ELR, ids...), without(c.LastKnownELR, ids...)
}

// removeReplicas removes replicas from the assignment.
func (c *partitionChange) removeReplicas(ids ...int32) {
	c.disqualify(ids...)
	c.Replicas, c.Offline = without(c.Replicas, ids...), without(c.Offline, ids...)
}

// reconcile completes a change: it shrinks the ISR to usable replicas, elects a leader if
// one is needed, completes a reassignment that is done, and writes and explains the
// outcome if there is any.
func (d *decision) reconcile(c *partitionChange) {
	c.moveToELR(without(c.ISR, only(c.ISR, c.usable)...)...)
	c.reviewMissing()
	if len(c.trusted()) == 0 {
		// No replica is known to be complete, so any may have the best log.
		c.LastKnownELR = c.Replicas
	}
	c.completeReassignment()
	election := d.newElection(c)
	leader, basis := chooseLeader(election)
	c.setLeader(leader, basis)
	if c.completeReassignment() { // the winner may be all that the reassignment was waiting for
		c.Leader, _ = chooseLeader(d.newElection(c))
	}
	if len(c.ISR) >= c.image.MinISR(c.topic, &c.Partition) {
		c.ELR, c.LastKnownELR = nil, nil
	}
	c.reviewMissing()
	c.Automatic = c.Automatic && c.Moving()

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
	d.explain(c, basis, election.logs)
}

func (c *partitionChange) setLeader(leader int32, basis basis) {
	c.Leader = leader
	if basis == noLeader || basis == inSync {
		return
	}
	if basis == unclean {
		// The other replicas must now truncate to the new leader's log.
		c.ELR, c.LastKnownELR = nil, nil
	}
	c.disqualify(leader)
	c.ISR = []int32{leader}
	// A single replica has no ISR to grow, so it need not report its recovery (KIP-704).
	c.Recovering = c.Recovering || basis != eligible && len(c.Replicas) > 1
}

// reconcileAll reconciles the partitions that match, or all of them if match is nil.
func (d *decision) reconcileAll(why string, match func(*metadata.Partition) bool) {
	d.changeAll(why, match, func(*partitionChange) {})
}

// changeAll edits and reconciles the partitions that match.
func (d *decision) changeAll(why string, match func(*metadata.Partition) bool, edit func(*partitionChange)) {
	image := d.image()
	for t := range image.Topics() {
		for index, p := range t.Partitions() {
			if match == nil || match(p) {
				c := newPartitionChange(image, t, index, why)
				edit(c)
				d.reconcile(c)
			}
		}
	}
}

// hasReplicaOn matches the partitions that have a replica on the broker.
func hasReplicaOn(broker int32) func(*metadata.Partition) bool {
	return func(p *metadata.Partition) bool { return slices.Contains(p.Replicas, broker) }
}

func leaderless(p *metadata.Partition) bool { return p.Leader == metadata.NoBroker }
