//go:build interop

package differential

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

type producer struct {
	id    int64
	epoch int16
}

func transactionActions() []action {
	return []action{
		{(*script).initProducer, changesTransaction, 3},
		{(*script).addPartitions, changesTransaction, 6},
		{(*script).produceInTransaction, changesTransaction, 10},
		{(*script).addOffsets, changesTransaction, 3},
		{(*script).commitInTransaction, changesTransaction, 3},
		{(*script).endTransaction, changesTransaction, 5},
		{(*script).describeTransactions, changesNothing, 3},
		{(*script).fetch, changesNothing, 4},
		{(*script).endOffset, changesNothing, 3},
		{(*script).fetchOffsets, changesNothing, 3},
	}
}

func (s *script) transactionalIDs() []string { return []string{s.prefix + "old", s.prefix + "new"} }

// transactor returns a transactional id and, mostly, its producer. One id keeps to
// the older protocol, and the other to that which raises the epoch at every end.
func (s *script) transactor() (id string, p producer, newer bool) {
	id = one(s, s.transactionalIDs()...)
	p, known := s.producers[id]
	if !known {
		p.id = 1 << 40
	}
	return id, mostly(s, p, producer{p.id, max(0, p.epoch-1)}, producer{p.id, p.epoch + 1}, producer{p.id + 1<<41, p.epoch}), strings.HasSuffix(id, "new")
}

func (s *script) versionFor(newer bool, oldest, firstNew int16) int16 {
	if older := s.version(oldest, firstNew-1); !newer {
		return older
	}
	return firstNew
}

func (s *script) initProducer() kmsg.Request {
	id, p, _ := s.transactor()
	p = mostly(s, producer{-1, -1}, p)
	return &kmsg.InitProducerIDRequest{
		Version: s.version(0, 5), TransactionalID: new(mostly(s, id, id, "")), ProducerID: p.id, ProducerEpoch: p.epoch,
		TransactionTimeoutMillis: mostly[int32](s, 600_000, 0, 1<<30),
	}
}

func (s *script) addPartitions() kmsg.Request {
	id, p, _ := s.transactor()
	return &kmsg.AddPartitionsToTxnRequest{
		Version: s.version(0, 3), TransactionalID: id, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: s.topic(), Partitions: []int32{0, max(1, s.partition())}}},
	}
}

func (s *script) produceInTransaction() kmsg.Request {
	id, p, newer := s.transactor()
	// Kafka refuses an epoch from the future, but then also the true producer's next batch.
	p.epoch = min(p.epoch, s.producers[id].epoch)
	topic, partition := s.topic(), s.partition()
	next := s.sequences[sequenceKey(s.topicID(topic), partition, p.id)+fmt.Sprint("/", p.epoch)]
	w := batch.Builder{Producer: &batch.Producer{ID: p.id, Epoch: p.epoch, Sequence: next, Transactional: true}}
	w.Add(batch.Record{Timestamp: baseTime, Value: []byte("value")})
	return &kmsg.ProduceRequest{
		Version: s.versionFor(newer, 3, 12), TransactionID: &id, Acks: -1, TimeoutMillis: timeoutMillis,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, TopicID: s.topicID(topic), Partitions: []kmsg.ProduceRequestTopicPartition{
			{Partition: partition, Records: w.Build()},
		}}},
	}
}

func (s *script) addOffsets() kmsg.Request {
	id, p, _ := s.transactor()
	return &kmsg.AddOffsetsToTxnRequest{Version: s.version(0, 4), TransactionalID: id, ProducerID: p.id, ProducerEpoch: p.epoch, Group: s.group()}
}

func (s *script) commitInTransaction() kmsg.Request {
	id, p, newer := s.transactor()
	m := mostly(s, member{"", -1}, member{"stranger", 1})
	return &kmsg.TxnOffsetCommitRequest{
		Version: s.versionFor(newer, 0, 5), TransactionalID: id, ProducerID: p.id, ProducerEpoch: p.epoch,
		Group: s.group(), MemberID: m.id, Generation: m.generation,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: s.topic(), Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Partition: s.partition(), Offset: s.offset(), LeaderEpoch: -1},
		}}},
	}
}

func (s *script) endTransaction() kmsg.Request {
	id, p, newer := s.transactor()
	return &kmsg.EndTxnRequest{Version: s.versionFor(newer, 0, 5), TransactionalID: id, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: one(s, true, false)}
}

func (s *script) describeTransactions() kmsg.Request {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: s.transactionalIDs()}
}

func (s *script) endOffset() kmsg.Request {
	return &kmsg.ListOffsetsRequest{Version: s.version(2, 11), ReplicaID: -1, IsolationLevel: one[int8](s, 0, 1), Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: s.topic(), Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: s.partition(), CurrentLeaderEpoch: -1, Timestamp: -1}}},
	}}
}

// settleTransactions waits for markers, which are written after the reply, and
// repeats an InitProducerId that had to abort a transaction first.
func (s *script) settleTransactions(request kmsg.Request, reply kmsg.Response) (kmsg.Response, error) {
	err := testkit.Await(testkit.Context(s.t), func() error {
		described, err := s.broker.do(s.describeTransactions())
		if err != nil {
			return testkit.Fatal(err)
		}
		for _, txn := range described.(*kmsg.DescribeTransactionsResponse).TransactionStates {
			if strings.HasPrefix(txn.State, "Prepare") {
				return errors.New(txn.State)
			}
		}
		if started, ok := reply.(*kmsg.InitProducerIDResponse); ok && started.ErrorCode == kerr.ConcurrentTransactions.Code {
			if reply, err = s.broker.do(request); err != nil {
				return testkit.Fatal(err)
			}
			return kerr.ConcurrentTransactions
		}
		return nil
	})
	return reply, err
}
