package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// describeShareGroup returns nil if there is no share group of that name.
func (c *Client) describeShareGroup(ctx context.Context, name string) (*Group, error) {
	if !c.serves(kmsg.ShareGroupDescribe) || name == "" {
		return nil, nil
	}
	described, err := c.Admin.DescribeShareGroups(ctx, name)
	d := described[name]
	if errors.Is(d.Err, kerr.GroupIDNotFound) || errors.Is(d.Err, kerr.UnsupportedVersion) {
		return nil, nil
	}
	if err := errors.Join(err, d.Err); err != nil {
		return nil, fmt.Errorf("describe group '%s': %w", name, WithHint(err))
	}
	g := newGroup(name, ShareGroup, d.GroupState, d.Assignor, d.Coordinator)
	for _, m := range d.Members {
		g.Members = append(g.Members, GroupMember{ID: m.MemberID, Host: m.ClientHost, ClientID: m.ClientID, Assigned: sortedPartitions(m.Assignment)})
	}
	return g, nil
}

// shareOffsets returns the partitions in which a share group has state. Committed is the
// start offset, which is unknown until the first fetch.
func (c *Client) shareOffsets(ctx context.Context, group string) (map[cluster.PartitionID]GroupOffset, error) {
	req := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}
	status.AskForShareCounts(&req.Groups[0])
	resp, err := req.RequestWith(ctx, c.Kafka)
	offsets := map[cluster.PartitionID]GroupOffset{}
	for _, g := range deref(resp).Groups {
		err = cmp.Or(err, ReplyError(g.ErrorCode, g.ErrorMessage))
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				err = cmp.Or(err, ReplyError(p.ErrorCode, p.ErrorMessage))
				id := partitionID(t.Topic, p.Partition)
				offsets[id] = GroupOffset{PartitionID: id, Committed: unlessNegative(p.StartOffset), Lag: unlessNegative(p.Lag), ShareCounts: status.ShareCountsIn(&p)}
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("offsets of group '%s': %w", group, WithHint(err))
	}
	return offsets, nil
}

func unlessNegative(n int64) *int64 {
	if n < 0 {
		return nil
	}
	return &n
}

// DeleteShareOffsets makes a share group forget how far it got in whole topics. It returns each topic's outcome.
func (c *Client) DeleteShareOffsets(ctx context.Context, group string, ids []cluster.PartitionID) (kadm.DeleteOffsetsResponses, error) {
	topics := ByTopic(ids)
	results, err := c.Admin.DeleteShareGroupOffsets(ctx, group, topics.Topics()...)
	outcomes := kadm.DeleteOffsetsResponses{}
	for topic, partitions := range topics {
		outcomes[topic] = map[int32]error{}
		for index := range partitions {
			outcomes[topic][index], _ = results.Lookup(topic)
		}
	}
	return outcomes, err
}
