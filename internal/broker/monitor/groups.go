package monitor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// The most that one coordinator reports. Members count as commits do.
const maxGroups, maxCommits = 2000, 50000

// Groups implements status.Inspector.
func (n *Node) Groups(ctx context.Context, only string) ([]status.Group, error) {
	var groups []status.Group
	listed, err := n.Coordinator.List(ctx)
	if err != nil { // A shard that is loading must not hide the rest.
		groups = append(groups, status.Group{Unlisted: err.Error()})
	}
	listed = slices.DeleteFunc(listed, func(g kmsg.ListGroupsResponseGroup) bool { return only != "" && g.Group != only })
	slices.SortFunc(listed, byName)
	if len(listed) > maxGroups {
		groups = append(groups, status.Group{Unlisted: fmt.Sprintf("only the first %d are shown; `tidemark groups --list` has all", maxGroups)})
	}
	room := maxCommits
	for _, l := range listed[:min(len(listed), maxGroups)] {
		g := status.Group{ID: l.Group, State: l.GroupState, Type: l.GroupType, Coordinator: n.Config().ID}
		if err := n.describe(ctx, &g, room); err != nil {
			g.Problem = err.Error()
		}
		room -= len(g.Commits) + len(g.Members)
		groups = append(groups, g)
	}
	n.addShareProgress(ctx, groups)
	return groups, ctx.Err()
}

// Commits is Groups with nothing but the committed offsets, which is all that the metrics need.
func (n *Node) Commits(ctx context.Context) (groups []status.Group) {
	listed, _ := n.Coordinator.List(ctx) // A shard that is loading must not hide the rest.
	slices.SortFunc(listed, byName)
	room := maxCommits
	for _, l := range listed[:min(len(listed), maxGroups)] {
		commits, _ := n.commits(ctx, l.Group)
		commits = commits[:min(len(commits), room)]
		groups, room = append(groups, status.Group{ID: l.Group, Commits: commits}), room-len(commits)
	}
	return groups
}

func byName(a, b kmsg.ListGroupsResponseGroup) int { return cmp.Compare(a.Group, b.Group) }

// describe fills in a group's commits and members, as far as there is room.
func (n *Node) describe(ctx context.Context, g *status.Group, room int) (err error) {
	if g.Type != status.ShareGroup {
		g.Commits, err = n.commits(ctx, g.ID)
	}
	if err == nil && g.State != "Empty" {
		g.Members, err = n.members(ctx, g)
	}
	if len(g.Commits)+len(g.Members) > room {
		g.Commits = g.Commits[:min(len(g.Commits), room)]
		g.Members = g.Members[:min(len(g.Members), room-len(g.Commits))]
		return fmt.Errorf("a coordinator shows only %d offsets and members; `tidemark groups --describe` has all", maxCommits)
	}
	return err
}

func (n *Node) commits(ctx context.Context, id string) (commits []status.Commit, err error) {
	topics, err := n.Coordinator.Fetch(ctx, &kmsg.OffsetFetchRequestGroup{Group: id, MemberEpoch: -1}, false)
	for _, t := range topics {
		for _, p := range t.Partitions {
			if p.Offset >= 0 {
				commits = append(commits, status.Commit{Topic: t.Topic, Partition: p.Partition, Offset: p.Offset, ConsumerLag: status.UnknownLag()})
			}
		}
	}
	return commits, err
}

func (n *Node) members(ctx context.Context, g *status.Group) ([]status.GroupMember, error) {
	switch g.Type {
	case "consumer":
		return n.consumerMembers(ctx, g.ID)
	case "classic":
		return n.classicMembers(ctx, g.ID)
	case "streams":
		return n.streamsMembers(ctx, g.ID)
	case status.ShareGroup:
		return n.shareMembers(ctx, g.ID)
	}
	return nil, nil
}

func (n *Node) consumerMembers(ctx context.Context, id string) (members []status.GroupMember, err error) {
	described, err := n.Coordinator.DescribeConsumer(ctx, id)
	for _, m := range described.Members {
		member := status.GroupMember{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost, Assigned: map[string][]int32{}}
		for _, t := range m.Assignment.TopicPartitions {
			member.Assigned[t.Topic] = t.Partitions
		}
		members = append(members, member)
	}
	return members, err
}

func (n *Node) classicMembers(ctx context.Context, id string) (members []status.GroupMember, err error) {
	described, err := n.Coordinator.DescribeClassic(ctx, id)
	for _, m := range described.Members {
		member := status.GroupMember{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost, Assigned: map[string][]int32{}}
		var assignment kmsg.ConsumerMemberAssignment
		if described.ProtocolType == "consumer" && assignment.ReadFrom(m.MemberAssignment) == nil {
			for _, t := range assignment.Topics {
				member.Assigned[t.Topic] = t.Partitions
			}
		}
		members = append(members, member)
	}
	return members, err
}

func (n *Node) streamsMembers(ctx context.Context, id string) (members []status.GroupMember, err error) {
	described, err := n.Coordinator.DescribeStreams(ctx, group.Client{MayDescribe: func(string) bool { return true }}, id)
	for _, m := range described.Members {
		member := status.GroupMember{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost}
		member.MemberTasks, member.Assigned = status.TasksOf(described.Topology, m)
		members = append(members, member)
	}
	return members, err
}
