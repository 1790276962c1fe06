package ops

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

// ElectionRisk is what is known of the records that an unclean election may drop.
type ElectionRisk struct {
	PartitionID
	// Complete are the brokers that had every committed record when they stopped.
	Complete IDs `json:"complete"`
	// Candidates are the replicas on running brokers, and Ends where their logs
	// end. Only Tidemark tells that of a partition with no leader.
	Candidates IDs             `json:"candidates"`
	Ends       map[int32]int64 `json:"ends"`
	// Consumed is the highest offset that Group, or any other, has committed. It
	// proves that the log was at least that long.
	Consumed int64  `json:"consumed"`
	Group    string `json:"group,omitempty"`
}

// ElectionRisks gathers what can be known before unclean elections. The survey may be nil.
func (c *Client) ElectionRisks(ctx context.Context, l *Layout, survey *Survey, ids []PartitionID) ([]ElectionRisk, error) {
	if err := c.LoadEligible(ctx, l, l.leaderless()); err != nil {
		return nil, err
	}
	risks := make([]ElectionRisk, len(ids))
	byID := make(map[PartitionID]*ElectionRisk)
	for i, id := range ids {
		p := l.Partitions[id]
		complete := slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.ISR, p.ELR, p.LastKnownELR))))
		live := slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return !l.Live(id) })
		risks[i] = ElectionRisk{PartitionID: id, Complete: complete, Candidates: live, Ends: make(map[int32]int64)}
		byID[id] = &risks[i]
	}
	// The cluster is in a bad way, so each source of evidence may be silent.
	if survey != nil {
		survey.loadEnds(ctx, byID)
	}
	c.loadConsumed(ctx, byID)
	return risks, ctx.Err()
}

func (s *Survey) loadEnds(ctx context.Context, risks map[PartitionID]*ElectionRisk) {
	partitions := slices.DeleteFunc(s.Health(), func(p *PartitionHealth) bool { return risks[p.PartitionID] == nil })
	s.LoadReplicas(ctx, partitions)
	for _, p := range partitions {
		for _, r := range p.Replicas {
			if r.Offset >= 0 {
				risks[p.PartitionID].Ends[r.Broker] = r.Offset
			}
		}
	}
}

func (c *Client) loadConsumed(ctx context.Context, risks map[PartitionID]*ElectionRisk) {
	ctx, cancel := context.WithTimeout(ctx, ReachTimeout)
	defer cancel()
	groups, _ := c.GroupNames(ctx)
	for group, fetched := range c.Admin.FetchManyOffsets(ctx, groups...) {
		fetched.Fetched.Each(func(o kadm.OffsetResponse) {
			if r := risks[PartitionID{Topic: o.Topic, Partition: o.Partition}]; r != nil && o.At > r.Consumed {
				r.Consumed, r.Group = o.At, group
			}
		})
	}
}
