package monitor

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// A share group's progress is on other brokers. One that is frozen must not make this one look so too.
const (
	shareTimeout     = time.Second
	concurrentShares = 16
)

// addShareProgress fills in the Commits of the share groups.
func (n *Node) addShareProgress(ctx context.Context, groups []status.Group) {
	ctx, cancel := context.WithTimeout(ctx, shareTimeout)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(concurrentShares)
	for i := range groups {
		if g := &groups[i]; g.Type == status.ShareGroup {
			calls.Go(func() error {
				var err error
				if g.Commits, err = n.shareProgress(ctx, g.ID); err != nil {
					g.Problem = err.Error()
				}
				return nil
			})
		}
	}
	_ = calls.Wait() // Each group has its own error.
}

func (n *Node) shareProgress(ctx context.Context, id string) (commits []status.Commit, err error) {
	summaries, err := n.Coordinator.ShareOffsets(ctx, id)
	for _, s := range summaries {
		if t := n.Image().TopicByID(s.Topic); t != nil {
			commits = append(commits, status.Commit{
				Topic: t.Name, Partition: s.Partition, Offset: max(s.Start, status.NoCommit), ConsumerLag: status.ConsumerLag{End: -1, Lag: s.Lag, Seconds: -1},
				ShareCounts: &status.ShareCounts{InFlight: s.InFlight, Redeliveries: s.Redeliveries, DeadLetters: s.DeadLetters},
			})
		}
	}
	return commits, err
}

func (n *Node) shareMembers(ctx context.Context, id string) (members []status.GroupMember, err error) {
	described, err := n.Coordinator.DescribeShare(ctx, id)
	for _, m := range described.Members {
		member := status.GroupMember{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost, Assigned: map[string][]int32{}}
		for _, t := range m.Assignment.TopicPartitions {
			member.Assigned[t.Topic] = t.Partitions
		}
		members = append(members, member)
	}
	return members, err
}
