package ops

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/admin/cluster"
	"github.com/tidemark-log/tidemark/internal/metadata"
)

// describeQuorum returns the voters, and the name of the controllers' listener.
func (c *Client) describeQuorum(ctx context.Context) (voters []kmsg.DescribeQuorumResponseTopicPartitionReplicaState, listener string, err error) {
	req := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}}
	resp, err := req.RequestWith(ctx, c.Any)
	if err != nil {
		return nil, "", err
	}
	err = ReplyError(resp.ErrorCode, resp.ErrorMessage)
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			voters, err = p.CurrentVoters, errors.Join(err, ReplyError(p.ErrorCode, p.ErrorMessage))
		}
	}
	for _, node := range resp.Nodes {
		if len(node.Listeners) > 0 {
			listener = node.Listeners[0].Name
		}
	}
	return voters, listener, err
}

// AddVoter returns once the controller at that address has caught up, and votes.
func (c *Client) AddVoter(ctx context.Context, id int32, host string, port uint16) error {
	_, listener, err := c.describeQuorum(ctx)
	if err != nil {
		return err
	}
	req := kmsg.NewPtrAddRaftVoterRequest()
	req.VoterID, req.TimeoutMillis = id, c.TimeoutMillis()
	req.Listeners = []kmsg.AddRaftVoterRequestListener{{Name: listener, Host: host, Port: port}}
	resp, err := req.RequestWith(ctx, c.Any)
	return cmp.Or(err, ReplyError(deref(resp).ErrorCode, deref(resp).ErrorMessage))
}

// RemoveVoter takes a controller out of the quorum, and returns the voters that are left.
func (c *Client) RemoveVoter(ctx context.Context, id int32) (left cluster.IDs, err error) {
	voters, _, err := c.describeQuorum(ctx)
	if err != nil {
		return nil, err
	}
	req := &kmsg.RemoveRaftVoterRequest{VoterID: id}
	for _, v := range voters {
		if v.ReplicaID == id {
			req.VoterDirectoryID = v.ReplicaDirectoryID
		} else {
			left = append(left, v.ReplicaID)
		}
	}
	resp, err := req.RequestWith(ctx, c.Any)
	if err != nil {
		return nil, err
	}
	return left, ReplyError(resp.ErrorCode, resp.ErrorMessage)
}

const cordonKey = "cordoned.log.dirs"

// Cordon keeps new replicas off these brokers.
func (c *Client) Cordon(ctx context.Context, brokers cluster.IDs) error {
	edits := make(Edits)
	for _, id := range brokers {
		edits[BrokerResource(id)] = map[string]*string{cordonKey: new("*")}
	}
	return c.AlterConfigs(ctx, edits)
}

// Unregister makes the cluster forget a broker that is down and holds nothing.
// It lifts the cordon first, which would otherwise apply to the next broker with that id.
func (c *Client) Unregister(ctx context.Context, id int32) error {
	if err := c.AlterConfigs(ctx, Edits{BrokerResource(id): {cordonKey: nil}}); err != nil {
		return err
	}
	resp, err := (&kmsg.UnregisterBrokerRequest{BrokerID: id}).RequestWith(ctx, c.Any)
	return cmp.Or(err, ReplyError(deref(resp).ErrorCode, deref(resp).ErrorMessage))
}

// RaiseLevel raises the cluster level, or only checks that the controller would.
func (c *Client) RaiseLevel(ctx context.Context, level int16, validateOnly bool) error {
	req := kmsg.NewPtrUpdateFeaturesRequest()
	req.TimeoutMillis, req.ValidateOnly = c.TimeoutMillis(), validateOnly
	req.FeatureUpdates = []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: metadata.LevelFeature, MaxVersionLevel: level, UpgradeType: 1}}
	resp, err := req.RequestWith(ctx, c.Any)
	return cmp.Or(err, ReplyError(deref(resp).ErrorCode, deref(resp).ErrorMessage))
}
