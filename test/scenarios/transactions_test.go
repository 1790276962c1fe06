package scenarios

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/testkit"
)

// eachTransactionVersion runs a scenario with clients of both protocols. The
// options that it is given make a producer with the transactional id "t".
func eachTransactionVersion(t *testing.T, run func(*scenario, []kgo.Opt)) {
	for name, versions := range map[string]*kversion.Versions{"version 1": kversion.V3_5_0(), "version 2": kversion.Stable()} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, coordinated())
			s.create("a", []int32{1, 2, 3})
			s.create("b", []int32{2, 3, 1})
			run(s, []kgo.Opt{kgo.MaxVersions(versions), kgo.TransactionalID("t"), kgo.TransactionTimeout(scenarioTimeout)})
		})
	}
}

// open begins a transaction that writes a value to topics a and b.
func (s *scenario) open(producer *kgo.Client, value string) {
	s.t.Helper()
	testkit.Check(s.t, producer.BeginTransaction())
	testkit.Write(s.t, producer, "a", value)
	testkit.Write(s.t, producer, "b", value)
}

func (s *scenario) transact(producer *kgo.Client, value string, outcome kgo.TransactionEndTry) {
	s.t.Helper()
	s.open(producer, value)
	testkit.Check(s.t, producer.EndTransaction(s.ctx, outcome))
}

// expectCommitted fails unless a topic's committed values begin with these.
func (s *scenario) expectCommitted(topic string, want ...string) {
	s.t.Helper()
	consumer := s.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer consumer.Close()
	testkit.Check(s.t, differs("committed in "+topic, testkit.Poll(s.ctx, consumer, len(want)), want...))
}

func (s *scenario) awaitTransactionState(want string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		admin := s.newAdmin()
		defer admin.Close()
		described, err := admin.DescribeTransactions(s.ctx, "t")
		return errors.Join(err, differs("state", []string{described["t"].State}, want))
	})
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	eachTransactionVersion(t, func(s *scenario, opts []kgo.Opt) {
		producer := s.client(opts...)
		s.transact(producer, "first", kgo.TryCommit)
		s.transact(producer, "aborted", kgo.TryAbort)
		s.open(producer, "open")
		testkit.Write(s.t, s.client(), "a", "plain")
		s.expectCommitted("a", "first")
		stable, err := s.admin.ListCommittedOffsets(s.ctx, "a")
		testkit.Check(s.t, errors.Join(err, differs("last stable offset", []int64{stable["a"][0].Offset}, 4)))
		testkit.Check(s.t, producer.EndTransaction(s.ctx, kgo.TryCommit))
		s.expectCommitted("a", "first", "open", "plain")
		s.expectCommitted("b", "first", "open")
	})
}

func TestVersion2GivesEveryTransactionItsOwnEpoch(t *testing.T) {
	s := begin(t, coordinated())
	s.create("a", []int32{1, 2, 3})
	s.create("b", []int32{2, 3, 1})
	producer := s.client(kgo.TransactionalID("t"), kgo.TransactionTimeout(scenarioTimeout))
	s.transact(producer, "first", kgo.TryCommit)
	id, late, err := producer.ProducerID(s.ctx)
	testkit.Check(s.t, err)
	s.transact(producer, "second", kgo.TryAbort)
	s.open(producer, "third")

	// The second one's abort and its marker arrive once more.
	ended, err := (&kmsg.EndTxnRequest{TransactionalID: "t", ProducerID: id, ProducerEpoch: late}).RequestWith(s.ctx, producer)
	testkit.Check(s.t, err)
	marked := ask[*kmsg.WriteTxnMarkersResponse](s, s.Leader("a", 0), &kmsg.WriteTxnMarkersRequest{Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: id, ProducerEpoch: late + 1, TransactionVersion: 2, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "a", Partitions: []int32{0}}},
	}}})
	testkit.Check(s.t, differs("codes", []int16{ended.ErrorCode, marked.Markers[0].Topics[0].Partitions[0].ErrorCode},
		kerr.ProducerFenced.Code, kerr.InvalidProducerEpoch.Code))
	testkit.Check(s.t, producer.EndTransaction(s.ctx, kgo.TryCommit))
	s.expectCommitted("a", "first", "third")
}

func TestANewProducerFencesTheOldOne(t *testing.T) {
	eachTransactionVersion(t, func(s *scenario, opts []kgo.Opt) {
		zombie := s.client(opts...)
		s.open(zombie, "zombie")
		s.transact(s.client(opts...), "successor", kgo.TryCommit)
		if err := zombie.EndTransaction(s.ctx, kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
			s.t.Errorf("the old producer's commit: %v", err)
		}
		s.expectCommitted("a", "successor")
	})
}

func TestAnAbandonedTransactionTimesOut(t *testing.T) {
	eachTransactionVersion(t, func(s *scenario, opts []kgo.Opt) {
		producer := s.client(append(opts, kgo.TransactionTimeout(time.Second))...)
		testkit.Check(s.t, producer.BeginTransaction())
		// On a slow machine the timeout may come first, which is as good.
		_ = producer.ProduceSync(s.ctx, &kgo.Record{Topic: "a", Value: []byte("abandoned")})
		testkit.Write(s.t, s.client(), "a", "plain")
		s.expectCommitted("a", "plain")
		s.awaitTransactionState("CompleteAbort")
	})
}

func TestATransactionOutlivesItsCoordinator(t *testing.T) {
	eachTransactionVersion(t, func(s *scenario, opts []kgo.Opt) {
		producer := s.client(opts...)
		s.open(producer, "kept")
		s.Kill(s.Leader("__transaction_state", 0))
		testkit.Check(s.t, producer.EndTransaction(s.ctx, kgo.TryCommit))
		s.expectCommitted("a", "kept")
		s.expectCommitted("b", "kept")
	})
}

func TestANewCoordinatorFinishesWhatWasPrepared(t *testing.T) {
	eachTransactionVersion(t, func(s *scenario, opts []kgo.Opt) {
		producer := s.client(opts...)
		s.open(producer, "kept")
		first := s.Leader("__transaction_state", 0)
		holder := without(first)[0]
		s.create("single", []int32{holder})
		testkit.Write(s.t, producer, "single", "kept")
		s.Stop(holder) // so one marker cannot be written
		testkit.Check(s.t, producer.EndTransaction(s.ctx, kgo.TryCommit))
		s.awaitTransactionState("PrepareCommit")
		s.Kill(first)
		s.Restart(first, holder)
		s.awaitTransactionState("CompleteCommit")
		for _, topic := range []string{"a", "b", "single"} {
			s.expectCommitted(topic, "kept")
		}
	})
}

func TestAWriteOutsideTheTransactionIsRefused(t *testing.T) {
	s := begin(t, coordinated())
	s.create("a", []int32{1, 2, 3})
	id, epoch, err := s.client(kgo.TransactionalID("t")).ProducerID(s.ctx)
	testkit.Check(s.t, err)
	for _, tc := range []struct {
		version  int16
		txnID    *string
		producer batch.Producer
		want     *kerr.Error
	}{
		{10, new("t"), batch.Producer{ID: id, Epoch: epoch}, kerr.InvalidTxnState},
		{11, new("t"), batch.Producer{ID: id, Epoch: epoch}, kerr.TransactionAbortable},
		{12, new("t"), batch.Producer{ID: id, Epoch: epoch + 1}, kerr.InvalidProducerEpoch},
		{12, new("t"), batch.Producer{ID: id + 1}, kerr.InvalidProducerIDMapping},
		{12, nil, batch.Producer{ID: id, Epoch: epoch}, kerr.TransactionalIDAuthorizationFailed},
	} {
		tc.producer.Transactional = true
		testkit.Eventually(s.t, func() error {
			req := produceRequest("a", -1, batchOf(&tc.producer, "stray"))
			req.Version, req.TransactionID = tc.version, tc.txnID
			if got := deliver(s.ctx, s.dial(1), req).err; !errors.Is(got, tc.want) {
				return fmt.Errorf("%+v: got %w", tc, got)
			}
			return nil
		})
	}
	if s.logged(1, "a", "stray") {
		t.Error("a refused batch was appended")
	}
}

func TestPendingOffsetsAreUnstableUntilTheirTransactionEnds(t *testing.T) {
	s := begin(t, coordinated())
	s.create("a", []int32{1, 2, 3})
	client := s.client(kgo.TransactionalID("t"), kgo.TransactionTimeout(scenarioTimeout), kgo.MaxVersions(kversion.V3_5_0()))
	id, epoch, err := client.ProducerID(s.ctx)
	testkit.Check(s.t, err)
	commit := func() error {
		resp, err := (&kmsg.TxnOffsetCommitRequest{
			TransactionalID: "t", Group: "billing", ProducerID: id, ProducerEpoch: epoch, Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "a", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 7}}}},
		}).RequestWith(s.ctx, client)
		testkit.Check(s.t, err)
		return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
	}
	if err := commit(); !errors.Is(err, kerr.InvalidTxnState) {
		t.Fatalf("offsets for a group outside the transaction: %v", err)
	}
	added, err := (&kmsg.AddOffsetsToTxnRequest{TransactionalID: "t", ProducerID: id, ProducerEpoch: epoch, Group: "billing"}).RequestWith(s.ctx, client)
	testkit.Check(s.t, err)
	testkit.Check(s.t, errors.Join(kerr.ErrorForCode(added.ErrorCode), commit()))

	s.Kill(s.Leader("__consumer_offsets", 0))
	var fetched *kmsg.OffsetFetchResponse
	testkit.Eventually(s.t, func() error { // The new coordinator's first answer after it has loaded its log is the one that counts.
		fetched = ask[*kmsg.OffsetFetchResponse](s, s.Leader("__consumer_offsets", 0), &kmsg.OffsetFetchRequest{
			Version: 7, Group: "billing", RequireStable: true, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "a", Partitions: []int32{0}}},
		})
		if fetched.ErrorCode == kerr.CoordinatorLoadInProgress.Code {
			return kerr.CoordinatorLoadInProgress
		}
		return nil
	})
	if len(fetched.Topics) == 0 || fetched.Topics[0].Partitions[0].ErrorCode != kerr.UnstableOffsetCommit.Code {
		t.Fatalf("fetched %+v", fetched)
	}
	ended, err := (&kmsg.EndTxnRequest{TransactionalID: "t", ProducerID: id, ProducerEpoch: epoch, Commit: true}).RequestWith(s.ctx, client)
	testkit.Check(s.t, err)
	testkit.Check(s.t, kerr.ErrorForCode(ended.ErrorCode))
	testkit.Eventually(s.t, func() error { return differs("committed", []int64{s.committed("billing", "a")}, 7) })
}

// lostItsCoordinator recognises how franz-go gives up a transaction, before any
// commit, when its metadata drops a dead broker that it still has cached as the
// coordinator. Only a new client gets over that.
func lostItsCoordinator(err error) bool {
	return err != nil && strings.HasSuffix(err.Error(), "unknown broker")
}

func TestACopyIsExactWhileEachBrokerDiesInTurn(t *testing.T) {
	eachTransactionVersion(t, func(s *scenario, opts []kgo.Opt) {
		values := numbered("v", 30)
		testkit.Write(s.t, s.client(), "a", values...)
		start := func() *kgo.GroupTransactSession {
			session, err := kgo.NewGroupTransactSession(clientOptions(s.ctx, s.Addrs(), append(opts,
				kgo.ConsumerGroup("copier"), kgo.ConsumeTopics("a"), kgo.HeartbeatInterval(100*time.Millisecond),
				kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)...)
			testkit.Check(s.t, err)
			return session
		}
		session := start()
		defer func() { session.Close() }()
		replaced := func(err error) bool {
			if !lostItsCoordinator(err) {
				testkit.Check(s.t, err)
				return false
			}
			session.Close()
			session = start()
			return true
		}
		for next, victim := 0, int32(1); next < len(values); {
			records := session.PollRecords(s.ctx, 2).Records()
			testkit.Check(s.t, s.ctx.Err())
			if replaced(session.Begin()) {
				continue
			}
			var failed kgo.FirstErrPromise
			for _, r := range records {
				session.Produce(s.ctx, &kgo.Record{Topic: "b", Value: r.Value}, failed.Promise())
			}
			kill := victim <= 3 && next >= int(victim)*6
			if kill {
				s.Kill(victim)
			}
			committed, err := session.End(s.ctx, kgo.TransactionEndTry(failed.Err() == nil))
			if !replaced(err) && committed && len(records) > 0 {
				last, _ := strconv.Atoi(strings.TrimPrefix(string(records[len(records)-1].Value), "v"))
				next = last + 1
			}
			if kill {
				s.Restart(victim)
				for _, topic := range []string{"a", "b", "__consumer_offsets", "__transaction_state"} {
					s.awaitISR(victim, topic, 1, 2, 3)
				}
				victim++
			}
		}
		s.expectCommitted("b", values...)
	})
}

func TestBadTransactionRequestsGetTheCodeOfTheirVersion(t *testing.T) {
	s := begin(t, coordinated())
	s.create("a", []int32{1, 2, 3})
	var id int64
	for range 2 { // The second fences epoch 0.
		var err error
		id, _, err = s.client(kgo.TransactionalID("t")).ProducerID(s.ctx)
		testkit.Check(s.t, err)
	}
	coordinator := s.Leader("__transaction_state", 0)
	s.awaitLeader(coordinator, "a", 1)
	before := s.replica(coordinator, "__transaction_state").End

	initialize := func(version int16, timeout int32, producerID int64, epoch int16) int16 {
		return ask[*kmsg.InitProducerIDResponse](s, coordinator, &kmsg.InitProducerIDRequest{
			Version: version, TransactionalID: new("t"), TransactionTimeoutMillis: timeout, ProducerID: producerID, ProducerEpoch: epoch,
		}).ErrorCode
	}
	add := func(version, epoch int16, partitions ...int32) int16 {
		return ask[*kmsg.AddPartitionsToTxnResponse](s, coordinator, &kmsg.AddPartitionsToTxnRequest{
			Version: version, TransactionalID: "t", ProducerID: id, ProducerEpoch: epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "a", Partitions: partitions}},
		}).Topics[0].Partitions[0].ErrorCode
	}
	commit := func(version int16, txnID string, epoch int16) int16 {
		return ask[*kmsg.EndTxnResponse](s, coordinator, &kmsg.EndTxnRequest{
			Version: version, TransactionalID: txnID, ProducerID: id, ProducerEpoch: epoch, Commit: true,
		}).ErrorCode
	}
	for i, tc := range []struct {
		got  int16
		want *kerr.Error
	}{
		{initialize(4, 900_001, -1, -1), kerr.InvalidTransactionTimeout},
		{initialize(4, 1000, id, -1), kerr.InvalidRequest},
		{initialize(3, 1000, id, 0), kerr.InvalidProducerEpoch},
		{initialize(4, 1000, id, 0), kerr.ProducerFenced},
		{add(1, 0, 0), kerr.InvalidProducerEpoch},
		{add(2, 0, 0), kerr.ProducerFenced},
		{add(3, 1, 9), kerr.UnknownTopicOrPartition},
		{add(3, 1, 0, 9), kerr.OperationNotAttempted},
		{commit(1, "t", 0), kerr.InvalidProducerEpoch},
		{commit(2, "t", 0), kerr.ProducerFenced},
		{commit(4, "t", 1), kerr.InvalidTxnState},
		{commit(5, "t", 1), kerr.InvalidTxnState},
		{commit(5, "unknown", 1), kerr.InvalidProducerIDMapping},
		{commit(5, "", 1), kerr.InvalidRequest},
	} {
		if tc.got != tc.want.Code {
			t.Errorf("case %d: got %v, want %v", i, kerr.ErrorForCode(tc.got), tc.want)
		}
	}
	if after := s.replica(coordinator, "__transaction_state").End; after != before || before == 0 {
		t.Errorf("the coordinator's log went from offset %d to %d", before, after)
	}
}
