package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// brokerIDs prints as "1,2,3", and is never null in JSON.
type brokerIDs []int32

func (ids brokerIDs) String() string {
	parts := make([]string, len(ids))
	for i, id := range ids {
		parts[i] = strconv.Itoa(int(id))
	}
	return strings.Join(parts, ",")
}

func (ids brokerIDs) MarshalJSON() ([]byte, error) { return []byte("[" + ids.String() + "]"), nil }

func (ids brokerIDs) has(id int32) bool { return slices.Contains(ids, id) }

func (ids brokerIDs) without(others ...int32) brokerIDs {
	return slices.DeleteFunc(slices.Clone(ids), brokerIDs(others).has)
}

// parseIDs reads numbers between separators, and refuses a repeated one.
func parseIDs(text, separator string) (brokerIDs, error) {
	var ids brokerIDs
	for item := range strings.SplitSeq(text, separator) {
		id, err := strconv.ParseUint(strings.TrimSpace(item), 10, 31)
		if err != nil {
			return nil, usagef("%q in %q is not an id: write numbers with %q between them", item, text, separator)
		}
		if ids.has(int32(id)) {
			return nil, usagef("%q names %d twice", text, id)
		}
		ids = append(ids, int32(id))
	}
	return ids, nil
}

// partitionID names a partition, and prints as "orders-3".
type partitionID struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func (p partitionID) String() string { return p.Topic + "-" + strconv.Itoa(int(p.Partition)) }

func (p partitionID) compare(q partitionID) int {
	return cmp.Or(strings.Compare(p.Topic, q.Topic), cmp.Compare(p.Partition, q.Partition))
}

// partitionState is where a partition's replicas are, and how they stand.
type partitionState struct {
	partitionID
	Leader       int32     `json:"leader"` // -1 for none
	Replicas     brokerIDs `json:"replicas"`
	ISR          brokerIDs `json:"isr"`
	Adding       brokerIDs `json:"adding"`
	Removing     brokerIDs `json:"removing"`
	ELR          brokerIDs `json:"elr"`
	LastKnownELR brokerIDs `json:"lastKnownElr"`
}

// factor does not count the replicas that a move is adding.
func (p *partitionState) factor() int { return len(p.Replicas) - len(p.Adding) }

func (p *partitionState) moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

// target returns the replicas that the partition has once its move is over.
func (p *partitionState) target() brokerIDs { return p.Replicas.without(p.Removing...) }

type topicState struct {
	Name       string            `json:"topic"`
	ID         string            `json:"topicId"`
	Internal   bool              `json:"internal"`
	Configs    map[string]string `json:"configs"` // those that are not defaults; see loadConfigs
	Partitions []*partitionState `json:"partitions"`

	minISR     int
	overridden bool // the topic has settings of its own
}

// layout is a cluster's live brokers and its topics, as one broker tells them.
type layout struct {
	clusterID  string
	controller int32
	brokers    []kmsg.MetadataResponseBroker // by id
	topics     []*topicState                 // by name
	partitions map[partitionID]*partitionState
}

func (c *cluster) layout(ctx context.Context) (*layout, error) {
	resp, err := new(kmsg.MetadataRequest).RequestWith(ctx, c.anyBroker())
	if err != nil {
		return nil, err
	}
	l := &layout{clusterID: deref(resp.ClusterID), controller: resp.ControllerID, brokers: resp.Brokers, partitions: make(map[partitionID]*partitionState)}
	slices.SortFunc(l.brokers, func(a, b kmsg.MetadataResponseBroker) int { return cmp.Compare(a.NodeID, b.NodeID) })
	for _, t := range resp.Topics {
		topic := &topicState{Name: deref(t.Topic), ID: base64.RawURLEncoding.EncodeToString(t.TopicID[:]), Internal: t.IsInternal, minISR: 1}
		for _, p := range t.Partitions {
			state := &partitionState{partitionID: partitionID{topic.Name, p.Partition}, Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR}
			topic.Partitions = append(topic.Partitions, state)
			l.partitions[state.partitionID] = state
		}
		slices.SortFunc(topic.Partitions, func(a, b *partitionState) int { return a.compare(b.partitionID) })
		l.topics = append(l.topics, topic)
	}
	slices.SortFunc(l.topics, func(a, b *topicState) int { return strings.Compare(a.Name, b.Name) })
	return l, nil
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func (l *layout) topic(name string) (*topicState, error) {
	i, found := slices.BinarySearchFunc(l.topics, name, func(t *topicState, name string) int { return strings.Compare(t.Name, name) })
	if !found {
		return nil, fmt.Errorf("topic '%s' does not exist: see `tidemark topics --list`", name)
	}
	return l.topics[i], nil
}

func (l *layout) partition(id partitionID) (*partitionState, error) {
	if p := l.partitions[id]; p != nil {
		return p, nil
	}
	t, err := l.topic(id.Topic)
	if err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("partition %s does not exist: the topic's partitions are 0 to %d", id, len(t.Partitions)-1)
}

func (l *layout) live(id int32) bool {
	return slices.ContainsFunc(l.brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id })
}

func topicNames(topics []*topicState) []string {
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	return names
}

func (c *cluster) topicNames(ctx context.Context) ([]string, error) {
	l, err := c.layout(ctx)
	if err != nil {
		return nil, err
	}
	return topicNames(l.topics), nil
}

func joinAddress(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
