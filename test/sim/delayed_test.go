package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// twin returns the same producer on connections of its own, which are open already.
func (s scene) twin(t *teller) *teller {
	other := *t
	other.client = s.newClient()
	for _, broker := range s.plan.brokers {
		s.check(codeOf(ask[*kmsg.ApiVersionsResponse](other.client, broker, 0, &kmsg.ApiVersionsRequest{})))
	}
	time.Sleep(time.Millisecond)
	return &other
}

func (s scene) wantRefusedAsDelayed(err error) {
	s.t.Helper()
	s.want(errors.Is(err, kerr.CoordinatorLoadInProgress), "the delayed request got error %v", err)
}

// delayAnEnd has a commit arrive on an old connection when the next transaction, which
// is then aborted, is open. It returns the answer to that commit.
func delayAnEnd(s scene, meanwhile func(*teller, subject)) error {
	t, states, open := s.hireTeller(false)
	late := s.twin(t)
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
	for name, meanwhile := range map[string]func(*teller, subject){
		"one coordinator": func(*teller, subject) {},
		"the coordinator goes and returns": func(t *teller, states subject) {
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
			play(t, coordinatorStage(), func(s scene) { s.wantRefusedAsDelayed(delayAnEnd(s, meanwhile)) })
		})
	}
}

func TestADelayedAddOpensNoTransaction(t *testing.T) {
	play(t, coordinatorStage(), func(s scene) {
		t, _, open := s.hireTeller(false)
		late := s.twin(t)
		defer late.close()
		s.check(t.commit(open))
		s.wantRefusedAsDelayed(late.addPartition(0))
		time.Sleep(2 * transactionTimeout) // That transaction would now fence the teller.
		s.check(t.commit(s.openTransfer(t)))
	})
}

func TestADelayedOffsetCommitJoinsNoTransaction(t *testing.T) {
	play(t, coordinatorStage(), func(s scene) {
		t, _, first := s.hireTeller(false)
		late := s.twin(t)
		defer late.close()
		s.check(t.commit(first))
		second := s.openTransfer(t)
		s.wantRefusedAsDelayed(late.tryCommitOffset(int64(first)))
		s.check(t.commit(second))
		s.within(time.Second, "the offset is stable", func() bool { return t.checkOffset(t.offsets, t.name, 0, nil) == nil })
	})
}

func TestAProducerMayUseSeveralConnections(t *testing.T) {
	play(t, coordinatorStage(), func(s scene) {
		t, _, open := s.hireTeller(false)
		other := s.twin(t)
		defer other.close()
		s.check(t.commit(open))
		open = s.openTransfer(t)
		s.wantRefusedAsDelayed(other.tryEnd(true))
		s.check(other.commit(open))
	})
}
