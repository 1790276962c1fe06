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
		for _, p := range inSteps(d, t.Partitions) {
			result := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition}
			result.ErrorCode, result.ErrorMessage = errcode.Fields(d.reassign(t.Topic, p.Partition, p.Replicas, resp.AllowReplicationFactorChange))
			topic.Partitions = append(topic.Partitions, result)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// reassign starts a reassignment (KIP-455), or cancels one if target is nil.
func (d *decision) reassign(topic string, index int32, target []int32, anyFactor bool) error {
	c, err := d.changeByName(topic, index, "an operator asked for it")
	if err != nil {
		return err
	}
	delete(d.newTopics, c.id.TopicID) // The operator has taken over.
	c.Automatic = false
	if target == nil {
		if c.Moving() {
			d.balancer.yield(c.id, hold{since: d.now, cancelled: true})
		}
		return d.cancelReassignment(c)
	}
	if err := checkAssignment(c.image, target, c.Replicas); err != nil {
		return err
	}
	if factor := len(c.Target()); !anyFactor && len(target) != factor {
		return errcode.New(kerr.InvalidReplicationFactor, "The replication factor is changed from %d to %d", factor, len(target))
	}
	d.balancer.yield(c.id, hold{since: d.now})
	c.startReassignment(target)
	d.reconcile(c)
	return nil
}

// startReassignment assigns the union of the old and the new replicas, so that nothing is
// deleted until the new ones are in sync.
//
// A reassignment that replaces another starts from the same original replicas. A
// replica that only the first one added is removed at once, unless it is trusted: then
// it stays to the end, in both Adding and Removing.
func (c *partitionChange) startReassignment(target []int32) {
	original := without(c.Replicas, c.Adding...)
	c.removeReplicas(without(c.Adding, with(c.trusted(), target...)...)...)
	c.Removing = without(c.Replicas, target...)
	c.Replicas = slices.Concat(target, c.Removing)
	c.Adding = without(c.Replicas, original...)
}

// completeReassignment drops the old replicas if the target can do without them.
func (c *partitionChange) completeReassignment() bool {
	if !c.Moving() {
		return false
	}
	target := c.Target()
	awaited := within(c.Adding, target)
	if len(target) < len(c.Replicas)-len(c.Adding) {
		awaited = target // with fewer copies, all must be good
	}
	if c.Automatic && len(within(c.Removing, c.ISR)) > 0 {
		awaited = target // Nobody asked for this move, so it gives up no good copy while another is behind.
	}
	if len(without(awaited, c.ISR...)) > 0 || len(within(c.ISR, target)) < c.image.MinISRAt(c.topic, len(target)) {
		return false
	}
	c.removeReplicas(c.Removing...)
	c.Adding, c.Removing = nil, nil
	if c.old.Moving() {
		c.why = "its move is complete"
	}
	return true
}

func (d *decision) cancelReassignment(c *partitionChange) error {
	if !c.Moving() {
		return d.unlessResent(kerr.NoReassignmentInProgress)
	}
	original, needed := without(c.Replicas, c.Adding...), within(c.Adding, c.trusted())
	complete := len(without(slices.Concat(c.ISR, c.ELR), needed...))
	if len(needed) > 0 && complete > 0 && complete < c.image.MinISRAt(c.topic, len(original)) {
		// Records were committed on the new replicas, so those stay until enough of the original ones have caught up.
		c.startReassignment(original)
		c.why = "an operator cancelled its move"
		d.reconcile(c)
		return nil
	}
	if len(needed) > 0 && complete == 0 {
		if !d.allowsUnclean(c) {
			return errcode.New(kerr.InvalidReplicaAssignment,
				"Unable to revert partition assignment for %s:%d because it would require an unclean leader election: only the new replicas (%s) are known to have every record.",
				c.topic.Name, c.id.Index, list(needed))
		}
		c.LastKnownELR = nil // so that every original replica is heard
		d.notePartition(c, event.PossibleLoss, slog.LevelError, metadata.NoBroker,
			"Partition %s may lose committed records: its move was cancelled while only the new replicas (%s) were known to have them all.", c.name(), list(needed))
	}
	c.removeReplicas(c.Adding...)
	c.Adding, c.Removing, c.why = nil, nil, "an operator cancelled its move"
	d.reconcile(c)
	return nil
}
