package api

import (
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
)

// metadataTopic is the name by which Kafka's tools ask about the quorum.
const metadataTopic = "__cluster_metadata"

// describeQuorum is answered by any node, and at once even without a quorum (KIP-595).
func (c *call) describeQuorum(req *kmsg.DescribeQuorumRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeQuorumResponse()
	if err := c.authorize(kmsg.ACLOperationDescribe, clusterResource()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
		return resp
	}
	if len(req.Topics) != 1 || req.Topics[0].Topic != metadataTopic ||
		len(req.Topics[0].Partitions) != 1 || req.Topics[0].Partitions[0].Partition != 0 {
		resp.ErrorCode, resp.ErrorMessage = errcode.Fields(errcode.New(kerr.UnknownTopicOrPartition, "Only partition 0 of %s has a quorum.", metadataTopic))
		return resp
	}
	view := c.Quorum(c.context())
	resp.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: metadataTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{quorumPartition(view)}}}
	listener := c.config.InterBrokerListener
	if len(c.config.ControllerListeners) > 0 {
		listener = c.config.ControllerListeners[0]
	}
	for _, m := range view.Controllers {
		host, port, _ := net.SplitHostPort(m.Address)
		if number, err := strconv.ParseUint(port, 10, 16); err == nil {
			resp.Nodes = append(resp.Nodes, kmsg.DescribeQuorumResponseNode{
				NodeID: m.ID, Listeners: []kmsg.DescribeQuorumResponseNodeListener{{Name: listener, Host: host, Port: uint16(number)}},
			})
		}
	}
	return resp
}

func quorumPartition(view status.Quorum) kmsg.DescribeQuorumResponseTopicPartition {
	p := kmsg.DescribeQuorumResponseTopicPartition{LeaderID: view.Leader, LeaderEpoch: int32(view.Epoch), HighWatermark: view.Committed}
	listed := map[int32]bool{}
	var missing []int32
	for _, m := range view.Controllers {
		listed[m.ID] = true
		if m.Missing {
			missing = append(missing, m.ID)
		}
		if m.Learner {
			p.Observers = append(p.Observers, quorumReplica(m))
		} else {
			p.CurrentVoters = append(p.CurrentVoters, quorumReplica(m))
		}
	}
	for _, m := range view.Brokers {
		if !listed[m.ID] {
			p.Observers = append(p.Observers, quorumReplica(m))
		}
	}
	// Kafka's tool breaks on a reply without a leader, and would spend a minute
	// on an error that can be retried.
	if view.Leader == metadata.NoBroker {
		p.ErrorCode, p.ErrorMessage = errcode.Fields(errcode.New(kerr.BrokerNotAvailable,
			"There is no active controller. Of %d controllers, these do not answer: %v.", len(view.Controllers), missing))
	}
	return p
}

func quorumReplica(m status.Member) kmsg.DescribeQuorumResponseTopicPartitionReplicaState {
	millis := func(t time.Time) int64 { return max(t.UnixMilli(), -1) }
	return kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
		ReplicaID: m.ID, ReplicaDirectoryID: m.Directory, LogEndOffset: m.End,
		LastFetchTimestamp: millis(m.Heard), LastCaughtUpTimestamp: millis(m.CaughtUp),
	}
}

func (c *call) addRaftVoter(req *kmsg.AddRaftVoterRequest) kmsg.Response {
	_, err := alterCluster[kmsg.Response](c, req, req.TimeoutMillis)
	resp := kmsg.NewPtrAddRaftVoterResponse()
	resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
	return resp
}

func (c *call) removeRaftVoter(req *kmsg.RemoveRaftVoterRequest) kmsg.Response {
	_, err := alterCluster[kmsg.Response](c, req, 0)
	resp := kmsg.NewPtrRemoveRaftVoterResponse()
	resp.ErrorCode, resp.ErrorMessage = errcode.Fields(err)
	return resp
}
