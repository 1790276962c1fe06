package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// MemberTasks is what a member of a streams group runs. A task is named subtopology_partition.
type MemberTasks struct {
	Process string   `json:"processId"`
	Active  []string `json:"activeTasks"`
	Standby []string `json:"standbyTasks"`
	Warmup  []string `json:"warmupTasks"`
}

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
	inputs := inputsOf(deref(d.Topology))
	for _, m := range d.Members {
		read, tasks := make(kadm.TopicsSet), m.Assignment
		for _, ids := range tasks.ActiveTasks {
			for _, topic := range inputs[ids.SubtopologyID] {
				read.Add(topic, ids.Partitions...)
			}
		}
		g.Members = append(g.Members, GroupMember{
			ID: m.MemberID, InstanceID: deref(m.InstanceID), Host: m.ClientHost, ClientID: m.ClientID, Assigned: sortedPartitions(read),
			MemberTasks: &MemberTasks{m.ProcessID, taskNames(tasks.ActiveTasks), taskNames(tasks.StandbyTasks), taskNames(tasks.WarmupTasks)},
		})
	}
	return g, nil
}

// inputsOf returns the topics that each subtopology reads.
func inputsOf(topology kmsg.StreamsGroupDescribeResponseGroupTopology) map[string][]string {
	inputs := map[string][]string{}
	for _, s := range topology.Subtopologies {
		inputs[s.SubtopologyID] = s.SourceTopics
		for _, topic := range s.RepartitionSourceTopics {
			inputs[s.SubtopologyID] = append(inputs[s.SubtopologyID], topic.Topic)
		}
	}
	return inputs
}

func taskNames(tasks []kmsg.TaskIDs) []string {
	names := []string{}
	for _, ids := range tasks {
		for _, partition := range ids.Partitions {
			names = append(names, fmt.Sprintf("%s_%d", ids.SubtopologyID, partition))
		}
	}
	return names
}
