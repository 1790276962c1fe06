package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// describeStreamsGroup returns nil if there is no streams group of that name.
func (c *Client) describeStreamsGroup(ctx context.Context, name string) (*Group, error) {
	if !c.serves(kmsg.StreamsGroupDescribe) || name == "" {
		return nil, nil
	}
	found := c.Admin.FindGroupCoordinators(ctx, name)[name] // The client does not route this request.
	d, err := kmsg.StreamsGroupDescribeResponseGroup{}, found.Err
	if err == nil {
		var resp *kmsg.StreamsGroupDescribeResponse
		resp, err = (&kmsg.StreamsGroupDescribeRequest{Groups: []string{name}}).RequestWith(ctx, c.Kafka.Broker(int(found.NodeID)))
		for _, d = range deref(resp).Groups {
			err = ReplyError(d.ErrorCode, d.ErrorMessage)
		}
	}
	if errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.UnsupportedVersion) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("describe group '%s': %w", name, WithHint(err))
	}
	g := newGroup(name, StreamsGroup, d.State, deref(d.AssignorName), kadm.BrokerDetail{NodeID: found.NodeID, Host: found.Host, Port: found.Port})
	for _, m := range d.Members {
		read := make(kadm.TopicsSet)
		tasks, byTopic := status.TasksOf(d.Topology, m)
		for topic, partitions := range byTopic {
			read.Add(topic, partitions...)
		}
		g.Members = append(g.Members, GroupMember{
			ID: m.MemberID, InstanceID: deref(m.InstanceID), Host: m.ClientHost, ClientID: m.ClientID, Assigned: sortedPartitions(read), MemberTasks: tasks,
		})
	}
	return g, nil
}
