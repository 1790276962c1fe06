package sim

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/test/checker"
)

func TestStalledFollowerHoldsUpCommitsForUnderThreeSeconds(t *testing.T) {
	for name, stall := range map[string]func(scenario) (end func()){
		"stuck disk": func(s scenario) func() { return s.machine(3).hangDisk() },
		"cut link":   func(s scenario) func() { s.disconnect(3, 1); return s.healNetwork },
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, statedPlan(), func(s scenario) {
				topic := s.newTopic("t", 1, 2, 3)
				topic.write(1)
				defer stall(s)()
				start := time.Now()
				topic.write(20)
				s.want(time.Since(start) < 3*time.Second, "the writes took %v", time.Since(start))
				topic.awaitISR(0, 1, 2)
				s.want(s.image().Broker(3).Active(), "the follower was fenced, which is not the case to be tested")
			})
		})
	}
}

func TestTheLastFollowerIsNotEvictedEarly(t *testing.T) {
	runScenario(t, statedPlan("min.insync.replicas", "1"), func(s scenario) {
		topic := s.newTopic("t", 1, 2)
		defer s.machine(2).hangDisk()()
		s.want(topic.tryWrite(1) != nil, "a record was acknowledged with one copy")
		time.Sleep(20 * time.Second)
		topic.awaitISR(0, 1, 2)
	})
}

func TestStalledLeaderHandsOverInsteadOfEvicting(t *testing.T) {
	for name, stall := range map[string]func(scenario) (end func()){
		"stuck disk":  func(s scenario) func() { return s.machine(1).hangDisk() },
		"stuck reads": func(s scenario) func() { return s.hangReads(1) },
		"cut off":     func(s scenario) func() { s.disconnect(1, 2, 3); return s.healNetwork },
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, statedPlan(), func(s scenario) {
				topic := s.newTopic("t", 1, 2, 3)
				topic.write(1)
				defer stall(s)()
				start := time.Now()
				s.want(topic.tryWrite(1) != nil, "a stalled leader acknowledged a record")
				topic.awaitLeader(6*time.Second-time.Since(start), 2, 3)
				topic.write(1)
				for _, follower := range []string{"Broker 2 left", "Broker 3 left"} {
					s.want(!s.timeline.mentions(event.ISRShrink, follower), "%s the ISR", follower)
				}
			})
		})
	}
}

func TestLeaderHandsOverWhenAConsumersReadHangs(t *testing.T) {
	runScenario(t, statedPlan("tidemark.scrub.bytes.per.second", "0"), func(s scenario) {
		topic, other := s.newTopic("t", 1, 2, 3), s.newTopic("other", 1, 2, 3)
		topic.write(5)
		defer s.hangReads(1)()
		start := time.Now()
		var consumer sync.WaitGroup
		c := s.newClient()
		consumer.Go(func() {
			defer c.close()
			_, _ = c.fetch(topic.route(), 1, checker.Uncommitted, 0, 0) // It hangs until the client gives up.
		})
		defer consumer.Wait()
		topic.awaitLeader(4*time.Second, 2, 3)
		s.want(time.Since(start) > 2*time.Second, "the leader gave up after only %v", time.Since(start))
		other.awaitLeader(0, 1)
	})
}

// hangReads makes a broker's reads of topic t wait until free is called, or the run ends.
func (s scenario) hangReads(broker int32) (free func()) {
	m := s.machine(broker)
	free = m.hangDisk()
	hang := *m.diskFault.Load()
	m.diskFault.Store(new(vfs.Hook(func(op vfs.Op) error {
		if op.Kind != vfs.OpRead || !strings.HasPrefix(op.Path, "/a/t-0/") {
			return nil
		}
		return hang(op)
	})))
	return free
}
