package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/base/wait"
)

// Election is a kind of election, as ElectLeaders numbers them.
type Election int8

// The kinds of election.
const (
	Preferred Election = 0
	Unclean   Election = 1
)

// uncleanRecoveryTimeout is how long the controller may take to compare the replicas' logs.
const uncleanRecoveryTimeout = 5 * time.Second

// Elect holds elections, and returns each partition's rejection, or nil for one
// that got its leader.
func (c *Client) Elect(ctx context.Context, view *cluster.View, kind Election, ids []cluster.PartitionID) (map[cluster.PartitionID]error, error) {
	outcomes := make(map[cluster.PartitionID]error)
	for deadline := time.Now().Add(uncleanRecoveryTimeout); ; {
		latest, err := c.electOnce(ctx, kind, ids)
		if err != nil {
			return nil, err
		}
		for id, rejection := range latest {
			if outcomes[id] != nil && errors.Is(rejection, kerr.ElectionNotNeeded) {
				rejection = nil // Our earlier request came through.
			}
			outcomes[id] = rejection
		}
		ids = slices.DeleteFunc(slices.Clone(ids), func(id cluster.PartitionID) bool {
			return !errors.Is(outcomes[id], kerr.EligibleLeadersNotAvailable) || len(view.Live(view.Partition(id).Replicas)) == 0
		})
		if len(ids) == 0 || time.Now().After(deadline) || wait.Sleep(ctx, 100*time.Millisecond) != nil {
			return outcomes, nil
		}
	}
}

func (c *Client) electOnce(ctx context.Context, kind Election, ids []cluster.PartitionID) (map[cluster.PartitionID]error, error) {
	outcomes := make(map[cluster.PartitionID]error)
	for chunk := range slices.Chunk(ids, partitionsPerRequest) {
		req := &kmsg.ElectLeadersRequest{ElectionType: int8(kind), TimeoutMillis: c.TimeoutMillis()}
		for _, t := range ByTopic(chunk).Sorted() {
			req.Topics = append(req.Topics, kmsg.ElectLeadersRequestTopic{Topic: t.Topic, Partitions: t.Partitions})
		}
		resp, err := req.RequestWith(ctx, c.Any)
		if err = cmp.Or(err, ReplyError(deref(resp).ErrorCode, nil)); err != nil {
			return outcomes, err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				outcomes[partitionID(t.Topic, p.Partition)] = ReplyError(p.ErrorCode, p.ErrorMessage)
			}
		}
	}
	return outcomes, nil
}

// Needed reports whether an election of this kind would change p.
func (kind Election) Needed(p *cluster.Partition) bool {
	if kind == Unclean {
		return p.Leader < 0
	}
	return len(p.Replicas) > 0 && p.Leader != p.Replicas[0]
}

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
