package controller

import (
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (d *decision) alterAssignments(req *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	resp := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	resp.AllowReplicationFactorChange = req.Version < 1 || req.AllowReplicationFactorChange
	for _, t := range req.Topics {
		topic := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			result := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition}
			result.ErrorCode, result.ErrorMessage = outcome(d.reassign(t.Topic, p.Partition, p.Replicas, resp.AllowReplicationFactorChange))
			topic.Partitions = append(topic.Partitions, result)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// reassign starts a move, or cancels one if target is nil.
func (d *decision) reassign(topic string, index int32, target []int32, anyFactor bool) error {
	c, err := d.changeNamed(topic, index, "an operator asked for it")
	if err != nil {
		return err
	}
	delete(d.newTopics, c.id.TopicID) // The operator has taken over.
	if target == nil {
		return d.cancelMove(c)
	}
	if err := checkAssignment(c.image, target, c.Replicas); err != nil {
		return err
	}
	if factor := len(c.Target()); !anyFactor && len(target) != factor {
		return errcode.New(kerr.InvalidReplicationFactor, "The replication factor is changed from %d to %d", factor, len(target))
	}
	c.startMove(target)
	d.settle(c)
	return nil
}

// startMove assigns the union of the old and the new replicas, so that nothing
// is deleted until the new ones are in sync.
//
// A move that replaces another starts from the same original replicas. One that
// the first added and the second does not want goes at once, unless it is
// trusted: then it stays to the end, as both Adding and Removing.
func (c *change) startMove(target []int32) {
	original := without(c.Replicas, c.Adding...)
	c.drop(without(c.Adding, with(c.trusted(), target...)...)...)
	c.Removing = without(c.Replicas, target...)
	c.Replicas = slices.Concat(target, c.Removing)
	c.Adding = without(c.Replicas, original...)
}

// finishMove drops the old replicas if the target can do without them.
func (c *change) finishMove() bool {
	if !c.Moving() {
		return false
	}
	target := c.Target()
	awaited := within(c.Adding, target)
	if len(target) < len(c.Replicas)-len(c.Adding) {
		awaited = target // with fewer copies, all must be good
	}
	if len(without(awaited, c.ISR...)) > 0 || len(within(c.ISR, target)) < c.image.MinISRAt(c.topic, len(target)) {
		return false
	}
	c.drop(c.Removing...)
	c.Adding, c.Removing = nil, nil
	if c.old.Moving() {
		c.why = "its move is complete"
	}
	return true
}

func (d *decision) cancelMove(c *change) error {
	if !c.Moving() {
		return d.unlessResent(kerr.NoReassignmentInProgress)
	}
	needed := within(c.Adding, c.trusted())
	if len(needed) > 0 && len(without(slices.Concat(c.ISR, c.ELR), needed...)) == 0 {
		if !d.allowsUnclean(c) {
			return errcode.New(kerr.InvalidReplicaAssignment,
				"Unable to revert partition assignment for %s:%d because it would require an unclean leader election: only the new replicas (%s) are known to have every record.",
				c.topic.Name, c.id.Index, list(needed))
		}
		c.LastKnownELR = nil // so that every original replica is heard
		d.notePartition(c, event.PossibleLoss, slog.LevelError, metadata.NoBroker,
			"Partition %s may lose committed records: its move was cancelled while only the new replicas (%s) were known to have them all.", c.name(), list(needed))
	}
	c.drop(c.Adding...)
	c.Adding, c.Removing, c.why = nil, nil, "an operator cancelled its move"
	d.settle(c)
	return nil
}
