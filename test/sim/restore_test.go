package sim

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/base/vfs"
	"github.com/tidemark-log/tidemark/internal/controller/recovery"
	"github.com/tidemark-log/tidemark/internal/node"
)

const refusesOlder = "refuses older metadata"

func combinedRoles() plan {
	p := statedPlan()
	p.controllers = []int32{1, 2, 3}
	return p
}

func (s scenario) each(do func(*machine), ids ...int32) {
	for _, m := range s.machines {
		if len(ids) == 0 || slices.Contains(ids, m.id) {
			do(m)
		}
	}
}

// allSegments returns every broker's records, those that are set aside too.
func (s scenario) allSegments() (all []map[string]string) {
	s.each(func(m *machine) {
		segments := m.segments("/a")
		delete(segments, m.metadataLog())
		all = append(all, segments)
	})
	return all
}

func (s scenario) wantUntouched(before []map[string]string) {
	s.t.Helper()
	s.want(slices.EqualFunc(before, s.allSegments(), maps.Equal), "the logs on the brokers' disks have changed")
}

func (s scenario) producerID() int64 {
	s.close()
	p := &producer{client: s.client, route: newRoute("any", 0), idempotent: true}
	s.check(p.identify())
	return p.identity.ID
}

// recoverOn follows the runbook on one controller, and waits for the cluster to be whole.
func (s scenario) recoverOn(id int32, where node.RecoveryOptions) *node.Recovery {
	s.t.Helper()
	m := s.machine(id)
	m.stop()
	plan, err := m.planRecovery(where)
	s.check(err)
	s.check(plan.Apply(s.ctx, nil))
	s.want(s.recover(), "the cluster did not come back")
	s.close()
	return plan
}

func TestRestoredMetadataIsRefusedAndThenRecovered(t *testing.T) {
	for name, p := range map[string]plan{"one controller": statedPlan(), "combined roles": combinedRoles()} {
		t.Run(name, func(t *testing.T) {
			runScenario(t, p, func(s scenario) {
				old, deleted := s.newTopic("old", 1, 2, 3), s.newTopic("deleted", 1, 2, 3)
				old.write(3)
				backup := s.backUpMetadata()
				s.check(s.deleteTopic(deleted.route().id))
				s.machine(1).stop()
				s.want(s.recover(), "broker 1 did not come back")
				s.close()
				young := s.newTopic("young", 2, 3, 1)
				young.write(5)
				old.write(3)
				handedOut, epoch := s.producerID(), old.state().LeaderEpoch

				s.each((*machine).stop)
				before := s.allSegments()
				s.check(backup.restore())
				s.each((*machine).start)
				s.awaitLog(20*time.Second, event.Controller, refusesOlder)
				time.Sleep(time.Minute)
				s.want(s.image().ClusterID == "", "a broker serves from the restored metadata")
				s.wantUntouched(before)

				plan := s.recoverOn(p.controllers[0], node.RecoveryOptions{})
				s.want(slices.Equal(plan.Regained, []string{"young"}), "it took back %v", plan.Regained)
				s.want(s.image().Topic("deleted") == nil, "a deleted topic is back")
				s.want(old.state().LeaderEpoch > epoch && s.producerID() > handedOut, "an epoch or a producer id is used again")
				young.write(5)
				young.wantReadable(young.state().Leader, 10)
				old.wantReadable(old.state().Leader, 6)
			})
		})
	}
}

func TestRestoredMetadataIsRefusedOnceItHasGrownPastTheBrokers(t *testing.T) {
	p := statedPlan()
	p.brokers = []int32{1, 2, 3, 4}
	runScenario(t, p, func(s scenario) {
		s.machine(4).kill()
		time.Sleep(time.Second)
		s.machine(4).start()
		s.want(s.recover(), "broker 4 did not come back")
		s.close()
		backup := s.backUpMetadata()
		young := s.newTopic("young", 1, 2, 3)
		young.write(5)
		seen := s.image().Position
		s.each((*machine).stop)
		s.check(backup.restore())

		// A broker with an empty disk knows no better, and helps the other history along.
		s.machine(4).destroy(s.machine(4).disk.Wipe)
		for range 10 {
			s.each((*machine).stop, 4, 9)
			s.each((*machine).start, 4, 9)
			s.within(10*time.Second, "broker 4 serves", func() bool { return s.machine(4).image() != nil })
		}
		now := s.image().Position
		s.want(now.ControllerEpoch > seen.ControllerEpoch && now.Sequence > seen.Sequence+10, "the history has only grown to %v, from %v", now, seen)
		before := s.allSegments()
		s.each((*machine).start)
		s.awaitLog(20*time.Second, event.Controller, refusesOlder)
		s.wantUntouched(before)

		s.machine(4).mayExit.Store(true)
		plan := s.recoverOn(9, node.RecoveryOptions{})
		s.want(slices.Equal(plan.Diverged, []int32{4}), "brokers %v have diverged", plan.Diverged)
		young.wantReadable(young.state().Leader, 5)
	})
}

func TestALogOfAnotherHistoryIsSetAsideAndCopiedAnew(t *testing.T) {
	p := statedPlan()
	p.acks = 1
	findings := findingsOf(t, p, func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(2)
		time.Sleep(time.Second)
		backup := s.backUpMetadata()
		s.each((*machine).stop, 9)
		s.each((*machine).stop, 1, 3)
		s.each((*machine).start, 9, 1)
		s.within(20*time.Second, "1 and 2 are in sync", func() bool { return topic.state().LeaderEpoch > 0 && len(topic.state().ISR) == 2 })
		s.close()
		topic.write(5)
		time.Sleep(time.Second)
		s.each((*machine).stop)

		// Broker 3 has seen nothing since the backup, and leads in an epoch that is taken.
		s.check(backup.restore())
		s.each((*machine).start, 9, 3)
		s.within(20*time.Second, "broker 3 leads", func() bool { return s.machine(3).image() != nil && topic.state().Leader == 3 })
		s.close()
		topic.write(3)
		s.each((*machine).start, 1, 2)
		time.Sleep(time.Second)
		s.machine(3).mayExit.Store(true)
		s.recoverOn(9, node.RecoveryOptions{})
		s.want(maps.Equal(s.machine(3).segments("/a/t-0"), s.machine(2).segments("/a/t-0")), "the replicas differ")
		s.want(len(s.machine(3).segments("/a/set-aside")) == 1, "broker 3 did not keep its old log")
	})
	wantLoss(t, findings) // Of the three records that the other history took.
}

func TestTheOnlyControllerLosesItsDisk(t *testing.T) {
	for name, p := range map[string]plan{"a stated cluster id": statedPlan("tidemark.cluster.id", "AAAAAAAAAAAAAAAAAAAAAg"), "none": statedPlan()} {
		for _, brokersRun := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", brokers run: ", brokersRun), func(t *testing.T) {
				runScenario(t, p, func(s scenario) {
					topic := s.newTopic("t", 1, 2, 3)
					topic.write(5)
					s.each(func(m *machine) { m.mayExit.Store(true) })
					if s.machine(1).stop(); !brokersRun {
						s.each((*machine).stop)
					}
					before := s.allSegments()
					controller := s.machine(9)
					controller.destroy(controller.disk.Wipe)
					controller.start()
					time.Sleep(10 * time.Second)
					s.machine(1).start()
					time.Sleep(time.Minute)
					s.want(s.timeline.says("n1", "tidemark controllers recover"), "broker 1 does not name the cure")
					s.wantUntouched(before)

					controller.destroy(controller.disk.Wipe)
					s.each((*machine).start, 1, 2, 3)
					time.Sleep(time.Second)
					s.recoverOn(9, node.RecoveryOptions{Brokers: []string{brokerAt(2)}})
					topic.write(5)
					topic.wantReadable(topic.state().Leader, 10)
				})
			})
		}
	}
}

func TestALoneNodeRecoversFromItsOwnCopy(t *testing.T) {
	p := statedPlan("min.insync.replicas", "1")
	p.controllers, p.brokers = []int32{1}, []int32{1}
	runScenario(t, p, func(s scenario) {
		topic, m := s.newTopic("t", 1), s.machine(1)
		topic.write(5)
		m.stop()
		s.check(m.disk.RemoveAll(path.Dir(m.metadataLog())))
		m.mayExit.Store(true)
		m.start()
		s.within(time.Second, "it names the cure", func() bool { return s.timeline.says("n1", "tidemark controllers recover") })
		s.recoverOn(1, node.RecoveryOptions{})
		topic.wantReadable(1, 5)
	})
}

func TestTwoOfThreeControllersAreLostAndTheOldQuorumIsFenced(t *testing.T) {
	p := separateRoles()
	p.brokers = []int32{4, 5, 6}
	runScenario(t, p, func(s scenario) {
		topic := s.newTopic("t", 4, 5, 6)
		topic.write(5)
		_, err := s.machine(1).planRecovery(node.RecoveryOptions{})
		s.want(errors.Is(err, node.ErrNothingToRecover) || s.image().ControllerID == 1, "with a quorum at work: %v", err)

		s.each((*machine).kill, 2, 3)
		time.Sleep(5 * time.Second)
		topic.write(5)
		plan, err := s.machine(1).planRecovery(node.RecoveryOptions{})
		s.check(err)
		s.want(errors.Is(plan.Apply(s.ctx, nil), vfs.ErrLocked), "the log of a running controller was replaced")
		s.machine(1).stop()
		plan, err = s.machine(1).planRecovery(node.RecoveryOptions{})
		s.check(err)
		s.check(plan.Apply(s.ctx, nil))
		s.machine(1).start()
		s.within(10*time.Second, "the brokers follow the new quorum", func() bool { return s.image().RecoveryEpoch() > 0 && s.checkHealthy() == nil })
		topic.write(5)
		s.newTopic("after", 4, 5, 6).write(1)

		// The disks turn up after all. The old majority elects one of its own, and
		// is the only controller that the brokers can reach.
		s.machine(1).stop()
		s.each((*machine).start, 2, 3)
		s.awaitLog(20*time.Second, event.Controller, refusesOlder)
		s.disconnect(1, 4, 5, 6)
		s.net.Block(hostOf(1), hostOf(2))
		s.net.Block(hostOf(1), hostOf(3))
		s.machine(1).start()
		time.Sleep(20 * time.Second)
		s.want(s.image().Topic("after") != nil && s.machine(1).process().node.Load().Controlling(), "the old quorum has changed something")
		topic.write(5)

		s.want(s.recover(), "the old controllers were not taken in")
		s.machine(1).kill()
		s.newTopic("last", 4, 5, 6)
		s.want(s.image().Topic("after") != nil, "the old controllers have their old metadata")
		topic.wantReadable(topic.state().Leader, 20)
	})
}

func TestRecoveryWithoutABrokerMustBeAskedForAndItsTopicCanBeTakenBack(t *testing.T) {
	runScenario(t, statedPlan("min.insync.replicas", "1"), func(s scenario) {
		s.each((*machine).stop, 1, 2)
		s.close()
		s.plan.brokers = []int32{3}
		only := s.newTopic("only", 3)
		only.write(5)
		s.plan.brokers = []int32{1, 2, 3}
		s.machine(3).stop()
		controller := s.machine(9)
		controller.destroy(controller.disk.Wipe)
		s.each((*machine).start, 1, 2)
		time.Sleep(time.Second)

		where := node.RecoveryOptions{Brokers: []string{brokerAt(1)}}
		plan, err := controller.planRecovery(where)
		s.check(err)
		s.want(plan.Apply(s.ctx, []int32{2}) != nil && plan.Image.Topic("only") == nil, "it went on without broker 3")
		s.check(plan.Apply(s.ctx, []int32{3}))

		copied, err := vfs.ReadFile(s.machine(3).disk, "/a/"+recovery.CopyFile)
		s.check(errors.Join(err, vfs.WriteAtomic(controller.disk, "/copied", copied)))
		where.Copies = []string{"/copied"}
		fuller, err := controller.planRecovery(where)
		s.want(err == nil && len(fuller.Unreached) == 0 && fuller.Image.Topic("only") != nil, "its copy was not used: %v", err)

		s.want(s.recover(), "broker 3 did not rejoin")
		s.within(time.Second, "its log is set aside", func() bool { return len(s.machine(3).segments("/a/set-aside/only-0")) == 1 })

		lost, err := node.FindLostTopics(s.ctx, controller.asCommand(), nil)
		s.want(err == nil && len(lost.Topics) == 1, "found %+v, %v", lost, err)
		s.check(lost.TakeBack(s.ctx, lost.Topics[0], nil))
		s.close()
		only.awaitLeader(5*time.Second, 3)
		only.write(5)
		only.wantReadable(3, 10)
	})
}

func TestWhatWasDeletedOrMovedWhileABrokerWasDownFreesItsDisk(t *testing.T) {
	p := statedPlan()
	p.brokers = []int32{1, 2, 3, 4}
	runScenario(t, p, func(s scenario) {
		deleted, moved, m := s.newTopic("deleted", 1, 2, 3), s.newTopic("moved", 1, 2, 3), s.machine(3)
		deleted.write(1)
		moved.write(1)
		m.stop()
		s.want(len(m.segments("/a")) == 2, "broker 3 holds %d segments", len(m.segments("/a")))
		s.within(10*time.Second, "the topic is deleted", func() bool { return s.image().Topic("deleted") == nil || s.deleteTopic(deleted.route().id) == nil })
		s.within(10*time.Second, "the replica has moved", func() bool {
			s.assign("moved", 0, []int32{1, 2, 4})
			return slices.Equal(moved.state().Replicas, []int32{1, 2, 4})
		})
		s.machine(9).stop()
		s.want(s.recover(), "broker 3 did not come back")
		s.within(2*time.Minute, "its disk is empty", func() bool { return len(m.segments("/a")) == 0 })
	})
}

// Without copies, as on a broker's first start with this release, nothing exposes a restore.
func TestLogsThatNobodyCanExplainAreSetAsideAndTakenBack(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		backup := s.backUpMetadata()
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(2)
		s.machine(1).stop()
		topic.awaitLeader(time.Second, 2)
		topic.write(3)
		s.each((*machine).stop)
		s.check(backup.restore())
		s.each(func(m *machine) { s.check(m.disk.Remove("/a/" + recovery.CopyFile)) }, 1, 2, 3)
		s.want(s.recover() && s.image().Topic("t") == nil, "the cluster does not run on the backup")
		s.close()

		usurper := s.newTopic("t", 1, 2, 3)
		lost, err := node.FindLostTopics(s.ctx, s.machine(1).asCommand(), nil)
		s.want(err == nil && len(lost.Topics) == 1 && len(lost.Topics[0].Holders[0]) == 3, "found %+v, %v", lost, err)
		s.wantCode(lost.TakeBack(s.ctx, lost.Topics[0], nil), kerr.TopicAlreadyExists)
		s.check(s.deleteTopic(usurper.route().id))
		s.check(lost.TakeBack(s.ctx, lost.Topics[0], nil))
		s.want(s.recover(), "the topic is not whole")
		topic.write(5)
		topic.wantReadable(topic.state().Leader, 10)
	})
}
