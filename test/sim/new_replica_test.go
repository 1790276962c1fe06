package sim

import (
	"testing"
	"time"
)

// These tests have a replica that begins at its leader's end, and so is in sync without a record.

// replaceDisk has a follower rejoin the ISR, which is then as given, with an empty disk.
func (s testTopic) replaceDisk(id int32, isr ...int32) {
	s.t.Helper()
	s.machine(id).destroy(s.machine(id).disk.Wipe)
	time.Sleep(time.Second)
	s.machine(id).start()
	s.awaitISR(15*time.Second, isr...)
}

func TestReplicaWithoutRecordsKeepsItsOffsetThroughAPowerLoss(t *testing.T) {
	runScenario(t, bucketPlan(), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2, 3)
		topic.write(10)
		topic.awaitOffloaded(10)
		topic.replaceDisk(2, 1, 2, 3)
		s.machine(3).kill()
		topic.awaitISR(15*time.Second, 1, 2)
		s.machine(1).kill()
		s.machine(2).losePower()
		time.Sleep(5 * time.Second)
		topic.startAlone(2)
		s.close()
		end := s.replica(2, topic.route()).End
		s.want(end == 10, "broker 2 leads with a log that ends at offset %d, want 10", end)
	})
}

// The old leader's last record was never committed, and another took its offset. The leader that
// it returns to has no epochs from that time, by which to tell.
func TestLeaderWithoutEpochsAdmitsNoDivergentLog(t *testing.T) {
	runScenario(t, bucketPlan(), func(s scenario) {
		topic := s.newTopic(logTopic, 1, 2, 3)
		topic.write(10)
		s.disconnect(1, 2, 3, 9)
		s.want(topic.tryWrite(1) != nil, "a leader that is cut off committed a record")
		s.machine(1).kill()
		topic.awaitLeader(15*time.Second, 2)
		topic.write(1)
		topic.awaitOffloaded(11)
		topic.replaceDisk(3, 2, 3)
		topic.failOver(3)

		s.net.Heal()
		s.machine(1).start()
		topic.awaitISR(15*time.Second, 1, 3)
		topic.failOver(1)
		s.close()
		s.recover()
		topic.write(1)
		topic.awaitOffloaded(12)
		topic.wantReadable(topic.state().Leader, 12)
	})
}
