package sim

import (
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/controller/quorum"
)

// combinedPlan is three nodes that are both brokers and controllers.
func combinedPlan() plan {
	p := statedPlan()
	p.controllers = p.brokers
	return p
}

func TestWritesResumeASecondAfterAnyNodeFreezes(t *testing.T) {
	runScenario(t, combinedPlan(), func(s scenario) {
		for _, name := range []string{"controller", "other"} {
			frozen := s.image().ControllerID
			if name == "other" {
				frozen = frozen%3 + 1
			}
			next := frozen%3 + 1
			topic := s.newTopic(name, frozen, next, next%3+1)
			topic.write(1)
			time.Sleep(time.Second)
			s.net.Pause(hostOf(frozen))
			start := time.Now()
			topic.awaitLeader(1100*time.Millisecond, next)
			topic.write(1)
			s.want(time.Since(start) < 1200*time.Millisecond, "with the %s frozen, a write took until %v", name, time.Since(start))
			s.healNetwork()
			topic.awaitISR(10*time.Second, 1, 2, 3)
		}
	})
}

// Each way takes 60 ms, and connections break now and then.
func TestNoFailoverWhenAllNodesAreFarApart(t *testing.T) {
	runScenario(t, combinedPlan(), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		for _, from := range s.machines {
			for _, to := range s.machines {
				if from != to {
					s.net.SetDelay(from.host, to.host, 60*time.Millisecond)
				}
			}
		}
		before := s.image()
		for i := range int32(12) {
			topic.write(10)
			s.net.Cut(hostOf(before.ControllerID), hostOf((before.ControllerID+i%2)%3+1))
			time.Sleep(5 * time.Second)
		}
		s.want(s.image().Position.ControllerEpoch == before.Position.ControllerEpoch, "there was an election")
		s.want(topic.state().PartitionEpoch == 0 && !s.timeline.mentions(event.Broker, "no heartbeat"), "a broker was fenced or left the ISR")

		time.Sleep(quorum.LateMemory) // A heartbeat that needs a new connection is late.
		frozen := before.ControllerID
		s.net.Pause(hostOf(frozen))
		s.within(2500*time.Millisecond, "a real freeze is noticed", func() bool { return s.image().Broker(frozen).Fenced })
		s.want(s.timeline.mentions(event.Broker, "no heartbeat"), "no event tells of it")
	})
}
