package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// The most that one coordinator reports.
const maxGroups, maxCommits = 2000, 50000

func unknownLag() status.ConsumerLag { return status.ConsumerLag{End: -1, Lag: -1, Seconds: -1} }

// Groups implements status.Inspector.
func (n *Node) Groups(ctx context.Context, only string) ([]status.Group, error) {
	listed, _ := n.Coordinator.List(ctx) // A shard that is loading must not hide the rest.
	listed = slices.DeleteFunc(listed, func(g kmsg.ListGroupsResponseGroup) bool { return only != "" && g.Group != only })
	slices.SortFunc(listed, func(a, b kmsg.ListGroupsResponseGroup) int { return cmp.Compare(a.Group, b.Group) })
	var groups []status.Group
	limit := maxCommits
	for _, l := range listed[:min(len(listed), maxGroups)] {
		g := status.Group{ID: l.Group, State: l.GroupState, Type: l.GroupType, Coordinator: n.Config().ID}
		g.Commits = n.commits(ctx, g.ID, limit)
		limit -= len(g.Commits)
		if only != "" {
			g.Members = n.members(ctx, g.ID)
		}
		groups = append(groups, g)
	}
	return groups, ctx.Err()
}

func (n *Node) commits(ctx context.Context, id string, limit int) []status.Commit {
	topics, _ := n.Coordinator.Fetch(ctx, &kmsg.OffsetFetchRequestGroup{Group: id, MemberEpoch: -1}, false)
	var commits []status.Commit
	for _, t := range topics {
		for _, p := range t.Partitions {
			if p.Offset >= 0 && len(commits) < limit {
				commits = append(commits, status.Commit{Topic: t.Topic, Partition: p.Partition, Offset: p.Offset, ConsumerLag: unknownLag()})
			}
		}
	}
	return commits
}

func (n *Node) members(ctx context.Context, id string) (members []status.GroupMember) {
	if described, err := n.Coordinator.DescribeConsumer(ctx, id); err == nil && len(described.Members) > 0 {
		for _, m := range described.Members {
			members = append(members, status.GroupMember{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost})
		}
		return members
	}
	described, _ := n.Coordinator.DescribeClassic(ctx, id)
	for _, m := range described.Members {
		members = append(members, status.GroupMember{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost})
	}
	return members
}

// Lags implements status.Inspector.
func (n *Node) Lags(ctx context.Context, offsets []status.PartitionOffset) ([]status.ConsumerLag, error) {
	lags := make([]status.ConsumerLag, len(offsets))
	for i, at := range offsets {
		lags[i] = unknownLag()
		if p, err := n.Replicas.Partition(at.TopicID, at.Index); err == nil && ctx.Err() == nil {
			lags[i] = lagAt(p, at.Offset)
		}
	}
	return lags, nil
}

func lagAt(p *replica.Partition, offset int64) status.ConsumerLag {
	state := p.Status()
	offset = max(offset, state.Start)
	at := status.ConsumerLag{End: state.HighWatermark, Lag: max(0, state.HighWatermark-offset)}
	if at.Lag > 0 {
		at.Seconds = ageAt(p, offset)
	}
	return at
}

// ageAt reads only the header of the batch that holds the offset.
func ageAt(p *replica.Partition, offset int64) float64 {
	fetched, err := read(p, offset, 1, false)
	if err != nil {
		return -1
	}
	defer fetched.Span.Release()
	if fetched.Span.Length < batch.HeaderSize {
		return -1
	}
	header := fetched.Span
	header.Length = batch.HeaderSize
	data, err := header.AppendTo(nil)
	if err != nil || batch.Batch(data).MaxTimestamp() < 0 {
		return -1
	}
	return max(0, time.Since(time.UnixMilli(batch.Batch(data).MaxTimestamp())).Seconds())
}
