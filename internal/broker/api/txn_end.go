package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) connection() txn.Connection {
	return txn.Connection{Peer: c.req.Conn.RemoteAddr.String(), Opened: c.req.Conn.Opened()}
}

func (c *call) endTxn(req *kmsg.EndTxnRequest) kmsg.Response {
	producer, next := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, txn.Producer{ID: -1, Epoch: -1}
	err := c.authorize(kmsg.ACLOperationWrite, transactionResource(req.TransactionalID))
	switch {
	case err != nil:
	case req.Version >= 5:
		next, err = c.Transactions.EndAndBumpEpoch(c.context(), req.TransactionalID, producer, req.Commit)
	default:
		err = c.Transactions.End(c.context(), c.connection(), req.TransactionalID, producer, req.Commit)
	}
	return &kmsg.EndTxnResponse{ErrorCode: c.fencedCode(err, 2), ProducerID: next.ID, ProducerEpoch: next.Epoch}
}

// writeTxnMarkers serves coordinators, and operators who abort a transaction by
// hand. It answers partitions in the order that they were asked.
func (c *call) writeTxnMarkers(req *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	resp := &kmsg.WriteTxnMarkersResponse{}
	for _, asked := range req.Markers {
		results := c.writeMarker(asked)
		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: asked.ProducerID}
		for _, t := range asked.Topics {
			topic := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				topic.Partitions = append(topic.Partitions,
					kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: errcode.Of(results[0])})
				results = results[1:]
			}
			answer.Topics = append(answer.Topics, topic)
		}
		resp.Markers = append(resp.Markers, answer)
	}
	return resp
}

func (c *call) writeMarker(m kmsg.WriteTxnMarkersRequestMarker) []error {
	var partitions []txn.Partition
	for _, t := range m.Topics {
		partitions = txn.AppendPartitions(partitions, t.Topic, t.Partitions)
	}
	var refusal error
	switch {
	case !c.fromBroker() && (c.authorize(kmsg.ACLOperationAlter, clusterResource()) != nil || m.Committed):
		// An operator may abort a hanging transaction (KIP-664), and no more.
		refusal = kerr.ClusterAuthorizationFailed
	case m.ProducerID < 0 || m.ProducerEpoch < 0 || len(partitions) > txn.MaxPartitions:
		refusal = kerr.InvalidRequest
	default:
		marker := batch.Marker{ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, CoordinatorEpoch: m.CoordinatorEpoch, Commit: m.Committed}
		return c.Transactions.WriteMarker(c.context(), marker, m.TransactionVersion, partitions)
	}
	return slices.Repeat([]error{refusal}, len(partitions))
}
