package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
)

func (c *call) addPartitionsToTxn(req *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	if req.Version >= 4 {
		return c.addPartitionsForBroker(req)
	}
	var partitions []txn.Partition
	for _, t := range req.Topics {
		partitions = txn.AppendPartitions(partitions, t.Topic, t.Partitions)
	}
	refusal := c.authorize(kmsg.ACLOperationWrite, transactionResource(req.TransactionalID))
	own := make([]error, len(partitions))
	for i, p := range partitions {
		if own[i] = refusal; refusal == nil {
			own[i] = c.checkTxnPartition(p)
		}
	}
	var shared error = kerr.OperationNotAttempted
	if refusal == nil && !slices.ContainsFunc(own, func(err error) bool { return err != nil }) {
		shared = c.Transactions.Add(c.context(), c.connection(), req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, partitions)
	}
	resp := &kmsg.AddPartitionsToTxnResponse{}
	for _, t := range req.Topics {
		answer := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			answer.Partitions = append(answer.Partitions,
				kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: index, ErrorCode: c.fencedCode(cmp.Or(own[0], shared), 2)})
			own = own[1:]
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

func (c *call) checkTxnPartition(p txn.Partition) error {
	if isInternal(p.Topic) {
		return kerr.TopicAuthorizationFailed
	}
	t, err := c.topic(named(p.Topic), kmsg.ACLOperationWrite)
	if err == nil && t.Partition(p.Index) == nil {
		return kerr.UnknownTopicOrPartition
	}
	return err
}

// addPartitionsForBroker serves the versions that only brokers send. It answers
// partitions in the order that they were asked.
func (c *call) addPartitionsForBroker(req *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	if !c.fromBroker() {
		return &kmsg.AddPartitionsToTxnResponse{ErrorCode: kerr.ClusterAuthorizationFailed.Code}
	}
	resp := &kmsg.AddPartitionsToTxnResponse{}
	for _, asked := range req.Transactions {
		request := txn.Verification{
			TransactionalID: asked.TransactionalID, VerifyOnly: asked.VerifyOnly,
			Producer: txn.Producer{ID: asked.ProducerID, Epoch: asked.ProducerEpoch},
		}
		for _, t := range asked.Topics {
			request.Partitions = txn.AppendPartitions(request.Partitions, t.Topic, t.Partitions)
		}
		results := c.Transactions.ServeAddOrVerify(c.context(), request)
		answer := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: asked.TransactionalID}
		for _, t := range asked.Topics {
			topic := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{
					Partition: index, ErrorCode: errcode.Of(c.abortable(results[0], 5)),
				})
				results = results[1:]
			}
			answer.Topics = append(answer.Topics, topic)
		}
		resp.Transactions = append(resp.Transactions, answer)
	}
	return resp
}

func (c *call) addOffsetsToTxn(req *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	err := c.authorize(kmsg.ACLOperationWrite, transactionResource(req.TransactionalID))
	if err == nil {
		err = c.authorize(kmsg.ACLOperationRead, groupResource(req.Group))
	}
	if err == nil {
		// The producer may speak of a group before anybody has looked for its coordinator.
		_, err = c.internalTopic(c.Groups.Type())
	}
	if err == nil {
		err = c.Transactions.AddGroup(c.context(), c.connection(), req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, req.Group)
	}
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: c.fencedCode(err, 2)}
}
