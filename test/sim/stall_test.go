package sim

import (
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/event"
)

func TestStalledFollowerHoldsUpCommitsForThreeSeconds(t *testing.T) {
	for name, stall := range map[string]func(scene) (end func()){
		"stuck disk": func(s scene) func() { return s.machine(3).hangDisk() },
		"cut link":   func(s scene) func() { s.part(3, 1); return s.healNetwork },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, stage(), func(s scene) {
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
	play(t, stage("min.insync.replicas", "1"), func(s scene) {
		topic := s.newTopic("t", 1, 2)
		defer s.machine(2).hangDisk()()
		s.want(topic.tryWrite(1) != nil, "a record was acknowledged with one copy")
		time.Sleep(20 * time.Second)
		topic.awaitISR(0, 1, 2)
	})
}

func TestStalledLeaderHandsOverInsteadOfEvicting(t *testing.T) {
	for name, stall := range map[string]func(scene) (end func()){
		"stuck disk": func(s scene) func() { return s.machine(1).hangDisk() },
		"cut off":    func(s scene) func() { s.part(1, 2, 3); return s.healNetwork },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, stage(), func(s scene) {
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
