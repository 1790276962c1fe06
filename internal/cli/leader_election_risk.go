package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-log/tidemark/internal/ops"
)

// electionRisk is what is known of the records that an unclean election may drop.
type electionRisk struct {
	ops.PartitionID
	// Complete are the brokers that had every committed record when they stopped.
	Complete ops.IDs `json:"complete"`
	// Candidates are the replicas on running brokers, and Ends where their logs
	// end. Only Tidemark tells that of a partition with no leader.
	Candidates ops.IDs         `json:"candidates"`
	Ends       map[int32]int64 `json:"ends"`
	// Consumed is the highest offset that Group, or any other, has committed. It
	// proves that the log was at least that long.
	Consumed int64  `json:"consumed"`
	Group    string `json:"group,omitempty"`
}

func (e *electionTool) assess(ctx context.Context, cl *cluster, l *ops.Layout, ids []ops.PartitionID) ([]electionRisk, error) {
	topics := slices.DeleteFunc(slices.Clone(l.Topics), func(t *ops.Topic) bool {
		return !slices.ContainsFunc(t.Partitions, func(p *ops.Partition) bool { return p.Needs(ops.Unclean) })
	})
	if err := cl.ops.LoadEligible(ctx, l, topics); err != nil {
		return nil, err
	}
	risks := make([]electionRisk, len(ids))
	byID := make(map[ops.PartitionID]*electionRisk)
	for i, id := range ids {
		p := l.Partitions[id]
		complete := slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.ISR, p.ELR, p.LastKnownELR))))
		live := slices.DeleteFunc(slices.Clone(p.Replicas), func(id int32) bool { return !l.Live(id) })
		risks[i] = electionRisk{PartitionID: id, Complete: complete, Candidates: live, Ends: make(map[int32]int64)}
		byID[id] = &risks[i]
	}
	// The cluster is in a bad way, so each source of evidence may be silent.
	e.loadEnds(ctx, byID)
	loadConsumed(ctx, cl, byID)
	return risks, ctx.Err()
}

func (e *electionTool) loadEnds(ctx context.Context, risks map[ops.PartitionID]*electionRisk) {
	survey, err := e.conn.survey(ctx)
	if err != nil {
		return
	}
	partitions := slices.DeleteFunc(survey.Health(), func(p *ops.PartitionHealth) bool { return risks[p.PartitionID] == nil })
	survey.LoadReplicas(ctx, partitions)
	for _, p := range partitions {
		for _, r := range p.Replicas {
			if r.Offset >= 0 {
				risks[p.PartitionID].Ends[r.Broker] = r.Offset
			}
		}
	}
}

func loadConsumed(ctx context.Context, cl *cluster, risks map[ops.PartitionID]*electionRisk) {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	groups, _ := cl.groupNames(ctx)
	for group, fetched := range cl.admin.FetchManyOffsets(ctx, groups...) {
		fetched.Fetched.Each(func(o kadm.OffsetResponse) {
			if r := risks[ops.PartitionID{Topic: o.Topic, Partition: o.Partition}]; r != nil && o.At > r.Consumed {
				r.Consumed, r.Group = o.At, group
			}
		})
	}
}

func (e *electionTool) printRisks(risks []electionRisk) {
	for _, r := range risks {
		e.log.Printf("%s has no leader.\n", e.log.Bold(r.String()))
		if len(r.Complete) > 0 {
			e.log.Printf("  Every committed record was on %s. Bringing that back is the way to keep them.\n", named("broker", r.Complete))
		}
		for _, id := range slices.Sorted(maps.Keys(r.Ends)) {
			e.log.Printf("  The log of broker %d ends at offset %d.\n", id, r.Ends[id])
		}
		switch {
		case len(r.Candidates) == 0:
			e.log.Printf("  No replica is running, so none can be elected.\n")
		case len(r.Ends) == 0:
			e.log.Printf("  It is not known how far the logs of %s reach.\n", named("broker", r.Candidates))
		default:
			end := slices.Max(slices.Collect(maps.Values(r.Ends)))
			e.log.Printf("  %s Only the stopped brokers know how many there are.\n", e.log.Warn("Records past the winner's end would be dropped."))
			if r.Consumed > end {
				e.log.Printf("  It is at least %s: group %s has read up to offset %d.\n", count(r.Consumed-end, "record"), r.Group, r.Consumed)
			}
		}
	}
	e.log.Printf("A Tidemark broker that returns moves the records that it cuts to the folder set-aside of its log directory.\n")
}
