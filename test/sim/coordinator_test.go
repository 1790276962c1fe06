package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/broker/group"
	"github.com/tidemark-log/tidemark/internal/protocol/batch"
)

// coordinatorPlan has a broker to spare, and coordinators that give up before
// their clients do.
func coordinatorPlan() plan {
	p := statedPlan("offsets.commit.timeout.ms", "2000")
	p.brokers = []int32{1, 2, 3, 4}
	return p
}

// commitOffset commits from outside the group, at the coordinator of the moment.
func (s testTopic) commitOffset(offset int64) {
	s.t.Helper()
	m := &member{client: s.client, route: s.route(), generation: -1}
	s.within(time.Second, "the offset is committed", func() bool { return m.commit(0, offset) == nil })
}

func (s testTopic) fetchOffset(from *route) error { return s.checkOffset(from, readersGroup, 0, nil) }

// depose cuts broker 1 off from these nodes, and waits until it has a successor
// that can commit. It does not hear of that.
func (s testTopic) depose(from ...int32) {
	s.t.Helper()
	s.disconnect(1, from...)
	s.awaitLeader(10*time.Second, 2)
	s.awaitISR(10*time.Second, 2, 3)
	time.Sleep(10 * time.Millisecond)
}

// readFromTheDeposed asks a coordinator for an offset that its successor has raised.
func readFromTheDeposed(s scenario, depose func(testTopic)) error {
	s.newTopic(logTopic, 1, 2, 3)
	offsets := s.newTopic(group.Topic, 1, 2, 3)
	offsets.commitOffset(1)
	old := offsets.route()
	depose(offsets)
	offsets.commitOffset(2)
	s.check(offsets.fetchOffset(offsets.route()))
	return offsets.fetchOffset(old)
}

func cutOffFromAll(s testTopic) { s.depose(2, 3, 4, 9) }

func TestDeposedCoordinatorTellsNoOffsets(t *testing.T) {
	for name, depose := range map[string]func(testTopic){
		"cut off from all":            cutOffFromAll,
		"cut off from the controller": func(s testTopic) { s.depose(9) },
		"last in its ISR": func(s testTopic) {
			s.machine(3).stop()
			s.machine(2).stop()
			s.awaitISR(time.Second, 1)
			time.Sleep(10 * time.Millisecond)
			s.disconnect(1, 2, 3, 9)
			s.machine(2).start()
			s.machine(3).start()
			s.depose()
		},
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, coordinatorPlan(), func(s scenario) {
				err := readFromTheDeposed(s, depose)
				s.want(errors.Is(err, kerr.CoordinatorNotAvailable), "the deposed coordinator answered with error %v", err)
			})
		})
	}
}

func TestReadingOffsetsTakesOneRoundTripAndOutlastsAStall(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		s.newTopic(logTopic, 1, 2, 3)
		offsets := s.newTopic(group.Topic, 1, 2, 3)
		offsets.commitOffset(1)
		fetchWithin := func(limit time.Duration) {
			start := time.Now()
			s.check(offsets.fetchOffset(offsets.route()))
			s.want(time.Since(start) <= limit, "the fetch took %v, want at most %v", time.Since(start), limit)
		}
		time.Sleep(time.Minute)
		fetchWithin(2 * s.plan.latency)
		s.disconnect(3, 1)
		fetchWithin(3 * time.Second)
		offsets.awaitISR(0, 1, 2)
	})
}

func TestCoordinatorWithADamagedLogMakesWay(t *testing.T) {
	runScenario(t, statedPlan("tidemark.scrub.interval.ms", "86400000"), func(s scenario) {
		s.newTopic(logTopic, 1, 2, 3)
		offsets := s.newTopic(group.Topic, 1, 2, 3)
		offsets.commitOffset(1)
		time.Sleep(time.Minute) // The scrub that follows the start is over.
		s.check(s.machine(2).disk.FlipBit("/a/"+group.Topic+"-0/00000000000000000000.log", 8*(batch.HeaderSize+5)))
		s.machine(1).stop()
		offsets.awaitLeader(time.Second, 3)
		s.within(time.Second, "the offset can be read", func() bool { return offsets.fetchOffset(offsets.route()) == nil })
		s.awaitLog(time.Second, event.Damage, group.Topic)
	})
}
