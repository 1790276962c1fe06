package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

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
