package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/errcode"
	"github.com/tidemark-log/tidemark/internal/storage"
)

// Versions of Produce that change transactions.
const (
	produceKnowsAbortable = 11
	produceAddsPartitions = 12
)

// txnVerifications says which of a Produce request's transactional batches may be
// appended. It is nil if the request has no transactional id that it may use.
type txnVerifications struct {
	producer txn.Producer
	byTarget map[partitionRef]*txnVerification
}

type txnVerification struct {
	guard storage.Guard
	err   error
}

// verifyTransaction asks the coordinator, in one go, about every partition that
// the request's transaction has not written to yet. The connection reads nothing
// more meanwhile, so later batches cannot overtake these.
func (c *call) verifyTransaction(req *produceRequest) *txnVerifications {
	if req.transactionalID == nil || c.authorize(kmsg.ACLOperationWrite, transactionResource(*req.transactionalID)) != nil {
		return nil
	}
	v := &txnVerifications{byTarget: map[partitionRef]*txnVerification{}}
	request := txn.Verification{TransactionalID: *req.transactionalID, VerifyOnly: c.req.Version < produceAddsPartitions}
	var open []*txnVerification
	for _, produced := range req.batches {
		to := produced.to
		b, err := batch.Peek(produced.records)
		if err != nil || !b.Transactional() || !v.add(to, b) {
			continue
		}
		verification := v.byTarget[to]
		topic, p, err := c.partition(to, kmsg.ACLOperationWrite)
		if verification.err = err; err != nil || topic.Internal() {
			continue
		}
		verification.guard, verification.err = p.BeginVerification(b.ProducerID(), b.ProducerEpoch(), b.BaseSequence())
		if verification.err == nil && verification.guard != storage.NoGuard {
			request.Partitions = append(request.Partitions, txn.Partition{Topic: topic.Name, Index: to.index})
			open = append(open, verification)
		}
	}
	if request.Producer = v.producer; len(open) > 0 {
		if !c.mayBeKafkajs(kafkajsProduce) { // Its retry of a refused write can drop records.
			request.From = c.connection()
		}
		c.session.batcher.Dispatch() // Earlier requests must not wait for the coordinator.
		for i, err := range c.Transactions.AddOrVerify(c.context(), request) {
			open[i].err = c.abortable(err, produceKnowsAbortable)
			if errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, txn.ErrOldConnection) {
				open[i].err = errcode.New(kerr.NotEnoughReplicas, "%v", err) // which every producer retries
			}
		}
	}
	return v
}

func producerOf(b batch.Batch) txn.Producer {
	return txn.Producer{ID: b.ProducerID(), Epoch: b.ProducerEpoch()}
}

// add makes room for a partition's result, unless it has one or the batch
// is of another producer than the request's first.
func (v *txnVerifications) add(to partitionRef, b batch.Batch) bool {
	if len(v.byTarget) == 0 {
		v.producer = producerOf(b)
	}
	if v.byTarget[to] != nil || producerOf(b) != v.producer {
		return false
	}
	v.byTarget[to] = &txnVerification{}
	return true
}

// guard returns what to append a batch with, or why it must not be.
func (v *txnVerifications) guard(to partitionRef, records []byte) (storage.Guard, error) {
	b, err := batch.Peek(records)
	switch {
	case err != nil || !b.Transactional():
		return storage.NoGuard, nil //nolint:nilerr // The leader's validation has the precise code.
	case v == nil:
		return storage.NoGuard, kerr.TransactionalIDAuthorizationFailed
	case producerOf(b) != v.producer:
		return storage.NoGuard, errcode.New(kerr.InvalidProducerIDMapping, "A request's transactional batches must have one producer.")
	}
	return v.byTarget[to].guard, v.byTarget[to].err
}
