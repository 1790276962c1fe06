package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

// The values of AlterPartition's LeaderRecoveryState.
const (
	recovered  int8 = 0
	recovering int8 = 1
)

// alterPartition decides on leaders' proposals to shrink or expand their ISRs
// (KIP-497). It reads the request as version 3, the first with broker epochs
// (KIP-903).
func (d *decision) alterPartition(req *kmsg.AlterPartitionRequest) kmsg.Response {
	resp := kmsg.NewPtrAlterPartitionResponse()
	if _, err := d.registered(req.BrokerID, req.BrokerEpoch); err != nil {
		resp.ErrorCode = errcode.Of(err)
		return resp
	}
	for _, t := range req.Topics {
		topic := kmsg.AlterPartitionResponseTopic{TopidID: t.TopicID}
		for _, proposal := range t.Partitions {
			result := kmsg.AlterPartitionResponseTopicPartition{Partition: proposal.Partition}
			if p, err := d.alterISR(req.BrokerID, t.TopicID, proposal); err != nil {
				result.ErrorCode = err.Code
			} else {
				result.LeaderID, result.LeaderEpoch, result.PartitionEpoch = p.Leader, p.LeaderEpoch, p.PartitionEpoch
				if result.ISR = slices.Clone(p.ISR); p.Recovering {
					result.LeaderRecoveryState = recovering
				}
			}
			topic.Partitions = append(topic.Partitions, result)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (d *decision) alterISR(sender int32, topicID [16]byte, proposal kmsg.AlterPartitionRequestTopicPartition) (*metadata.Partition, *kerr.Error) {
	if d.image().TopicByID(topicID) == nil {
		return nil, kerr.UnknownTopicID
	}
	c := d.changePartition(metadata.PartitionID{TopicID: topicID, Index: proposal.Partition}, "its leader proposed a new ISR")
	if c == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	var isr []int32
	for _, member := range proposal.NewEpochISR {
		isr = append(isr, member.BrokerID)
	}
	if err := c.checkProposal(sender, proposal, isr); err != nil {
		return nil, err
	}
	c.moveToELR(without(c.ISR, isr...)...)
	c.disqualify(isr...)
	c.ISR, c.Recovering = isr, proposal.LeaderRecoveryState == recovering
	c.proposed = true
	d.reconcile(c)
	if c.Leader != sender {
		return nil, kerr.NewLeaderElected // the proposal completed a move away from the sender
	}
	return &c.Partition, nil
}

// checkProposal makes Kafka's checks in Kafka's order. The order matters: by
// the error, the leader judges whether its proposal may yet take effect.
func (c *partitionChange) checkProposal(sender int32, proposal kmsg.AlterPartitionRequestTopicPartition, isr []int32) *kerr.Error {
	_, repeats := repeated(isr)
	switch state := proposal.LeaderRecoveryState; {
	case proposal.LeaderEpoch > c.LeaderEpoch || proposal.PartitionEpoch > c.PartitionEpoch:
		return kerr.NotController // the sender has heard from a later controller
	case proposal.LeaderEpoch < c.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	case sender != c.Leader:
		return kerr.InvalidRequest
	case proposal.PartitionEpoch < c.PartitionEpoch:
		return kerr.InvalidUpdateVersion
	case repeats || !slices.Contains(isr, sender) || len(without(isr, c.Replicas...)) > 0:
		return kerr.InvalidRequest
	case state != recovered && (state != recovering || !c.Recovering || len(isr) > 1):
		return kerr.InvalidRequest
	}
	for _, member := range proposal.NewEpochISR {
		// A joiner must be the very process that fetched, not one that has
		// restarted since, perhaps empty. A member that restarts is removed,
		// which changes the partition epoch, so it needs no such proof.
		alreadyInISR := member.BrokerEpoch == -1 && slices.Contains(c.ISR, member.BrokerID)
		if !c.usable(member.BrokerID) || !alreadyInISR && c.image.Broker(member.BrokerID).Epoch != member.BrokerEpoch {
			return kerr.IneligibleReplica
		}
	}
	return nil
}
