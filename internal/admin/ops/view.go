package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// View returns the brokers and topics of a Metadata response. A broker that has
// replicas and is not listed there is down. The Load methods add detail.
func (c *Client) View(ctx context.Context) (*cluster.View, error) {
	resp, err := new(kmsg.MetadataRequest).RequestWith(ctx, c.Any)
	if err != nil {
		return nil, err
	}
	view, brokers := &cluster.View{Controller: resp.ControllerID}, map[int32]*cluster.Broker{}
	for _, b := range resp.Brokers {
		brokers[b.NodeID] = &cluster.Broker{ID: b.NodeID, Rack: deref(b.Rack), State: cluster.Up}
	}
	for _, t := range resp.Topics {
		topic := &cluster.Topic{Name: deref(t.Topic), ID: metadata.FormatID(t.TopicID), Internal: t.IsInternal, MinISR: 1}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, &cluster.Partition{
				PartitionID: partitionID(topic.Name, p.Partition), Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR, Offline: p.OfflineReplicas,
			})
			for _, id := range p.Replicas {
				if brokers[id] == nil {
					brokers[id] = &cluster.Broker{ID: id, State: cluster.Stopped}
				}
			}
		}
		slices.SortFunc(topic.Partitions, func(a, b *cluster.Partition) int { return a.Compare(b.PartitionID) })
		view.Topics = append(view.Topics, topic)
	}
	slices.SortFunc(view.Topics, func(a, b *cluster.Topic) int { return cmp.Compare(a.Name, b.Name) })
	view.Brokers = slices.SortedFunc(maps.Values(brokers), byID)
	return view, nil
}

func byID(a, b *cluster.Broker) int { return cmp.Compare(a.ID, b.ID) }

func partitionID(topic string, partition int32) cluster.PartitionID {
	return cluster.PartitionID{Topic: topic, Partition: partition}
}

// TopicNames lists the cluster's topics.
func (c *Client) TopicNames(ctx context.Context) ([]string, error) {
	view, err := c.View(ctx)
	return cluster.Names(deref(view).Topics), err
}

// BrokerNames lists the ids of the live brokers, as text.
func (c *Client) BrokerNames(ctx context.Context) (names []string, err error) {
	view, err := c.View(ctx)
	for _, b := range deref(view).Brokers {
		if !b.Down() {
			names = append(names, strconv.Itoa(int(b.ID)))
		}
	}
	return names, err
}

// LoadMoves adds the reassignments that are under way.
func (c *Client) LoadMoves(ctx context.Context, view *cluster.View) error {
	moves, err := c.listMoves(ctx)
	setMoves(view, moves)
	return err
}

func (c *Client) listMoves(ctx context.Context) ([]kmsg.ListPartitionReassignmentsResponseTopic, error) {
	resp, err := (&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: c.TimeoutMillis()}).RequestWith(ctx, c.Any)
	if err != nil {
		return nil, err
	}
	return resp.Topics, ReplyError(resp.ErrorCode, resp.ErrorMessage)
}

func setMoves(view *cluster.View, moves []kmsg.ListPartitionReassignmentsResponseTopic) {
	for _, t := range moves {
		for _, move := range t.Partitions {
			if p := view.Partition(partitionID(t.Topic, move.Partition)); p != nil {
				p.Replicas, p.Adding, p.Removing = move.Replicas, move.AddingReplicas, move.RemovingReplicas
			}
		}
	}
}

// ViewWithMoves is View and LoadMoves. It lists the moves both before and
// after: the old and new replicas of one that starts or ends meanwhile would
// otherwise look like a partition with more copies.
func (c *Client) ViewWithMoves(ctx context.Context) (*cluster.View, error) {
	before, err := c.listMoves(ctx)
	if err != nil {
		return nil, err
	}
	view, err := c.View(ctx)
	if err != nil {
		return nil, err
	}
	setMoves(view, before)
	return view, c.LoadMoves(ctx, view)
}

// LoadEligible adds the eligible leader replicas (KIP-966) of these topics.
func (c *Client) LoadEligible(ctx context.Context, view *cluster.View, topics []*cluster.Topic) error {
	if len(topics) == 0 || !c.serves(kmsg.DescribeTopicPartitions) {
		return nil
	}
	for chunk := range slices.Chunk(topics, TopicsPerRequest) {
		req := kmsg.NewPtrDescribeTopicPartitionsRequest()
		for _, t := range chunk {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: t.Name})
		}
		if err := c.describePartitions(ctx, view, req); err != nil {
			return err
		}
	}
	return nil
}

// TopicsPerRequest keeps requests about many topics to a modest size.
const TopicsPerRequest = 500

func (c *Client) describePartitions(ctx context.Context, view *cluster.View, req *kmsg.DescribeTopicPartitionsRequest) error {
	for {
		resp, err := req.RequestWith(ctx, c.Any)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, described := range t.Partitions {
				if p := view.Partition(partitionID(deref(t.Topic), described.Partition)); p != nil {
					p.Leader, p.ISR = described.LeaderID, described.ISR
					p.ELR, p.LastKnownELR = described.EligibleLeaderReplicas, described.LastKnownELR
				}
			}
		}
		if resp.NextCursor == nil {
			return nil
		}
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: resp.NextCursor.Topic, Partition: resp.NextCursor.Partition}
	}
}

// LoadConfigs fills in the topics' settings, or only the named keys.
func (c *Client) LoadConfigs(ctx context.Context, topics []*cluster.Topic, keys ...string) error {
	for chunk := range slices.Chunk(topics, TopicsPerRequest) {
		req := kmsg.NewPtrDescribeConfigsRequest()
		byName := make(map[string]*cluster.Topic, len(chunk))
		for _, t := range chunk {
			byName[t.Name] = t
			req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.Name, ConfigNames: keys,
			})
		}
		resp, err := req.RequestWith(ctx, c.Any)
		if err != nil {
			return err
		}
		for _, r := range resp.Resources {
			// A topic may have been deleted since it was listed.
			if r.ErrorCode != 0 && r.ErrorCode != kerr.UnknownTopicOrPartition.Code {
				return fmt.Errorf("settings of topic %s: %w", r.ResourceName, ReplyError(r.ErrorCode, r.ErrorMessage))
			}
			if t := byName[r.ResourceName]; t != nil {
				setConfigs(t, r.Configs)
			}
		}
	}
	return nil
}

const minISRKey = "min.insync.replicas"

func setConfigs(t *cluster.Topic, configs []kmsg.DescribeConfigsResponseResourceConfig) {
	t.Configs = make(map[string]string)
	for _, entry := range configs {
		if entry.Source != kmsg.ConfigSourceDefaultConfig || entry.Name == minISRKey {
			t.Configs[entry.Name] = deref(entry.Value)
		}
		if entry.Name == minISRKey {
			t.DefaultMinISR = entry.Source == kmsg.ConfigSourceDefaultConfig
		}
		t.Overridden = t.Overridden || entry.Source == kmsg.ConfigSourceDynamicTopicConfig
	}
	if n, err := strconv.Atoi(t.Configs[minISRKey]); err == nil {
		t.MinISR = n
	}
	t.UncleanElection = strings.EqualFold(t.Configs[metadata.UncleanElectionKey], "true")
}
