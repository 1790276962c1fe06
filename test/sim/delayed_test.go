package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// withOwnConnections returns the same producer on connections of its own, which are open already.
func (s scenario) withOwnConnections(t *txnProducer) *txnProducer {
	other := *t
	other.client = s.newClient()
	for _, broker := range s.plan.brokers {
		s.check(codeOf(ask[*kmsg.ApiVersionsResponse](other.client, broker, 0, &kmsg.ApiVersionsRequest{})))
	}
	time.Sleep(time.Millisecond)
	return &other
}

func (s scenario) wantRefusedAsDelayed(err error) {
	s.t.Helper()
	s.want(errors.Is(err, kerr.CoordinatorLoadInProgress), "the delayed request got error %v", err)
}

// delayAnEnd has a commit arrive on an old connection when the next transaction, which
// is then aborted, is open. It returns the answer to that commit.
func delayAnEnd(s scenario, meanwhile func(*txnProducer, testTopic)) error {
	t, states, open := s.startTxnProducer(false)
	late := s.withOwnConnections(t)
	defer late.close()
	late.coordinator = states.route()
	s.check(t.commit(open))
	s.openTransfer(t)
	meanwhile(t, states)
	err := late.tryEnd(true)
	if err != nil {
		s.check(t.end(false))
	}
	return err
}

func TestADelayedEndTxnSparesTheNextTransaction(t *testing.T) {
	for name, meanwhile := range map[string]func(*txnProducer, testTopic){
		"one coordinator": func(*txnProducer, testTopic) {},
		"the coordinator goes and returns": func(t *txnProducer, states testTopic) {
			for _, replicas := range [][]int32{{2, 1, 3}, {1, 2, 3}} {
				states.assign(states.name, 0, replicas)
				states.electPreferred()
				states.awaitLeader(time.Second, replicas[0])
				time.Sleep(100 * time.Millisecond)
			}
			t.close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, coordinatorPlan(), func(s scenario) { s.wantRefusedAsDelayed(delayAnEnd(s, meanwhile)) })
		})
	}
}

func TestADelayedAddOpensNoTransaction(t *testing.T) {
	runScenario(t, coordinatorPlan(), func(s scenario) {
		t, _, open := s.startTxnProducer(false)
		late := s.withOwnConnections(t)
		defer late.close()
		s.check(t.commit(open))
		s.wantRefusedAsDelayed(late.addPartition(0))
		time.Sleep(2 * transactionTimeout) // That transaction would now fence the producer.
		s.check(t.commit(s.openTransfer(t)))
	})
}

func TestADelayedOffsetCommitJoinsNoTransaction(t *testing.T) {
	runScenario(t, coordinatorPlan(), func(s scenario) {
		t, _, first := s.startTxnProducer(false)
		late := s.withOwnConnections(t)
		defer late.close()
		s.check(t.commit(first))
		second := s.openTransfer(t)
		s.wantRefusedAsDelayed(late.tryCommitOffset(int64(first)))
		s.check(t.commit(second))
		s.within(time.Second, "the offset is stable", func() bool { return t.checkOffset(t.offsets, t.name, 0, nil) == nil })
	})
}

func TestADelayedWriteJoinsNoTransactionAfterAnAbort(t *testing.T) {
	runScenario(t, coordinatorPlan(), func(s scenario) {
		t, _, _ := s.startTxnProducer(false)
		late := s.withOwnConnections(t)
		defer late.close()
		identity := *t.identity
		identity.Sequence = t.sequences[0]
		builder := batch.Builder{Producer: &identity}
		builder.Add(batch.Record{Value: []byte("given up")})
		request := produceRequest(t.accounts[0], 0, -1, builder.Build())
		request.TransactionID = &t.name

		s.check(t.end(false))
		s.check(t.addPartition(0))
		response, err := ask[*kmsg.ProduceResponse](late.client, t.accounts[0].leader, 11, request)
		s.check(err)
		code := response.Topics[0].Partitions[0].ErrorCode
		s.want(code == kerr.NotEnoughReplicas.Code, "the delayed write got error %v", kerr.ErrorForCode(code))
		t.close() // It reconnects, as one does that has given up on a request.
		s.check(t.commit(s.openTransfer(t)))
	})
}

func TestKafkajsIsRefusedAnOffsetCommitWithAnErrorThatItRetries(t *testing.T) {
	runScenario(t, coordinatorPlan(), func(s scenario) {
		t, _, open := s.startTxnProducer(false)
		kafkajs := s.newClient()
		defer kafkajs.close()
		s.check(codeOf(ask[*kmsg.ApiVersionsResponse](kafkajs, t.offsets.leader, 2, &kmsg.ApiVersionsRequest{})))
		time.Sleep(time.Millisecond)
		s.check(t.commit(open))
		offset := int64(s.openTransfer(t))
		for _, want := range []int16{kerr.UnknownTopicOrPartition.Code, 0} {
			response, err := ask[*kmsg.TxnOffsetCommitResponse](kafkajs, t.offsets.leader, 1, &kmsg.TxnOffsetCommitRequest{
				TransactionalID: t.name, ProducerID: t.identity.ID, ProducerEpoch: t.identity.Epoch, Group: t.name, Generation: -1,
				Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: logTopic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
			})
			s.check(err)
			code := response.Topics[0].Partitions[0].ErrorCode
			s.want(code == want, "got error %d, want %d", code, want)
		}
		s.check(t.commit(int32(offset)))
	})
}

func TestAProducerMayUseSeveralConnections(t *testing.T) {
	runScenario(t, coordinatorPlan(), func(s scenario) {
		t, _, open := s.startTxnProducer(false)
		other := s.withOwnConnections(t)
		defer other.close()
		s.check(t.commit(open))
		open = s.openTransfer(t)
		s.wantRefusedAsDelayed(other.tryEnd(true))
		s.check(other.commit(open))
	})
}
