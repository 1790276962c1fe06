package api

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/coordinator"
	"github.com/tidemark-log/tidemark/internal/broker/share"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) findCoordinator(req *kmsg.FindCoordinatorRequest) kmsg.Response {
	if req.Version < 4 {
		req.CoordinatorKeys = []string{req.CoordinatorKey}
	}
	coordinatorOf := c.coordinatorLookup(req.CoordinatorType)
	resp := &kmsg.FindCoordinatorResponse{}
	for _, key := range req.CoordinatorKeys {
		answer := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1}
		if b, err := coordinatorOf(key); err != nil {
			answer.ErrorCode, answer.ErrorMessage = errcode.Fields(err)
		} else if at, ok := c.endpointOf(b); ok {
			answer.NodeID, answer.Host, answer.Port = b.ID, at.Host, at.Port
		} else {
			answer.ErrorCode, answer.ErrorMessage = errcode.Fields(kerr.CoordinatorNotAvailable)
		}
		resp.Coordinators = append(resp.Coordinators, answer)
	}
	if req.Version < 4 {
		only := resp.Coordinators[0]
		resp.ErrorCode, resp.ErrorMessage, resp.NodeID, resp.Host, resp.Port = only.ErrorCode, only.ErrorMessage, only.NodeID, only.Host, only.Port
	}
	return resp
}

// coordinatorLookup returns a function that finds the leader of a key's partition,
// or nil if it has none. It tries at most once to create the topic.
func (c *call) coordinatorLookup(keyType int8) func(key string) (*metadata.Broker, error) {
	kind, supported := c.coordinatorTypes[keyType]
	topic := sync.OnceValues(func() (*metadata.Topic, error) { return c.internalTopic(kind) })
	return func(key string) (*metadata.Broker, error) {
		if !supported || keyType == share.KeyType { // Only brokers talk to share coordinators, and they need not ask.
			return nil, errcode.New(kerr.InvalidRequest, "Coordinator type %d is not supported.", keyType)
		}
		if err := c.authorize(kmsg.ACLOperationDescribe, resource{kind.Resource, key}); err != nil {
			return nil, err
		}
		t, err := topic()
		if err != nil {
			return nil, err
		}
		return c.image.Broker(t.Partition(coordinator.PartitionFor(key, t.NumPartitions())).Leader), nil
	}
}
