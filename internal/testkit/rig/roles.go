package rig

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ActiveController returns the id of the quorum's leader. Metadata cannot tell:
// there Kafka names a random broker.
func ActiveController(ctx context.Context, client kmsg.Requestor) (id int32, err error) {
	request := kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}}
	err = Await(ctx, func() error {
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 || reply.Topics[0].Partitions[0].LeaderID < 0 {
			return errors.Join(errors.New("the quorum names no leader"), kerr.ErrorForCode(reply.ErrorCode))
		}
		id = reply.Topics[0].Partitions[0].LeaderID
		return kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
	})
	return id, err
}
