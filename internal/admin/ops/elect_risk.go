package ops

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
)

// ElectionRisk is what is known of the records that an unclean election may drop.
type ElectionRisk struct {
	cluster.PartitionID
	// Complete are the brokers that had every committed record when they stopped.
	Complete cluster.IDs `json:"complete"`
	// Candidates are the replicas on running brokers, and Ends where their logs
	// end. Only Tidemark tells that of a partition with no leader.
	Candidates cluster.IDs     `json:"candidates"`
	Ends       map[int32]int64 `json:"ends"`
	// Consumed is the highest offset that Group, or any other, has committed. It
	// proves that the log was at least that long.
	Consumed int64  `json:"consumed"`
	Group    string `json:"group,omitempty"`
}

// ElectionRisks gathers what can be known before unclean elections. Only
// Tidemark reports replicas; for Kafka that list is empty.
func (c *Client) ElectionRisks(ctx context.Context, view *cluster.View, replicas []*cluster.PartitionHealth, ids []cluster.PartitionID) ([]ElectionRisk, error) {
	if err := c.LoadEligible(ctx, view, view.TopicsWhere((*cluster.Topic).Leaderless)); err != nil {
		return nil, err
	}
	risks := make([]ElectionRisk, len(ids))
	byID := make(map[cluster.PartitionID]*ElectionRisk)
	for i, id := range ids {
		p := view.Partition(id)
		complete := slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.ISR, p.ELR, p.LastKnownELR))))
		risks[i] = ElectionRisk{PartitionID: id, Complete: complete, Candidates: view.Live(p.Replicas), Ends: make(map[int32]int64)}
		byID[id] = &risks[i]
	}
	for _, p := range replicas {
		for _, r := range p.Replicas {
			if risk := byID[p.PartitionID]; risk != nil && r.Offset >= 0 {
				risk.Ends[r.Broker] = r.Offset
			}
		}
	}
	c.loadConsumed(ctx, byID)
	return risks, ctx.Err()
}

// loadConsumed ignores failures: the coordinators may be among the brokers that are down.
func (c *Client) loadConsumed(ctx context.Context, risks map[cluster.PartitionID]*ElectionRisk) {
	ctx, cancel := context.WithTimeout(ctx, ReachTimeout)
	defer cancel()
	groups, _ := c.GroupNames(ctx)
	for group, fetched := range c.Admin.FetchManyOffsets(ctx, groups...) {
		fetched.Fetched.Each(func(o kadm.OffsetResponse) {
			if r := risks[partitionID(o.Topic, o.Partition)]; r != nil && o.At > r.Consumed {
				r.Consumed, r.Group = o.At, group
			}
		})
	}
}
