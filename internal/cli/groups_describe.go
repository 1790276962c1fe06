package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/ops"
)

// groupState is a consumer group of either protocol.
type groupState struct {
	Name        string        `json:"group"`
	State       string        `json:"state"`
	Assignor    string        `json:"assignor"`
	Coordinator int32         `json:"coordinator"`
	Members     []groupMember `json:"members"`
	Offsets     []groupOffset `json:"offsets"`

	coordinatorAddress string
}

type groupMember struct {
	ID         string            `json:"consumerId"`
	InstanceID string            `json:"instanceId,omitempty"`
	Host       string            `json:"host"`
	ClientID   string            `json:"clientId"`
	Assigned   []ops.PartitionID `json:"assigned"`
}

// groupOffset has nil for a number that is not known.
type groupOffset struct {
	ops.PartitionID
	Committed *int64 `json:"currentOffset"`
	End       *int64 `json:"logEndOffset"`
	Lag       *int64 `json:"lag"`
	MemberID  string `json:"consumerId,omitempty"`

	member groupMember
}

// describeGroup returns nil for a group that does not exist.
func (c *cluster) describeGroup(ctx context.Context, name string) (*groupState, error) {
	if c.serves(kmsg.ConsumerGroupDescribe) {
		described, err := c.admin.DescribeConsumerGroups(ctx, name)
		if d, ok := described[name]; ok && err == nil && d.Err == nil {
			g := newGroupState(name, d.State, d.AssignorName, d.Coordinator)
			for _, m := range d.Members {
				g.Members = append(g.Members, groupMember{m.MemberID, deref(m.InstanceID), m.ClientHost, m.ClientID, sortedPartitions(m.Assignment)})
			}
			return g, nil
		}
	}
	described, err := c.admin.DescribeGroups(ctx, name)
	d := described[name]
	if errors.Is(d.Err, kerr.GroupIDNotFound) || d.State == "Dead" {
		return nil, nil
	}
	if err := errors.Join(err, d.Err); err != nil {
		return nil, fmt.Errorf("describe group '%s': %w", name, explained(err))
	}
	g := newGroupState(name, d.State, d.Protocol, d.Coordinator)
	for _, m := range d.Members {
		assigned := make(kadm.TopicsSet)
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			for _, t := range assignment.Topics {
				assigned.Add(t.Topic, t.Partitions...)
			}
		}
		g.Members = append(g.Members, groupMember{m.MemberID, deref(m.InstanceID), m.ClientHost, m.ClientID, sortedPartitions(assigned)})
	}
	return g, nil
}

func newGroupState(name, state, assignor string, coordinator kadm.BrokerDetail) *groupState {
	return &groupState{
		Name: name, State: state, Assignor: assignor, Members: []groupMember{}, Offsets: []groupOffset{},
		Coordinator: coordinator.NodeID, coordinatorAddress: joinAddress(coordinator.Host, coordinator.Port),
	}
}

func sortedPartitions(set kadm.TopicsSet) []ops.PartitionID {
	ids := []ops.PartitionID{}
	set.Each(func(topic string, partition int32) {
		ids = append(ids, ops.PartitionID{Topic: topic, Partition: partition})
	})
	slices.SortFunc(ids, ops.PartitionID.Compare)
	return ids
}

// committedOffsets returns the partitions for which the group has an offset.
func (c *cluster) committedOffsets(ctx context.Context, group string) (map[ops.PartitionID]int64, error) {
	fetched, err := c.admin.FetchOffsets(ctx, group)
	if err = errors.Join(err, fetched.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("offsets of group '%s': %w", group, explained(err))
	}
	offsets := make(map[ops.PartitionID]int64)
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			offsets[ops.PartitionID{Topic: o.Topic, Partition: o.Partition}] = o.At
		}
	})
	return offsets, nil
}

// Timestamps that ListOffsets takes for the ends of a log.
const (
	atEnd   = -1
	atStart = -2
)

// listOffsets asks for each partition's offset at a timestamp. It leaves out
// the partitions that have no leader, or whose leader does not answer.
func (c *cluster) listOffsets(ctx context.Context, l *ops.Layout, ids []ops.PartitionID, timestamp int64) map[ops.PartitionID]int64 {
	led := slices.DeleteFunc(slices.Clone(ids), func(id ops.PartitionID) bool { return l.Partitions[id] == nil || l.Partitions[id].Leader < 0 })
	req := kmsg.NewPtrListOffsetsRequest()
	req.TimeoutMillis = c.timeoutMillis()
	for _, t := range topicsSet(led).Sorted() {
		topic := kmsg.ListOffsetsRequestTopic{Topic: t.Topic}
		for _, number := range t.Partitions {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = number, timestamp
			topic.Partitions = append(topic.Partitions, p)
		}
		req.Topics = append(req.Topics, topic)
	}
	offsets := make(map[ops.PartitionID]int64)
	if len(led) == 0 {
		return offsets
	}
	resp, _ := req.RequestWith(ctx, c) // A partial answer comes with an error.
	for _, t := range deref(resp).Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == 0 {
				offsets[ops.PartitionID{Topic: t.Topic, Partition: p.Partition}] = p.Offset
			}
		}
	}
	return offsets
}

func (c *cluster) loadLag(ctx context.Context, l *ops.Layout, g *groupState) error {
	committed, err := c.committedOffsets(ctx, g.Name)
	if err != nil {
		return err
	}
	owners := make(map[ops.PartitionID]groupMember)
	for id := range committed {
		owners[id] = groupMember{}
	}
	for _, m := range g.Members {
		for _, id := range m.Assigned {
			owners[id] = m
		}
	}
	ids := slices.SortedFunc(maps.Keys(owners), ops.PartitionID.Compare)
	ends := c.listOffsets(ctx, l, ids, atEnd)
	for _, id := range ids {
		o := groupOffset{PartitionID: id, MemberID: owners[id].ID, member: owners[id]}
		if at, ok := committed[id]; ok {
			o.Committed = &at
		}
		if end, ok := ends[id]; ok {
			o.End = &end
		}
		if o.Committed != nil && o.End != nil {
			o.Lag = new(*o.End - *o.Committed)
		}
		g.Offsets = append(g.Offsets, o)
	}
	return ctx.Err()
}

func (g *groupsTool) describe(ctx context.Context, cl *cluster) error {
	names, err := g.selected(ctx, cl)
	if err != nil {
		return err
	}
	l, err := cl.ops.Layout(ctx)
	if err != nil {
		return err
	}
	var errs []error
	groups := []*groupState{}
	for _, name := range names {
		group, err := cl.describeGroup(ctx, name)
		if group != nil {
			err = cl.loadLag(ctx, l, group)
			groups = append(groups, group)
		} else if err == nil && !g.allGroups {
			err = noSuchGroup(name)
		}
		errs = append(errs, err)
	}
	g.result(groups, func() {
		for _, group := range groups {
			g.printGroup(group)
		}
	})
	return errors.Join(errs...)
}

func (g *groupsTool) printGroup(group *groupState) {
	if len(group.Members) == 0 {
		g.log.Printf("\nConsumer group '%s' has no active members.\n", group.Name)
	}
	g.out.Printf("\n")
	var rows [][]any
	switch {
	case g.state != "":
		coordinator := fmt.Sprintf("%s (%d)", group.coordinatorAddress, group.Coordinator)
		rows = [][]any{{group.Name, coordinator, group.Assignor, group.State, len(group.Members)}}
		g.out.Table("GROUP\tCOORDINATOR (ID)\tASSIGNMENT-STRATEGY\tSTATE\t#MEMBERS", rows)
	case g.members:
		g.printMembers(group)
	default:
		for _, o := range group.Offsets {
			rows = append(rows, []any{group.Name, o.Topic, o.Partition, known(o.Committed), known(o.End), known(o.Lag), o.member.ID, o.member.Host, o.member.ClientID})
		}
		g.out.Table("GROUP\tTOPIC\tPARTITION\tCURRENT-OFFSET\tLOG-END-OFFSET\tLAG\tCONSUMER-ID\tHOST\tCLIENT-ID", rows)
	}
}

func (g *groupsTool) printMembers(group *groupState) {
	header := "GROUP\tCONSUMER-ID\tHOST\tCLIENT-ID\t#PARTITIONS"
	if g.verbose {
		header += "\tCURRENT-ASSIGNMENT"
	}
	var rows [][]any
	for _, m := range group.Members {
		row := []any{group.Name, m.ID, m.Host, m.ClientID, len(m.Assigned)}
		if g.verbose {
			var topics []string
			for _, t := range topicsSet(m.Assigned).Sorted() {
				topics = append(topics, t.Topic+":"+ops.IDs(t.Partitions).String())
			}
			row = append(row, strings.Join(topics, ";"))
		}
		rows = append(rows, row)
	}
	g.out.Table(header, rows)
}

// known returns a table's cell for a number that may be missing.
func known(n *int64) any {
	if n == nil {
		return ""
	}
	return *n
}
