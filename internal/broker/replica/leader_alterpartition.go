package replica

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/wait"
	"github.com/tidemark-log/tidemark/internal/broker/replica/isr"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

const (
	controllerTimeout = 10 * time.Second
	controllerRetry   = 100 * time.Millisecond
	maxProposals      = 5000 // in one request
)

// proposal is a change of ISR on its way to the controller.
type proposal struct {
	*isr.Proposal
	leader      *leader
	leaderEpoch int32
}

// sendProposals sends one AlterPartition request at a time. Proposals that come up
// meanwhile share the next, so a broker's return costs a few commits, not thousands.
func (m *Manager) sendProposals(ctx context.Context) {
	var again []proposal
	for {
		if len(again) > 0 && wait.Sleep(ctx, controllerRetry) != nil || len(again) == 0 && !m.proposals.filled.wait(ctx, 0) {
			return
		}
		due := slices.DeleteFunc(m.proposals.takeAll(again), proposal.settled)
		again = nil
		for part := range slices.Chunk(due, maxProposals) {
			codes := m.alterPartitions(ctx, part)
			for _, sent := range part {
				code, ok := codes[sent.leader.id]
				if !ok {
					code = kerr.RequestTimedOut.Code
				}
				if sent.Proposal = sent.answered(code); sent.Proposal != nil {
					again = append(again, sent)
				}
			}
		}
	}
}

func (pr proposal) settled() bool {
	pr.leader.mu.Lock()
	defer pr.leader.mu.Unlock()
	return pr.leader.isr == nil || pr.leader.isr.Pending() != pr.Proposal
}

// answered takes in the controller's error code, and returns what to send next, or nil.
func (pr proposal) answered(code int16) *isr.Proposal {
	pr.leader.mu.Lock()
	defer pr.leader.mu.Unlock()
	if pr.leader.isr == nil {
		return nil
	}
	return pr.leader.isr.Answered(pr.Proposal, code)
}

// alterPartitions returns the controller's code for each partition that it answered.
func (m *Manager) alterPartitions(ctx context.Context, proposals []proposal) map[metadata.PartitionID]int16 {
	req := kmsg.NewPtrAlterPartitionRequest()
	req.Version, req.BrokerID, req.BrokerEpoch = 3, m.id, m.controller.Epoch()
	topics := map[[16]byte]int{}
	for _, pr := range proposals {
		i, ok := topics[pr.leader.id.TopicID]
		if !ok {
			i, req.Topics = len(req.Topics), append(req.Topics, kmsg.AlterPartitionRequestTopic{TopicID: pr.leader.id.TopicID})
			topics[pr.leader.id.TopicID] = i
		}
		change := kmsg.AlterPartitionRequestTopicPartition{Partition: pr.leader.id.Index, LeaderEpoch: pr.leaderEpoch, PartitionEpoch: pr.PartitionEpoch}
		for _, member := range pr.ISR {
			change.NewEpochISR = append(change.NewEpochISR,
				kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: member.ID, BrokerEpoch: member.BrokerEpoch})
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, change)
	}

	ctx, cancel := context.WithTimeout(ctx, controllerTimeout)
	defer cancel()
	reply, err := m.controller.Do(ctx, req)
	resp, ok := reply.(*kmsg.AlterPartitionResponse)
	if err != nil || !ok || resp.ErrorCode != 0 {
		return nil
	}
	codes := make(map[metadata.PartitionID]int16, len(proposals))
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			codes[metadata.PartitionID{TopicID: t.TopidID, Index: p.Partition}] = p.ErrorCode
		}
	}
	return codes
}

// logISRChanges logs why the pending proposal was made, if metadata shows that
// it took effect. Only the leader knows the reasons.
func (l *leader) logISRChanges(next isr.Assignment) {
	pending := l.isr.Pending()
	if pending == nil || next.PartitionEpoch <= pending.PartitionEpoch {
		return
	}
	for _, c := range pending.Changes {
		if slices.Contains(next.ISR, c.ID) != c.Joins {
			continue
		}
		if c.Joins {
			l.logEventFor(c.ID, slog.LevelInfo, event.ISRExpand, "Broker %d joined the ISR of %s: %s.", c.ID, l, c.Reason)
		} else {
			l.logEventFor(c.ID, slog.LevelWarn, event.ISRShrink, "Broker %d left the ISR of %s: %s.", c.ID, l, c.Reason)
		}
	}
}
