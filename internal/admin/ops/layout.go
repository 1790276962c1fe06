package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
)

// Partition is where a partition's replicas are, and how they stand.
type Partition struct {
	PartitionID
	Leader       int32 `json:"leader"` // -1 for none
	Replicas     IDs   `json:"replicas"`
	ISR          IDs   `json:"isr"`
	Adding       IDs   `json:"adding"`
	Removing     IDs   `json:"removing"`
	ELR          IDs   `json:"elr"`
	LastKnownELR IDs   `json:"lastKnownElr"`
}

// Factor does not count the replicas that a move is adding.
func (p *Partition) Factor() int { return len(p.Replicas) - len(p.Adding) }

// Moving reports whether a reassignment is under way.
func (p *Partition) Moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

// Target returns the replicas that the partition has once its move is over.
func (p *Partition) Target() IDs { return p.Replicas.Without(p.Removing...) }

// Topic is a topic and its partitions.
type Topic struct {
	Name       string            `json:"topic"`
	ID         string            `json:"topicId"`
	Internal   bool              `json:"internal"`
	Configs    map[string]string `json:"configs"` // those that are not defaults; see LoadConfigs
	Partitions []*Partition      `json:"partitions"`

	MinISR     int  `json:"-"`
	Overridden bool `json:"-"` // the topic has settings of its own
}

// Layout is a cluster's live brokers and its topics, as one broker tells them.
type Layout struct {
	Brokers    []kmsg.MetadataResponseBroker // by id
	Topics     []*Topic                      // by name
	Partitions map[PartitionID]*Partition
}

// Layout asks for every topic. The Load methods add detail to it.
func (c *Client) Layout(ctx context.Context) (*Layout, error) {
	resp, err := new(kmsg.MetadataRequest).RequestWith(ctx, c.Any)
	if err != nil {
		return nil, err
	}
	l := &Layout{Brokers: resp.Brokers, Partitions: make(map[PartitionID]*Partition)}
	slices.SortFunc(l.Brokers, func(a, b kmsg.MetadataResponseBroker) int { return cmp.Compare(a.NodeID, b.NodeID) })
	for _, t := range resp.Topics {
		topic := &Topic{Name: deref(t.Topic), ID: metadata.FormatID(t.TopicID), Internal: t.IsInternal, MinISR: 1}
		for _, p := range t.Partitions {
			state := &Partition{PartitionID: PartitionID{Topic: topic.Name, Partition: p.Partition}, Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR}
			topic.Partitions = append(topic.Partitions, state)
			l.Partitions[state.PartitionID] = state
		}
		slices.SortFunc(topic.Partitions, func(a, b *Partition) int { return a.Compare(b.PartitionID) })
		l.Topics = append(l.Topics, topic)
	}
	slices.SortFunc(l.Topics, func(a, b *Topic) int { return strings.Compare(a.Name, b.Name) })
	return l, nil
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// Topic finds a topic, or says that there is none.
func (l *Layout) Topic(name string) (*Topic, error) {
	i, found := slices.BinarySearchFunc(l.Topics, name, func(t *Topic, name string) int { return strings.Compare(t.Name, name) })
	if !found {
		return nil, fmt.Errorf("topic '%s' does not exist: see `tidemark topics --list`", name)
	}
	return l.Topics[i], nil
}

// Partition finds a partition, or says that there is none.
func (l *Layout) Partition(id PartitionID) (*Partition, error) {
	if p := l.Partitions[id]; p != nil {
		return p, nil
	}
	t, err := l.Topic(id.Topic)
	if err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("partition %s does not exist: the topic's partitions are 0 to %d", id, len(t.Partitions)-1)
}

// Live reports whether clients are sent to a broker.
func (l *Layout) Live(id int32) bool {
	return slices.ContainsFunc(l.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id })
}

// Names returns the topics' names.
func Names(topics []*Topic) []string {
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	return names
}

// Select returns the partitions that pass a test, in order.
func (l *Layout) Select(test func(*Partition) bool) (ids []PartitionID) {
	for _, t := range l.Topics {
		for _, p := range t.Partitions {
			if test(p) {
				ids = append(ids, p.PartitionID)
			}
		}
	}
	return ids
}

// TopicNames lists the cluster's topics.
func (c *Client) TopicNames(ctx context.Context) ([]string, error) {
	l, err := c.Layout(ctx)
	return Names(deref(l).Topics), err
}

// BrokerNames lists the ids of the live brokers, as text.
func (c *Client) BrokerNames(ctx context.Context) (names []string, err error) {
	l, err := c.Layout(ctx)
	for _, b := range deref(l).Brokers {
		names = append(names, strconv.Itoa(int(b.NodeID)))
	}
	return names, err
}

// leaderless returns the topics that have a partition with no leader.
func (l *Layout) leaderless() []*Topic {
	return slices.DeleteFunc(slices.Clone(l.Topics), func(t *Topic) bool {
		return !slices.ContainsFunc(t.Partitions, func(p *Partition) bool { return p.Leader < 0 })
	})
}
