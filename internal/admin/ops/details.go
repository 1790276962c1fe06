package ops

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// LoadMoves adds to l the reassignments that are under way.
func (c *Client) LoadMoves(ctx context.Context, l *Layout) error {
	moves, err := c.listMoves(ctx)
	l.setMoves(moves)
	return err
}

func (c *Client) listMoves(ctx context.Context) ([]kmsg.ListPartitionReassignmentsResponseTopic, error) {
	resp, err := (&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: c.TimeoutMillis()}).RequestWith(ctx, c.Any)
	if err != nil {
		return nil, err
	}
	return resp.Topics, Refusal(resp.ErrorCode, resp.ErrorMessage)
}

func (l *Layout) setMoves(moves []kmsg.ListPartitionReassignmentsResponseTopic) {
	for _, t := range moves {
		for _, move := range t.Partitions {
			if p := l.Partitions[PartitionID{t.Topic, move.Partition}]; p != nil {
				p.Replicas, p.Adding, p.Removing = move.Replicas, move.AddingReplicas, move.RemovingReplicas
			}
		}
	}
}

// LayoutWithMoves is Layout and LoadMoves. It lists the moves both before and
// after: the old and new replicas of one that starts or ends meanwhile would
// otherwise pass for a partition with more copies.
func (c *Client) LayoutWithMoves(ctx context.Context) (*Layout, error) {
	before, err := c.listMoves(ctx)
	if err != nil {
		return nil, err
	}
	l, err := c.Layout(ctx)
	if err != nil {
		return nil, err
	}
	l.setMoves(before)
	return l, c.LoadMoves(ctx, l)
}

// LoadEligible adds the eligible leader replicas of these topics to l.
func (c *Client) LoadEligible(ctx context.Context, l *Layout, topics []*Topic) error {
	if len(topics) == 0 || !c.serves(kmsg.DescribeTopicPartitions) {
		return nil
	}
	for chunk := range slices.Chunk(topics, TopicsPerRequest) {
		req := kmsg.NewPtrDescribeTopicPartitionsRequest()
		for _, t := range chunk {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: t.Name})
		}
		if err := c.pageThrough(ctx, l, req); err != nil {
			return err
		}
	}
	return nil
}

// TopicsPerRequest keeps requests about many topics to a modest size.
const TopicsPerRequest = 500

func (c *Client) pageThrough(ctx context.Context, l *Layout, req *kmsg.DescribeTopicPartitionsRequest) error {
	for {
		resp, err := req.RequestWith(ctx, c.Any)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, described := range t.Partitions {
				if p := l.Partitions[PartitionID{Topic: deref(t.Topic), Partition: described.Partition}]; p != nil {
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
func (c *Client) LoadConfigs(ctx context.Context, topics []*Topic, keys ...string) error {
	for chunk := range slices.Chunk(topics, TopicsPerRequest) {
		req := kmsg.NewPtrDescribeConfigsRequest()
		byName := make(map[string]*Topic, len(chunk))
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
				return fmt.Errorf("settings of topic %s: %w", r.ResourceName, Refusal(r.ErrorCode, r.ErrorMessage))
			}
			if t := byName[r.ResourceName]; t != nil {
				t.setConfigs(r.Configs)
			}
		}
	}
	return nil
}

const minISRKey = "min.insync.replicas"

func (t *Topic) setConfigs(configs []kmsg.DescribeConfigsResponseResourceConfig) {
	t.Configs = make(map[string]string)
	for _, entry := range configs {
		if entry.Source != kmsg.ConfigSourceDefaultConfig || entry.Name == minISRKey {
			t.Configs[entry.Name] = deref(entry.Value)
		}
		t.Overridden = t.Overridden || entry.Source == kmsg.ConfigSourceDynamicTopicConfig
	}
	if n, err := strconv.Atoi(t.Configs[minISRKey]); err == nil {
		t.MinISR = n
	}
}

// Needed returns how many in-sync replicas p needs to commit writes.
func (t *Topic) Needed(p *Partition) int { return min(t.MinISR, p.Factor()) }
