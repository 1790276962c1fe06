package sim

import (
	"maps"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/test/checker"
)

// staysOffline lets every timeout pass.
func (s testTopic) staysOffline() {
	s.t.Helper()
	time.Sleep(time.Minute)
	s.awaitLeader(0, metadata.NoBroker)
}

func (s scenario) eachBroker(do func(*machine)) {
	for _, id := range s.plan.brokers {
		do(s.machine(id))
	}
}

// startUnmounted ends the brokers, and starts them on empty mount points.
func (s scenario) startUnmounted(end func(*machine)) {
	s.eachBroker(end)
	s.eachBroker(func(m *machine) { m.unmount("/a"); m.start() })
}

func TestPartitionsWaitForTheirVolumes(t *testing.T) {
	combined := defaultPlan()
	combined.controllers, combined.metadataApart = combined.brokers, true
	for roles, p := range map[string]plan{"separate": defaultPlan(), "combined": combined} {
		for how, end := range map[string]func(*machine){"stopped": (*machine).stop, "killed": (*machine).kill} {
			t.Run(roles+" and "+how, func(t *testing.T) { runScenario(t, p, func(s scenario) { awaitTheVolumes(s, end) }) })
		}
	}
}

func awaitTheVolumes(s scenario, end func(*machine)) {
	topic := s.newTopic("t", 1, 2, 3)
	topic.write(100)
	for _, restart := range []func(){
		func() { s.startUnmounted(end) },
		func() { s.eachBroker(end); s.eachBroker((*machine).start) }, // The empty directories are no longer new.
	} {
		restart()
		time.Sleep(time.Minute)
		if topic.state().Leader != metadata.NoBroker {
			_ = topic.tryWrite(10)
			s.t.Error("an empty log leads")
		}
	}
	s.eachBroker(func(m *machine) { end(m); m.mount("/a"); m.start(); time.Sleep(10 * time.Second) })
	s.want(s.checkHealthy() == nil, "the cluster is not whole: %v", s.checkHealthy())
	s.awaitLog(0, event.Offline, "A log directory that may hold it is missing")
	topic.wantReadable(topic.state().Leader, 100)
}

// With the metadata on the volumes too, nothing tells the nodes that there was a cluster.
func TestASecondFoundingLeavesTheRealClusterAlone(t *testing.T) {
	for name, id := range map[string]string{"no id stated": "", "id stated": metadata.NewClusterID()} {
		t.Run(name, func(t *testing.T) {
			p := defaultPlan("tidemark.cluster.id", id)
			p.controllers = p.brokers
			runScenario(t, p, func(s scenario) {
				topic := s.newTopic("t", 1, 2, 3)
				topic.write(100)
				s.startUnmounted((*machine).stop)
				s.want(s.recover(), "no second cluster was founded")
				s.close()
				// The second cluster's topic is another, and the mounts will hide its records.
				first := s.history
				s.history = new(checker.History)
				s.newTopic("t", 1, 2, 3).write(10)
				s.history = first
				s.eachBroker(func(m *machine) {
					m.mayExit.Store(true) // It may refuse to run with the others.
					m.stop()
					m.mount("/a")
					m.start()
					time.Sleep(30 * time.Second)
				})
				s.want(s.recover(), "the real cluster did not return")
				topic.wantReadable(topic.state().Leader, 100)
			})
		})
	}
}

func TestOneVolumeWithAFullCopyIsEnough(t *testing.T) {
	runScenario(t, defaultPlan(), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(5)
		s.machine(1).stop()
		topic.write(5)
		s.startUnmounted((*machine).stop)
		remount := func(m *machine) { m.stop(); m.mount("/a"); m.start() }
		remount(s.machine(1))
		topic.staysOffline()
		remount(s.machine(2))
		topic.awaitISR(5*time.Second, 1, 2, 3)
		topic.wantReadable(2, 10)
	})
}

func TestTheOperatorAcceptsTheLossOfAllVolumes(t *testing.T) {
	wantLoss(t, findingsOf(t, defaultPlan(), func(s scenario) {
		topic, m := s.newTopic("t", 1, 2, 3), s.machine(3)
		topic.write(10)
		before := m.segments("/a/t-0")
		s.startUnmounted((*machine).stop)
		topic.staysOffline()
		s.close()
		s.electUncleanly("t", 0)
		topic.awaitISR(5*time.Second, 1, 2, 3)
		s.awaitLog(0, event.PossibleLoss, "the missing log directories of brokers")
		topic.write(1)

		m.stop()
		m.mount("/a")
		m.start()
		s.awaitLog(5*time.Second, event.PossibleLoss, "Broker 3 truncated offsets 0 to 9")
		s.want(len(m.segments("/a/set-aside")) == len(before), "the old records were not kept aside")
	}))
}

func TestAnEmptyMountPointTakesOnlyItsOwnPartitionsOffline(t *testing.T) {
	p := defaultPlan()
	p.logDirs = []string{"/a", "/b"}
	for _, end := range []func(*machine){(*machine).stop, (*machine).kill} {
		runScenario(t, p, func(s scenario) {
			m := s.machine(1)
			lone, spared, copied := s.newTopic("lone", 1), s.newTopic("spared", 1), s.newTopic("copied", 1, 2, 3)
			for _, topic := range []testTopic{lone, spared, copied} {
				topic.write(5)
			}
			before := m.segments("/a/lone-0")
			s.want(len(before) == 1 && len(m.segments("/a/copied-0")) == 1, "the logs are not where this test expects them")
			end(m)
			m.unmount("/a")
			for range 2 {
				m.start()
				lone.staysOffline()
				copied.awaitISR(0, 1, 2, 3)
				s.close()
				copied.write(5)
				spared.write(5)
				end(m)
			}
			m.mount("/a")
			m.start()
			lone.awaitLeader(5*time.Second, 1)
			s.want(maps.Equal(m.segments("/a/lone-0"), before), "the log has changed")
			s.want(s.recover(), "the broker did not rejoin")
			lone.wantReadable(1, 5)
			spared.wantReadable(1, 15)
		})
	}
}

// The volume comes back with an old copy, and hides the newer one that was made on its mount point.
func TestAMoveDoesNotPassAnOldCopyOffAsTheMissingLog(t *testing.T) {
	p := defaultPlan()
	p.logDirs = []string{"/a", "/b"}
	runScenario(t, p, func(s scenario) {
		m, topic := s.machine(1), s.newTopic("t", 1, 2, 3)
		topic.write(5)
		s.newTopic("other", 1).write(1)
		m.stop()
		m.unmount("/a")
		m.start()
		topic.awaitISR(5*time.Second, 1, 2, 3)
		s.close()
		topic.write(5)
		s.want(len(m.segments("/a/t-0")) == 1, "the new copy is not where this test expects it")
		for _, id := range []int32{2, 3, 1} {
			s.machine(id).stop()
		}
		m.mount("/a")
		m.start()
		topic.staysOffline()
		s.close()
		s.moveLog(1, "t", 0, "/b")
		topic.staysOffline()
		s.machine(3).start()
		s.machine(2).start()
		s.want(s.recover(), "the brokers did not rejoin")
		topic.wantReadable(topic.state().Leader, 10)
	})
}

func TestOneCompleteCopyNeedNotWaitForTheOthers(t *testing.T) {
	for name, test := range map[string]struct {
		plan plan
		end  func(*machine)
	}{
		"killed":            {statedPlan(), (*machine).kill},
		"synced, power cut": {defaultPlan(), (*machine).losePower},
	} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, test.plan, func(s scenario) {
				topic := s.newTopic("t", 1, 2, 3)
				topic.write(10)
				s.eachBroker(func(m *machine) { test.end(m); time.Sleep(time.Second) })
				s.machine(2).start()
				s.within(5*time.Second, "broker 2 serves", func() bool { return s.machine(2).image() != nil })
				topic.awaitLeader(5*time.Second, 2)
				s.machine(1).start()
				topic.awaitISR(5*time.Second, 1, 2)
				topic.wantReadable(2, 10)
			})
		})
	}
}

// Broker 1 is the first to be fenced, and is struck off as the ISR is still large enough.
func outliveTheEligible(s scenario) {
	topic := s.newTopic("t", 1, 2, 3)
	topic.configure("flush.messages", never)
	topic.write(10)
	s.machine(1).kill()
	topic.awaitISR(time.Second, 2, 3)
	s.machine(2).losePower()
	s.machine(3).losePower()
	s.machine(2).start()
	s.machine(3).start()
	time.Sleep(time.Minute)
}

func TestTheBestLogLeadsThoughItWasNotEligible(t *testing.T) {
	runScenario(t, defaultPlan(), outliveTheEligible)
}

// changeFlushing has broker 2 lose records that it took while the topic was not synced.
func changeFlushing(s scenario) {
	topic := s.newTopic("t", 1, 2)
	topic.configure("min.insync.replicas", "2")
	topic.write(5)
	topic.configure("flush.messages", never)
	time.Sleep(time.Second)
	topic.write(5)
	m := s.machine(2)
	m.hangDisk() // So the flush that the new setting calls for never happens.
	topic.configure("flush.messages", "1")
	time.Sleep(100 * time.Millisecond)
	s.machine(1).kill()
	m.losePower()
	m.diskFault.Store(nil)
	m.start()
	time.Sleep(time.Minute)
}

func TestACopyThatWasOnceUnsyncedIsNotComplete(t *testing.T) {
	runScenario(t, defaultPlan(), changeFlushing)
}

// flipTheLastBatch damages broker 2's copy in a way that looks like a torn tail.
func flipTheLastBatch(s scenario) {
	topic, m := s.newTopic("t", 1, 2, 3), s.machine(2)
	s.machine(3).stop()
	topic.write(5)
	withoutWAL((*machine).losePower)(m)
	s.machine(1).kill()
	for file, data := range m.segments("/a/t-0") {
		s.check(m.disk.FlipBit(file, 8*int64(len(data)-2)))
	}
	m.start()
	time.Sleep(time.Minute)
}

func TestADamagedCopyIsNotComplete(t *testing.T) { runScenario(t, defaultPlan(), flipTheLastBatch) }

// writeWithoutVolumes lets whatever leads take writes while no broker has its data.
func writeWithoutVolumes(s scenario) {
	topic := s.newTopic("t", 1, 2, 3)
	topic.write(10)
	s.startUnmounted((*machine).stop)
	time.Sleep(time.Minute)
	s.eachBroker(func(m *machine) { m.stop(); m.mount("/a"); m.start(); time.Sleep(10 * time.Second) })
}
