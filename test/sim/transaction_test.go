package sim

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/broker/txn"
	"github.com/tidemark-log/tidemark/test/checker"
)

// startTxnProducer opens a bank that brokers 4 and 2 lead, and whose coordinator is
// broker 1. The producer has committed one transfer and has another open.
func (s scenario) startTxnProducer(txnV2 bool) (t *txnProducer, states testTopic, open int32) {
	s.newTopic(logTopic, 2, 3, 4)
	s.newTopic(group.Topic, 2, 3, 4)
	s.createAssigned(bankTopic, []int32{4, 2, 3}, []int32{2, 3, 4})
	states = s.newTopic(txn.Topic, 1, 2, 3)
	t = newTxnProducer(s.client, "ann", txnV2)
	for start := time.Now(); t.attempt(t.coordinator, t.begin) != nil; {
		s.want(time.Since(start) < time.Minute, "the producer could not begin: %v", t.last)
	}
	s.check(t.commit(s.openTransfer(t)))
	return t, states, s.openTransfer(t)
}

func (s scenario) openTransfer(t *txnProducer) (number int32) {
	s.t.Helper()
	number = s.producers.Add(1)
	s.check(t.transfer(number))
	return number
}

// commitAtTheDeposed uses the older protocol, under which a commit looks like a
// retry to a coordinator that has not seen the transaction begin.
func commitAtTheDeposed(s scenario) error {
	t, states, open := s.startTxnProducer(false)
	s.check(t.commit(open))
	s.check(t.tryEnd(true)) // A retry waits for the markers.
	old := states.route()
	cutOffFromAll(states)

	t.coordinator = states.route()
	open = s.openTransfer(t)
	t.coordinator = old
	s.history.End(int64(open), checker.InDoubt)
	err := t.tryEnd(true)
	if err == nil {
		s.history.End(int64(open), checker.Done)
	}
	return err
}

func TestDeposedCoordinatorAcknowledgesNoCommit(t *testing.T) {
	runScenario(t, coordinatorPlan(), func(s scenario) {
		err := commitAtTheDeposed(s)
		s.want(errors.Is(err, kerr.CoordinatorNotAvailable), "the deposed coordinator answered with error %v", err)
	})
}

// loseThePrepareRecord has a coordinator that reaches one of the two accounts, and
// none of its followers, decide on a commit. Its successor lets the transfer time out.
func loseThePrepareRecord(s scenario) {
	t, states, open := s.startTxnProducer(true)
	s.disconnect(1, 2, 3)
	s.history.End(int64(open), checker.InDoubt)
	s.want(t.tryEnd(true) != nil, "a commit was acknowledged that no follower has")
	s.machine(1).kill()
	s.net.Cut(hostOf(1), hostOf(2))
	s.net.Cut(hostOf(1), hostOf(3))
	states.awaitLeader(5*time.Second, 2)
	time.Sleep(transactionTimeout)
}

func TestMarkersWaitForThePrepareRecord(t *testing.T) {
	runScenario(t, coordinatorPlan(), loseThePrepareRecord)
}

// delayAMarker holds an abort marker up in the network until another coordinator
// has sent its own, and the next transaction is open.
func delayAMarker(s scenario, txnV2 bool) {
	t, states, _ := s.startTxnProducer(txnV2)
	s.net.Block(hostOf(1), hostOf(4))
	s.check(t.tryEnd(false))
	time.Sleep(100 * time.Millisecond)
	s.machine(1).kill()
	states.awaitLeader(5*time.Second, 2)
	time.Sleep(100 * time.Millisecond)

	t.coordinator = states.route()
	open := s.openTransfer(t)
	s.net.Unblock(hostOf(1), hostOf(4))
	time.Sleep(100 * time.Millisecond)
	s.check(t.commit(open))
}

func TestLateMarkerSparesTheNextTransaction(t *testing.T) {
	for _, txnV2 := range []bool{false, true} {
		t.Run(fmt.Sprint("renews=", txnV2), func(t *testing.T) {
			runScenario(t, coordinatorPlan(), func(s scenario) { delayAMarker(s, txnV2) })
		})
	}
}
