package sim

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// askLeader returns the leader that a broker's Metadata names, and how long the answer took.
func (s testTopic) askLeader(broker int32) (leader int32, took time.Duration) {
	s.t.Helper()
	start := time.Now()
	reply, err := ask[*kmsg.MetadataResponse](s.client, broker, 12, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &s.name}}})
	s.check(err)
	return reply.Topics[0].Partitions[0].Leader, time.Since(start)
}

func TestMetadataWaitsForTheSuccessorOfADeadLeader(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		lost, other := s.newTopic("lost", 1, 2, 3), s.newTopic("other", 2, 3, 1)
		lost.write(1)
		s.net.SetDelay(hostOf(9), hostOf(3), 100*time.Millisecond)
		s.machine(1).kill()
		time.Sleep(5 * time.Millisecond)
		leader, took := other.askLeader(3)
		s.want(leader == 2 && took < 20*time.Millisecond, "broker %d was named for the other topic, after %v", leader, took)
		leader, took = lost.askLeader(3)
		s.want(leader == 2 && took < 150*time.Millisecond, "broker %d was named, after %v", leader, took)
	})
}

func TestMetadataWaitsOnlyAMomentForALeaderThatIsNotReplaced(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(1)
		s.net.Cut(hostOf(1), hostOf(3))
		leader, took := topic.askLeader(3)
		s.want(leader == 1 && took < 50*time.Millisecond, "after a cut, broker %d was named after %v", leader, took)

		topic.write(1)
		s.disconnect(9, 1, 2, 3)
		s.machine(1).kill()
		time.Sleep(5 * time.Millisecond)
		for _, limit := range []time.Duration{1020 * time.Millisecond, 20 * time.Millisecond} {
			leader, took = topic.askLeader(3)
			s.want(leader == 1 && took < limit, "with no controller, broker %d was named after %v", leader, took)
		}
	})
}
