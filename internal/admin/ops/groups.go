package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// The types of group, as ListGroups names them.
const (
	ClassicGroup  = "classic"
	ConsumerGroup = "consumer"
	ShareGroup    = "share"
	StreamsGroup  = "streams"
)

// Group is a group of any type.
type Group struct {
	Name        string        `json:"group"`
	Type        string        `json:"type"`
	State       string        `json:"state"`
	Assignor    string        `json:"assignor"`
	Coordinator int32         `json:"coordinator"`
	Members     []GroupMember `json:"members"`
	Offsets     []GroupOffset `json:"offsets"`
	// Uncommitted has the partitions of its topics in which it has no commit.
	Uncommitted []Uncommitted `json:"uncommitted,omitempty"`

	CoordinatorAddress string `json:"-"`
}

// GroupMember is one of a group's consumers.
type GroupMember struct {
	ID         string                `json:"consumerId"`
	InstanceID string                `json:"instanceId,omitempty"`
	Host       string                `json:"host"`
	ClientID   string                `json:"clientId"`
	Assigned   []cluster.PartitionID `json:"assigned"`

	*status.MemberTasks // only in a streams group
}

// Uncommitted is a partition in which a group has no commit.
type Uncommitted struct {
	cluster.PartitionID
	// Waiting counts the offsets that it holds, or is nil if that is not known.
	Waiting *int64 `json:"waiting"`
}

// GroupOffset has nil for a number that is not known. In a share group, Committed is the
// first unfinished offset, and no one member has the partition.
type GroupOffset struct {
	cluster.PartitionID
	Committed           *int64 `json:"currentOffset"`
	End                 *int64 `json:"logEndOffset"`
	Lag                 *int64 `json:"lag"`
	Missed              int64  `json:"missed,omitempty"` // those of Lag that were deleted before the group got to them
	MemberID            string `json:"consumerId,omitempty"`
	*status.ShareCounts        // only of a share group, and not from Kafka

	Member GroupMember `json:"-"`
}

// ConsumerGroups leaves out the groups of Connect and other programs.
func (c *Client) ConsumerGroups(ctx context.Context) ([]kadm.ListedGroup, error) {
	listed, err := c.Admin.ListGroups(ctx)
	return slices.DeleteFunc(listed.Sorted(), func(g kadm.ListedGroup) bool {
		return !slices.Contains([]string{"", ConsumerGroup, ShareGroup, StreamsGroup}, g.ProtocolType)
	}), WithHint(err)
}

// GroupNames lists the consumer groups.
func (c *Client) GroupNames(ctx context.Context) ([]string, error) {
	groups, err := c.ConsumerGroups(ctx)
	var names []string
	for _, g := range groups {
		names = append(names, g.Group)
	}
	return names, err
}

// DescribeGroup returns nil for a group that does not exist.
func (c *Client) DescribeGroup(ctx context.Context, name string) (*Group, error) {
	if c.serves(kmsg.ConsumerGroupDescribe) {
		described, err := c.Admin.DescribeConsumerGroups(ctx, name)
		if d, ok := described[name]; ok && err == nil && d.Err == nil {
			g := newGroup(name, ConsumerGroup, d.State, d.AssignorName, d.Coordinator)
			for _, m := range d.Members {
				g.Members = append(g.Members, GroupMember{m.MemberID, deref(m.InstanceID), m.ClientHost, m.ClientID, sortedPartitions(m.Assignment), nil})
			}
			return g, nil
		}
	}
	described, err := c.Admin.DescribeGroups(ctx, name)
	d := described[name]
	if errors.Is(d.Err, kerr.GroupIDNotFound) || d.State == "Dead" {
		if g, err := c.describeShareGroup(ctx, name); g != nil || err != nil {
			return g, err
		}
		return c.describeStreamsGroup(ctx, name)
	}
	if err := errors.Join(err, d.Err); err != nil {
		return nil, fmt.Errorf("describe group '%s': %w", name, WithHint(err))
	}
	g := newGroup(name, ClassicGroup, d.State, d.Protocol, d.Coordinator)
	for _, m := range d.Members {
		assigned := make(kadm.TopicsSet)
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			for _, t := range assignment.Topics {
				assigned.Add(t.Topic, t.Partitions...)
			}
		}
		g.Members = append(g.Members, GroupMember{m.MemberID, deref(m.InstanceID), m.ClientHost, m.ClientID, sortedPartitions(assigned), nil})
	}
	return g, nil
}

func newGroup(name, kind, state, assignor string, coordinator kadm.BrokerDetail) *Group {
	return &Group{
		Name: name, Type: kind, State: state, Assignor: assignor, Members: []GroupMember{}, Offsets: []GroupOffset{},
		Coordinator: coordinator.NodeID, CoordinatorAddress: net.JoinHostPort(coordinator.Host, strconv.Itoa(int(coordinator.Port))),
	}
}

// LoadLag fills in the group's Offsets, for the partitions that it has committed in or is assigned, and its Uncommitted.
func (c *Client) LoadLag(ctx context.Context, view *cluster.View, g *Group) error {
	shared := g.Type == ShareGroup
	offsets, err := c.groupOffsets(ctx, g.Name, shared)
	if err != nil {
		return err
	}
	for _, m := range g.Members {
		for _, id := range m.Assigned {
			if g.Type == StreamsGroup && view.Partition(id) == nil {
				continue // A task's topics may differ in size.
			}
			o := offsets[id]
			if o.PartitionID = id; !shared {
				o.MemberID, o.Member = m.ID, m
			}
			offsets[id] = o
		}
	}
	ids := view.PartitionsOfGroup(slices.Collect(maps.Keys(offsets)))
	starts, ends := c.listOffsets(ctx, view, ids, AtStart), c.listOffsets(ctx, view, ids, AtEnd)
	for _, id := range ids {
		o, listed := offsets[id]
		start, hasStart := starts[id]
		if end, ok := ends[id]; ok {
			o.End = &end
		}
		switch {
		case shared:
		case o.Committed == nil && o.End != nil && hasStart:
			g.Uncommitted = append(g.Uncommitted, Uncommitted{id, new(status.LagOf(status.NoCommit, start, *o.End).Lag)})
		case o.Committed == nil:
			g.Uncommitted = append(g.Uncommitted, Uncommitted{PartitionID: id})
		case o.End != nil:
			lag := status.LagOf(*o.Committed, start, *o.End)
			o.Lag, o.Missed = &lag.Lag, lag.Missed
		}
		if listed {
			g.Offsets = append(g.Offsets, o)
		}
	}
	return ctx.Err()
}

// Timestamps that ListOffsets takes for the ends of a log.
const (
	AtEnd   = -1
	AtStart = -2
)

// listOffsets asks for each partition's offset at a timestamp. It leaves out
// the partitions that have no leader, or whose leader does not answer.
func (c *Client) listOffsets(ctx context.Context, view *cluster.View, ids []cluster.PartitionID, timestamp int64) map[cluster.PartitionID]int64 {
	led := slices.DeleteFunc(slices.Clone(ids), func(id cluster.PartitionID) bool { return view.Partition(id) == nil || view.Partition(id).Leader < 0 })
	req := kmsg.NewPtrListOffsetsRequest()
	req.TimeoutMillis = c.TimeoutMillis()
	for _, t := range ByTopic(led).Sorted() {
		topic := kmsg.ListOffsetsRequestTopic{Topic: t.Topic}
		for _, number := range t.Partitions {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = number, timestamp
			topic.Partitions = append(topic.Partitions, p)
		}
		req.Topics = append(req.Topics, topic)
	}
	offsets := make(map[cluster.PartitionID]int64)
	if len(led) == 0 {
		return offsets
	}
	resp, _ := req.RequestWith(ctx, c.Kafka) // A partial answer comes with an error.
	for _, t := range deref(resp).Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 {
				offsets[partitionID(t.Topic, p.Partition)] = p.Offset
			}
		}
	}
	return offsets
}

// groupOffsets returns the partitions for which the group has an offset.
func (c *Client) groupOffsets(ctx context.Context, group string, shared bool) (map[cluster.PartitionID]GroupOffset, error) {
	if shared {
		return c.shareOffsets(ctx, group)
	}
	fetched, err := c.Admin.FetchOffsets(ctx, group)
	if err = errors.Join(err, fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("offsets of group '%s': %w", group, WithHint(err))
	}
	offsets := make(map[cluster.PartitionID]GroupOffset)
	fetched.Each(func(o kadm.OffsetResponse) {
		if id := partitionID(o.Topic, o.Partition); o.At >= 0 {
			offsets[id] = GroupOffset{PartitionID: id, Committed: &o.At}
		}
	})
	return offsets, nil
}
