package ops

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Election is a kind of election, as ElectLeaders numbers them.
type Election int8

// The kinds of election.
const (
	Preferred Election = 0
	Unclean   Election = 1
)

// Elect asks for elections, and returns each partition's refusal, or nil for one
// that got its leader.
func (c *Client) Elect(ctx context.Context, kind Election, ids []PartitionID) (map[PartitionID]error, error) {
	outcomes := make(map[PartitionID]error)
	for chunk := range slices.Chunk(ids, partitionsPerRequest) {
		req := &kmsg.ElectLeadersRequest{ElectionType: int8(kind), TimeoutMillis: c.timeoutMillis()}
		for topic, numbers := range byTopic(chunk) {
			req.Topics = append(req.Topics, kmsg.ElectLeadersRequestTopic{Topic: topic, Partitions: numbers})
		}
		resp, err := req.RequestWith(ctx, c.Any)
		if err == nil {
			err = Refusal(resp.ErrorCode, nil)
		}
		if err != nil {
			return outcomes, err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				outcomes[PartitionID{t.Topic, p.Partition}] = Refusal(p.ErrorCode, p.ErrorMessage)
			}
		}
	}
	return outcomes, nil
}

// Needs reports whether an election of this kind would have work to do on p.
func (p *Partition) Needs(kind Election) bool {
	if kind == Unclean {
		return p.Leader < 0
	}
	return len(p.Replicas) > 0 && p.Leader != p.Replicas[0]
}

// Select returns the partitions that pass a test, in order.
func (l *Layout) Select(test func(*Partition) bool) (ids []PartitionID) {
	for _, t := range l.Topics {
		for _, p := range t.Partitions {
			if test(p) {
				ids = append(ids, p.PartitionID)
			}
		}
	}
	return ids
}
