package scenarios

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/protocol/batch"
	"github.com/tidemark-log/tidemark/internal/protocol/status"
	"github.com/tidemark-log/tidemark/internal/testkit"
	"github.com/tidemark-log/tidemark/tidemarktest"
)

func TestTheNextInSyncReplicaTakesOverWithoutLossOrDuplicate(t *testing.T) {
	s := begin(t, tidemarktest.Config{})
	s.create("orders", []int32{1, 3, 2})
	id, _, err := s.client().ProducerID(s.ctx)
	testkit.Check(s.t, err)
	first := func() []byte { return batchOf(&batch.Producer{ID: id}, "A", "B") }
	if got := <-s.send(1, "orders", -1, first()); got != (produced{}) {
		t.Fatalf("the first write: %+v", got)
	}

	s.Kill(1)
	if leader := s.Leader("orders", 0); leader != 3 {
		t.Fatalf("broker %d leads, although 3 is next in the assignment", leader)
	}
	if got := <-s.send(3, "orders", -1, first()); got != (produced{}) {
		t.Errorf("the retry must get the first offset again: %+v", got)
	}
	if got := <-s.send(3, "orders", -1, batchOf(&batch.Producer{ID: id, Sequence: 2}, "C")); got != (produced{offset: 2}) {
		t.Errorf("the next write: %+v", got)
	}
	testkit.Check(s.t, differs("visible", s.visible(3, "orders"), "A", "B", "C"))
}

func TestAnOldLeaderDropsWhatNobodyCopied(t *testing.T) {
	s := begin(t, tidemarktest.Config{})
	s.create("orders", []int32{1, 2, 3})
	s.put(1, "orders", -1, "shared")
	s.Isolate(1)
	s.put(1, "orders", 1, "orphan-1", "orphan-2")
	s.Kill(1)
	s.Heal(1)

	s.put(s.Leader("orders", 0), "orders", -1, "successor")
	s.Restart(1)
	s.awaitISR(2, "orders", 1, 2, 3)
	s.awaitIdentical("orders", 1, 2, 3)
	if s.logged(1, "orders", "orphan") {
		t.Error("the old leader kept records that were never committed")
	}
	s.expect("orders", "shared", "successor")
}

func (s *scenario) controllerEpoch(observer int32) int64 {
	s.t.Helper()
	view, err := status.Ask(s.ctx, s.dial(observer), status.Request{Quorum: true})
	testkit.Check(s.t, err)
	return view.Quorum.Epoch
}

func without(id int32) []int32 {
	return slices.DeleteFunc([]int32{1, 2, 3}, func(other int32) bool { return other == id })
}

func TestAnotherControllerTakesOver(t *testing.T) {
	s := begin(t, tidemarktest.Config{})
	old := s.Controller()
	rest := without(old)
	s.create("led-there", append([]int32{old}, rest...))
	s.create("elsewhere", rest)
	s.put(old, "led-there", -1, "before")
	epoch := s.controllerEpoch(rest[0])

	s.Kill(old)
	// Each of these is one attempt, which would fail if the partition paused.
	for _, value := range numbered("unpaused-", 20) {
		s.put(rest[0], "elsewhere", -1, value)
	}
	testkit.Write(s.t, s.client(), "led-there", "after")
	s.expect("led-there", "before", "after")
	if next := s.controllerEpoch(s.Controller()); next <= epoch {
		t.Errorf("the controller's epoch went from %d to %d", epoch, next)
	}
	if p := s.view(rest[0], "elsewhere"); p.LeaderEpoch != 0 {
		t.Errorf("a partition with no copy on the dead node had an election: %+v", p)
	}
}

func TestADeposedControllerChangesNothing(t *testing.T) {
	s := begin(t, tidemarktest.Config{})
	old := s.Controller()
	rest := without(old)
	s.create("orders", append([]int32{old}, rest...))
	s.Isolate(old)

	create := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 500,
		Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "zombie", NumPartitions: 1, ReplicationFactor: 1}}}
	if answer := ask[*kmsg.CreateTopicsResponse](s, old, create).Topics[0]; answer.ErrorCode == 0 {
		t.Error("a controller that was cut off created a topic")
	}
	stranded := s.send(old, "orders", -1, batchOf(nil, "stranded"))
	s.put(s.Leader("orders", 0), "orders", -1, "agreed")

	s.Heal(old)
	if got := <-stranded; got.err == nil {
		t.Errorf("a leader that was cut off acknowledged offset %d", got.offset)
	}
	s.awaitISR(old, "orders", 1, 2, 3)
	s.awaitIdentical("orders", 1, 2, 3)
	s.expect("orders", "agreed")
	if s.view(old, "zombie").LeaderID != unknownTopic {
		t.Error("the deposed controller's topic came to be")
	}
}
