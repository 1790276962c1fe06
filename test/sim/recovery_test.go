package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-log/tidemark/internal/base/event"
	"github.com/tidemark-log/tidemark/internal/metadata"
	"github.com/tidemark-log/tidemark/test/checker"
)

func TestRecoveryAwaitsTheMostCompleteLog(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		topic := s.newTopic("t", 1, 3, 2)
		topic.write(3)
		s.machine(3).kill()
		topic.awaitISR(time.Second, 1, 2)
		topic.write(4)
		s.machine(2).stop() // Its log is on disk, but it cannot prove that.
		for _, proof := range []string{"/a/clean-stop", "/a/last-run"} {
			s.check(s.machine(2).disk.Remove(proof))
		}
		time.Sleep(5 * time.Second)
		s.machine(1).losePower()

		// Neither the first to return nor the last leader has everything.
		s.machine(3).start()
		s.machine(1).start()
		time.Sleep(time.Minute)
		topic.awaitLeader(0, metadata.NoBroker)
		s.machine(2).start()
		topic.awaitLeader(time.Second, 2)
		s.awaitLog(0, event.Election, "Any record from offset 7 on that no disk kept is lost")
		topic.awaitISR(time.Second, 1, 2, 3)
		topic.wantReadable(2, 7)
	})
}

func TestUncleanElectionTakesTheLongerLogAndNamesTheLoss(t *testing.T) {
	findings := findingsOf(t, statedPlan("min.insync.replicas", "1", "unclean.leader.election.enable", "true"), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		for _, id := range []int32{2, 3, 1} {
			topic.write(3)
			s.machine(id).stop()
		}
		s.machine(2).start()
		time.Sleep(time.Second)
		s.machine(3).start()
		topic.awaitLeader(5*time.Second, 3)
		s.awaitLog(0, event.UncleanElection, "offset 6")
		s.machine(1).start()
		s.awaitLog(5*time.Second, event.PossibleLoss, "truncated offsets 6 to 8")
		s.want(len(s.machine(1).segments("/a/set-aside")) == 1, "the lost records were not kept aside")
	})
	if len(findings) == 0 || slices.ContainsFunc(findings, func(f checker.Finding) bool { return f.Kind != checker.Lost }) {
		t.Errorf("found %v, want only lost records", findings)
	}
}

func TestWipedNodesRejoinAndEraseNothing(t *testing.T) {
	p := statedPlan()
	p.controllers = p.brokers
	runScenario(t, p, func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		for i, m := range s.machines {
			topic.write(20)
			m.destroy(m.disk.Wipe)
			s.want(s.recover(), "%s did not rejoin", m.host)
			s.awaitLog(0, event.Controller, fmt.Sprintf("Controller %d has caught up, and becomes a voter", m.id))
			time.Sleep(time.Second)
			topic.wantReadable(m.id, 20*(i+1))
		}
	})
}

func TestWipedLastLeaderDoesNotLeadAgain(t *testing.T) {
	runScenario(t, statedPlan(), func(s scenario) {
		topic := s.newTopic("t", 1, 2, 3)
		topic.write(20)
		s.machine(3).stop()
		s.machine(2).stop()
		topic.awaitISR(time.Second, 1)
		s.machine(1).destroy(s.machine(1).disk.Wipe)
		s.machine(1).start()
		time.Sleep(time.Minute)
		topic.awaitLeader(0, metadata.NoBroker)
		s.machine(2).start()
		topic.awaitISR(time.Second, 1, 2)
		topic.wantReadable(2, 20)
	})
}

func TestPowerLossEverywhereLosesRecordsOnlyWithoutFlush(t *testing.T) {
	p := statedPlan()
	p.controllers = p.brokers
	crashAll := func(s scenario) {
		s.newTopic("t", 1, 2, 3).write(100)
		for _, m := range s.machines {
			m.losePower()
		}
	}
	wantLoss(t, findingsOf(t, p, crashAll))
	p.flush = true
	runScenario(t, p, crashAll)
}

func wantLoss(t *testing.T, findings []checker.Finding) {
	if t.Helper(); !slices.ContainsFunc(findings, func(f checker.Finding) bool { return f.Kind == checker.Lost }) {
		t.Errorf("no acknowledged record was lost; found %v", findings)
	}
}

// Each script loses acknowledged records under its mistake, and none without it.
func TestTheClassicMistakesLoseRecords(t *testing.T) {
	withAcks := func(acks int16) plan {
		p := statedPlan()
		p.acks = acks
		return p
	}
	leaderDiesAhead := func(s scenario, topic testTopic) {
		s.disconnect(1, 2, 3)
		_ = topic.tryWrite(3)
		time.Sleep(10 * time.Millisecond)
		s.machine(1).kill()
		topic.awaitLeader(5*time.Second, 2, 3)
		s.net.Cut(hostOf(1), hostOf(2))
		s.net.Cut(hostOf(1), hostOf(3))
	}
	loneLeaderLosesItsDisk := func(s scenario, topic testTopic) {
		s.machine(2).stop()
		s.machine(3).stop()
		topic.awaitISR(time.Second, 1)
		_ = topic.tryWrite(3)
		s.machine(1).destroy(s.machine(1).disk.Wipe)
	}
	staleReplicaReturnsFirst := func(s scenario, topic testTopic) {
		s.machine(3).stop()
		topic.write(3)
		s.machine(2).stop()
		s.machine(1).stop()
		s.machine(3).start()
		time.Sleep(30 * time.Second)
	}
	for name, mistake := range map[string]struct {
		plan   plan
		script func(scenario, testTopic)
	}{
		"acks=0":                {withAcks(0), leaderDiesAhead},
		"acks=1":                {withAcks(1), leaderDiesAhead},
		"min.insync.replicas=1": {statedPlan("min.insync.replicas", "1"), loneLeaderLosesItsDisk},
		"unclean election":      {statedPlan("unclean.leader.election.enable", "true"), staleReplicaReturnsFirst},
	} {
		t.Run(name, func(t *testing.T) {
			script := func(s scenario) {
				topic := s.newTopic("t", 1, 2, 3)
				topic.write(3)
				time.Sleep(time.Second)
				mistake.script(s, topic)
			}
			wantLoss(t, findingsOf(t, mistake.plan, script))
			runScenario(t, statedPlan(), script)
		})
	}
}
