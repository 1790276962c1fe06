package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// loadMoves adds to l the reassignments that are under way.
func (c *cluster) loadMoves(ctx context.Context, l *layout) error {
	req := &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: c.timeoutMillis()}
	resp, err := req.RequestWith(ctx, c.anyBroker())
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, move := range t.Partitions {
			if p := l.partitions[partitionID{t.Topic, move.Partition}]; p != nil {
				p.Replicas, p.Adding, p.Removing = move.Replicas, move.AddingReplicas, move.RemovingReplicas
			}
		}
	}
	return refusal(resp.ErrorCode, resp.ErrorMessage)
}

// layoutWithMoves is layout and loadMoves.
func (c *cluster) layoutWithMoves(ctx context.Context) (*layout, error) {
	l, err := c.layout(ctx)
	if err != nil {
		return nil, err
	}
	return l, c.loadMoves(ctx, l)
}

// loadEligible adds the eligible leader replicas of these topics to l.
func (c *cluster) loadEligible(ctx context.Context, l *layout, topics []*topicState) error {
	if len(topics) == 0 || !c.serves(kmsg.DescribeTopicPartitions) {
		return nil
	}
	for chunk := range slices.Chunk(topics, topicsPerRequest) {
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

const topicsPerRequest = 500

func (c *cluster) pageThrough(ctx context.Context, l *layout, req *kmsg.DescribeTopicPartitionsRequest) error {
	for {
		resp, err := req.RequestWith(ctx, c.anyBroker())
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, described := range t.Partitions {
				if p := l.partitions[partitionID{deref(t.Topic), described.Partition}]; p != nil {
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

// loadConfigs fills in the topics' settings, or only the named keys.
func (c *cluster) loadConfigs(ctx context.Context, topics []*topicState, keys ...string) error {
	for chunk := range slices.Chunk(topics, topicsPerRequest) {
		req := kmsg.NewPtrDescribeConfigsRequest()
		byName := make(map[string]*topicState, len(chunk))
		for _, t := range chunk {
			byName[t.Name] = t
			req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.Name, ConfigNames: keys,
			})
		}
		resp, err := req.RequestWith(ctx, c.anyBroker())
		if err != nil {
			return err
		}
		for _, r := range resp.Resources {
			// A topic may have been deleted since it was listed.
			if r.ErrorCode != 0 && r.ErrorCode != kerr.UnknownTopicOrPartition.Code {
				return fmt.Errorf("settings of topic %s: %w", r.ResourceName, refusal(r.ErrorCode, r.ErrorMessage))
			}
			if t := byName[r.ResourceName]; t != nil {
				t.setConfigs(r.Configs)
			}
		}
	}
	return nil
}

const minISRKey = "min.insync.replicas"

func (t *topicState) setConfigs(configs []kmsg.DescribeConfigsResponseResourceConfig) {
	t.Configs = make(map[string]string)
	for _, entry := range configs {
		if entry.Source != kmsg.ConfigSourceDefaultConfig || entry.Name == minISRKey {
			t.Configs[entry.Name] = deref(entry.Value)
		}
		t.overridden = t.overridden || entry.Source == kmsg.ConfigSourceDynamicTopicConfig
	}
	if n, err := strconv.Atoi(t.Configs[minISRKey]); err == nil {
		t.minISR = n
	}
}

// needed returns how many in-sync replicas p needs to commit writes.
func (t *topicState) needed(p *partitionState) int { return min(t.minISR, len(p.Replicas)) }
