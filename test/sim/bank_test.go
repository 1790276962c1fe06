package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/test/checker"
)

const transactionTimeout = 10 * time.Second

var errGaveUp = errors.New("the producer gave up")

// txnProducer moves money between the two partitions of the bank. Each transfer is a
// transaction that also commits its own number as an offset of the producer's group.
type txnProducer struct {
	*client
	name string // The transactional id, and the group's.
	// txnV2 is transaction version 2: leaders add the partitions, and each end
	// raises the epoch.
	txnV2 bool

	coordinator, offsets *route
	accounts             [2]*route

	identity  *batch.Producer // Nil when it has to get one.
	sequences [2]int32
	// unsure is set once an attempt has failed, and so may still take effect.
	unsure bool
	// skipsAdd leaves out the requests that add to a transaction.
	skipsAdd bool
}

func newTxnProducer(c *client, name string, txnV2 bool) *txnProducer {
	return &txnProducer{
		client: c, name: name, txnV2: txnV2,
		coordinator: newRoute(txn.Topic, 0), offsets: newRoute(group.Topic, 0),
		accounts: [2]*route{newRoute(bankTopic, 0), newRoute(bankTopic, 1)},
	}
}

// openBank starts producers of both protocols, at times one who fences another,
// and those who watch their work.
func (w *world) openBank() {
	names := pick(w.rng, [][]string{{"ann", "bob"}, {"ann", "bob"}, {"ann", "bob", "ann"}, {"ann", "bob", "bob"}})
	for i, name := range names {
		w.goClient(func(c *client) {
			t := newTxnProducer(c, name, i == 0 || i > 1 && c.rng.IntN(2) == 0)
			t.repeat(time.Duration(4+i/2*20)*time.Second, t.work)
		})
	}
	for index := range int32(2) {
		w.goClient(func(c *client) { c.consume(newRoute(bankTopic, index), checker.Committed) })
	}
}

func (t *txnProducer) work() {
	fresh := t.identity == nil
	if fresh && !t.retryUntilDone(t.coordinator, t.begin) {
		return
	}
	// A write that the coordinator was never told of must be refused.
	t.skipsAdd = fresh && !t.txnV2 && t.rng.IntN(5) == 0
	number := t.producers.Add(1)
	err := t.transfer(number)
	switch choice := t.rng.IntN(20); {
	case t.skipsAdd:
		err = errGaveUp
	case err == nil && choice < 14:
		err = t.commit(number)
	case choice == 19:
		err = errGaveUp // The timeout must end it, or the next instance.
	case err == nil || t.txnV2:
		err = t.end(false)
		t.timeline.count("abort")
	}
	// Under the older protocol, only a new epoch keeps a late request out of the
	// next transaction.
	if err != nil || t.unsure && !t.txnV2 {
		t.identity = nil
	}
	if t.rng.IntN(3) == 0 || t.working.Err() != nil {
		t.retryUntilDone(t.offsets, func() error { return t.checkOffset(t.offsets, t.name, 0, t.history.SawOffsets) })
	}
}

// begin starts a new instance, which fences the one before.
func (t *txnProducer) begin() error {
	response, err := ask[*kmsg.InitProducerIDResponse](t.client, t.coordinator.leader, 4, &kmsg.InitProducerIDRequest{
		TransactionalID: &t.name, TransactionTimeoutMillis: millis(transactionTimeout), ProducerID: -1, ProducerEpoch: -1,
	})
	if err := codeOf(response, err); err != nil {
		return err
	}
	t.adopt(response.ProducerID, response.ProducerEpoch)
	return nil
}

func (t *txnProducer) adopt(id int64, epoch int16) {
	t.identity, t.sequences, t.unsure = &batch.Producer{ID: id, Epoch: epoch, Transactional: true}, [2]int32{}, false
}

func (t *txnProducer) transfer(number int32) error {
	amount, from := 1+t.rng.Int64N(1000), t.rng.Int32N(2)
	writes := []checker.Write{{Amount: -amount}, {Amount: amount}}
	for i := range writes {
		w := &writes[i]
		w.ID, w.Transaction, w.Idempotent = checker.ID{Producer: number, Sequence: int64(i)}, int64(number), true
		if w.Partition = (checker.Partition{Topic: bankTopic, Index: from ^ int32(i)}); t.plan.compactBank {
			w.Key = w.String()
		}
		t.history.Send(*w)
	}
	for _, w := range writes {
		if err := t.write(w); err != nil {
			return err
		}
		if t.rng.IntN(3) == 0 {
			t.idle(t.working, 3*time.Second) // Faults should meet open transactions.
		}
	}
	return t.commitOffset(int64(number))
}

// retry repeats a request as Kafka's producer does, but may give up.
func (t *txnProducer) retry(r *route, request func() error) error {
	for t.ctx.Err() == nil {
		err := t.attempt(r, request)
		code, _ := errors.AsType[*kerr.Error](err)
		switch {
		case err == nil:
			return nil
		case slices.Contains([]*kerr.Error{
			kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.TransactionAbortable,
		}, code):
			return err
		case code != nil && !code.Retriable && code != kerr.ConcurrentTransactions:
			t.history.Report(checker.Stuck, "producer %s was refused for good: %v", t.name, t.last)
			return err
		}
		if t.unsure = true; t.rng.IntN(8) == 0 {
			break
		}
	}
	return errGaveUp
}

// version picks a request's version for the producer's protocol.
func (t *txnProducer) version(older, v2 int16) int16 {
	if t.txnV2 {
		return v2
	}
	return older
}

// onlyInV1 makes a request that only the older protocol has.
func (t *txnProducer) onlyInV1(request func() error) error {
	if t.txnV2 || t.skipsAdd {
		return nil
	}
	return t.retry(t.coordinator, request)
}

func (t *txnProducer) write(w checker.Write) error {
	index := w.Partition.Index
	if err := t.onlyInV1(func() error { return t.addPartition(index) }); err != nil {
		return err
	}
	identity, r := *t.identity, t.accounts[index]
	identity.Sequence = t.sequences[index]
	t.sequences[index]++
	builder := batch.Builder{Producer: &identity}
	builder.Add(recordOf(w, t.rng.IntN(200)))
	records := builder.Build()
	return t.retry(r, func() error {
		request := produceRequest(r, 0, -1, records)
		request.TransactionID = &t.name
		response, err := ask[*kmsg.ProduceResponse](t.client, r.leader, t.version(11, 12), request)
		if err != nil {
			return err
		}
		answer := response.Topics[0].Partitions[0]
		if answer.ErrorCode == 0 {
			t.history.Ack(w.ID, answer.BaseOffset)
		}
		return kerr.ErrorForCode(answer.ErrorCode)
	})
}

func (t *txnProducer) addPartition(index int32) error {
	response, err := ask[*kmsg.AddPartitionsToTxnResponse](t.client, t.coordinator.leader, 3, &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: t.name, ProducerID: t.identity.ID, ProducerEpoch: t.identity.Epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: bankTopic, Partitions: []int32{index}}},
	})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

func (t *txnProducer) commitOffset(offset int64) error {
	if err := t.onlyInV1(func() error {
		return codeOf(ask[*kmsg.AddOffsetsToTxnResponse](t.client, t.coordinator.leader, 3, &kmsg.AddOffsetsToTxnRequest{
			TransactionalID: t.name, ProducerID: t.identity.ID, ProducerEpoch: t.identity.Epoch, Group: t.name,
		}))
	}); err != nil {
		return err
	}
	return t.retry(t.offsets, func() error { return t.tryCommitOffset(offset) })
}

func (t *txnProducer) tryCommitOffset(offset int64) error {
	response, err := ask[*kmsg.TxnOffsetCommitResponse](t.client, t.offsets.leader, t.version(4, 5), &kmsg.TxnOffsetCommitRequest{
		TransactionalID: t.name, ProducerID: t.identity.ID, ProducerEpoch: t.identity.Epoch, Group: t.name, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: logTopic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
	})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

func (t *txnProducer) commit(number int32) error {
	t.history.End(int64(number), checker.InDoubt)
	err := t.end(true)
	if err == nil {
		t.history.End(int64(number), checker.Done)
		t.history.Raise(offsetName(t.name, 0), int64(number))
	}
	return err
}

func (t *txnProducer) end(commit bool) error {
	return t.retry(t.coordinator, func() error { return t.tryEnd(commit) })
}

func (t *txnProducer) tryEnd(commit bool) error {
	response, err := ask[*kmsg.EndTxnResponse](t.client, t.coordinator.leader, t.version(4, 5), &kmsg.EndTxnRequest{
		TransactionalID: t.name, ProducerID: t.identity.ID, ProducerEpoch: t.identity.Epoch, Commit: commit,
	})
	if err := codeOf(response, err); err != nil {
		return fmt.Errorf("EndTxn: %w", err)
	}
	if t.txnV2 {
		t.adopt(response.ProducerID, response.ProducerEpoch)
	}
	return nil
}
