package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/replica"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// The most that one coordinator reports.
const maxGroups, maxCommits = 2000, 50000

// Group is a consumer group and how far it has read.
type Group struct {
	ID          string   `json:"id"`
	State       string   `json:"state"`
	Type        string   `json:"type"`
	Coordinator int32    `json:"coordinator"`
	Members     []Member `json:"members"`
	Commits     []Commit `json:"commits"`
}

// Member is one of a group's consumers.
type Member struct {
	ID       string `json:"id"`
	ClientID string `json:"clientId"`
	Host     string `json:"host"`
}

// Commit is a group's offset in a partition.
type Commit struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Position
}

// Position is how far an offset is behind. Its fields are -1 if that is not known.
type Position struct {
	End int64 `json:"end"`
	Lag int64 `json:"lag"`
	// Seconds is the age of the next record to read.
	Seconds float64 `json:"seconds"`
}

func unknownPosition() Position { return Position{-1, -1, -1} }

// groups describes the groups that this broker coordinates or, given an id, that
// one with its members.
func (n *Node) groups(ctx context.Context, only string) ([]Group, error) {
	listed, _ := n.Groups.List(ctx) // A shard that is loading must not hide the rest.
	listed = slices.DeleteFunc(listed, func(g kmsg.ListGroupsResponseGroup) bool { return only != "" && g.Group != only })
	slices.SortFunc(listed, func(a, b kmsg.ListGroupsResponseGroup) int { return cmp.Compare(a.Group, b.Group) })
	var groups []Group
	room := maxCommits
	for _, l := range listed[:min(len(listed), maxGroups)] {
		g := Group{ID: l.Group, State: l.GroupState, Type: l.GroupType, Coordinator: n.Config().ID}
		g.Commits = n.commits(ctx, g.ID, room)
		room -= len(g.Commits)
		if only != "" {
			g.Members = n.members(ctx, g.ID)
		}
		groups = append(groups, g)
	}
	return groups, ctx.Err()
}

func (n *Node) commits(ctx context.Context, id string, room int) []Commit {
	topics, _ := n.Groups.Fetch(ctx, &kmsg.OffsetFetchRequestGroup{Group: id, MemberEpoch: -1}, false)
	var commits []Commit
	for _, t := range topics {
		for _, p := range t.Partitions {
			if p.Offset >= 0 && len(commits) < room {
				commits = append(commits, Commit{t.Topic, p.Partition, p.Offset, unknownPosition()})
			}
		}
	}
	return commits
}

func (n *Node) members(ctx context.Context, id string) (members []Member) {
	if described, err := n.Groups.DescribeConsumer(ctx, id); err == nil && len(described.Members) > 0 {
		for _, m := range described.Members {
			members = append(members, Member{m.MemberID, m.ClientID, m.ClientHost})
		}
		return members
	}
	described, _ := n.Groups.DescribeClassic(ctx, id)
	for _, m := range described.Members {
		members = append(members, Member{m.MemberID, m.ClientID, m.ClientHost})
	}
	return members
}

// positions says how far behind each place is, in partitions that this broker leads.
func (n *Node) positions(ctx context.Context, places []Place) ([]Position, error) {
	positions := make([]Position, len(places))
	for i, at := range places {
		positions[i] = unknownPosition()
		if p, err := n.Replicas.Partition(at.TopicID, at.Index); err == nil && ctx.Err() == nil {
			positions[i] = position(p, at.Offset)
		}
	}
	return positions, nil
}

func position(p *replica.Partition, offset int64) Position {
	state := p.Status()
	offset = max(offset, state.Start)
	at := Position{End: state.HighWatermark, Lag: max(0, state.HighWatermark-offset)}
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

// Groups describes every group or, given an id, that one with its members.
func (c *Cluster) Groups(ctx context.Context, only string) []Group {
	var groups []Group
	for _, some := range askEach(ctx, c, c.brokers(), keyGroups, (*Node).groups, func(int32) string { return only }) {
		groups = append(groups, some...)
	}
	slices.SortFunc(groups, func(a, b Group) int { return cmp.Compare(a.ID, b.ID) })
	c.locate(ctx, groups)
	return groups
}

// OwnGroups describes the groups that this node coordinates.
func (c *Cluster) OwnGroups(ctx context.Context) []Group {
	if c.Local.Groups == nil {
		return nil
	}
	groups, _ := c.Local.groups(ctx, "")
	c.locate(ctx, groups)
	return groups
}

// locate asks the leaders how far behind each commit is.
func (c *Cluster) locate(ctx context.Context, groups []Group) {
	image, brokers := c.Local.Image(), c.brokers()
	places, commits, leaders := map[int32][]Place{}, map[int32][]*Commit{}, addresses{}
	for _, g := range groups {
		for i := range g.Commits {
			commit := &g.Commits[i]
			t := image.Topic(commit.Topic)
			if p := t.Partition(commit.Partition); p != nil && brokers[p.Leader] != "" {
				places[p.Leader] = append(places[p.Leader], Place{metadata.PartitionID{TopicID: t.ID, Index: commit.Partition}, commit.Offset})
				commits[p.Leader], leaders[p.Leader] = append(commits[p.Leader], commit), brokers[p.Leader]
			}
		}
	}
	for leader, positions := range askEach(ctx, c, leaders, keyPositions, (*Node).positions, func(id int32) []Place { return places[id] }) {
		for i, at := range positions[:min(len(positions), len(commits[leader]))] {
			commits[leader][i].Position = at
		}
	}
}
